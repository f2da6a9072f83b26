// A call that an agent could not ask about.

async function itIsApprovedFromTheLog({ page, visit, button, told }) {
  await visit("Decisions");
  await page.locator("summary", { hasText: "make deploy" }).click();
  await button("Allow once").click();
  await told("Allowed once");
}

export const steps = [itIsApprovedFromTheLog];
