// The requests of a hosted Qwen Code, which edits a file and then tries to write over it.
import assert from "node:assert/strict";

async function itsEditShowsItsOwnDiff({ page, signIn, reads, button, told }) {
  await signIn("admin-token-of-the-tests");
  await reads("figs");
  await page.locator(".request dt", { hasText: "Agent" }).waitFor();
  const own = page.locator("figure", { hasText: "The agent's own account of the change" });
  assert.deepEqual(await own.locator("pre").allTextContents(), ["  apples", "- pears", "+ figs", "  plums"]);
  await button("Allow once").click();
  await told(/Allowed once: edit .*list\.txt/);
}

async function itsWriteShowsWhatItRemovesOnce({ page, reads, button, told }) {
  await reads("It replaces the file that is there");
  assert.deepEqual(await page.locator(".diff pre").allTextContents(), ["  apples", "- figs\n- plums"]);
  await button("Deny").click();
  await told("Denied: write_file");
}

export const steps = [itsEditShowsItsOwnDiff, itsWriteShowsWhatItRemovesOnce];
