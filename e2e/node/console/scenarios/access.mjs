// Signing in and out, what each role is shown, and whether everybody can use it.
import assert from "node:assert/strict";
import axe from "axe-core";
import { NARROW, WIDE } from "../browser.mjs";
import { fillWithDemo, tour } from "../demo.mjs";

async function assertAccessible(page, name) {
  for (const [viewport, colorScheme] of [
    [NARROW, "dark"],
    [WIDE, "light"],
  ]) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
    const found = violations.flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`),
    );
    assert.deepEqual(found, [], `${name}, ${colorScheme}`);
    assert.ok(
      await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
      `${name} scrolls sideways`,
    );
  }
}

async function onlyAPersonsTokenOpensIt({ page, sees, signIn }) {
  await signIn("not-a-token");
  await sees("does not accept that token");
  await signIn("checkout-agent");
  await sees("an agent's token");
  await page.evaluate(axe.source);
  await assertAccessible(page, "sign-in");
}

async function everyViewIsAccessible(viewer, url) {
  const session = await fillWithDemo(url);
  await viewer.signIn("platform-admin");
  await tour(viewer, session, (name) => assertAccessible(viewer.page, name));
}

async function theTokenLastsUntilSigningOut({ page, sees, button, visit }) {
  await visit("Try");
  await page.getByLabel("Command").fill("curl -u me:platform-admin example.com");
  await page.reload();
  await sees("admin in shop");
  await button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  const kept = await page.evaluate(() =>
    JSON.stringify([{ ...sessionStorage }, { ...localStorage }, document.cookie, location.href, history.state]),
  );
  assert.ok(!kept.includes("platform-admin"), kept);
}

async function aUserSeesOnlyTheirOwn({ page, sees, signIn, visit }) {
  await signIn("checkout-user");
  await visit("Approvals");
  await sees("total.ts");
  assert.equal(await page.getByRole("list", { name: "Waiting requests" }).getByRole("listitem").count(), 2);
  assert.equal(await page.getByRole("link", { name: "Rules" }).count(), 0);
  await visit("Sessions");
  await page.locator("li li").getByText("fork of skill audit").waitFor();
  assert.equal(await page.getByText("nightly-upgrade").count(), 0);
  await visit("Skills");
  await page.getByLabel("As seen by").selectOption("fix-cart-totals");
  await sees("Ships the current branch");
  assert.equal(await page.getByRole("button", { name: /approv/i }).count(), 0);
}

async function aTokenThatStopsWorkingSignsOut({ page, sees }) {
  await page.evaluate(() => sessionStorage.setItem("skillgate.token", "withdrawn"));
  await sees("no longer accepted");
}

export const steps = [
  onlyAPersonsTokenOpensIt,
  everyViewIsAccessible,
  theTokenLastsUntilSigningOut,
  aUserSeesOnlyTheirOwn,
  aTokenThatStopsWorkingSignsOut,
];
