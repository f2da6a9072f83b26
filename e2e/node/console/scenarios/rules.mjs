// An admin reads the rules, changes them with a preview, watches a policy in shadow, and blocks.
import assert from "node:assert/strict";
import { bash, client } from "../gateway.mjs";

const POLICIES = [
  { name: "no-tests", when: { role: "user" }, permissions: { deny: ["Bash(npm test)"] }, shadow: true },
  { name: "production", permissions: { ask: ["Bash(kubectl delete *)"] }, approvers: ["on-call"] },
];

const section = (page, title) => page.locator("section", { has: page.getByRole("heading", { level: 2, name: title }) });
const admin = (url) => client(url, "platform-admin");
const decide = async (session, command) => (await session.check(bash(command))).decision;

async function itShowsWhatIsInForceAndFromWhere({ page, signIn, visit }, url) {
  await admin(url).call("PUT", "/rules", { ask: ["Bash(git push *)"], policies: POLICIES });
  const session = await client(url, "checkout-user").open({ sessionId: "work" });
  const commands = ["pytest a.py", "pytest b.py", "pytest c.py", "git push", "npm test", "npm test", "make"];
  for (const command of commands) await decide(session, command);
  await signIn("platform-admin");
  await visit("Rules");
  assert.match(await section(page, "The configuration, for every tenant").innerText(), /deny\s+Read\(\.env\)/);
  const stored = await section(page, "Stored rules").innerText();
  assert.match(stored, /ask\s+Bash\(git push \*\).*no-tests\s+in shadow.*Policy production\n.*on-call/s);
  await page.locator(".frequent li", { hasText: "Bash(git push *)" }).getByText("an ask rule").waitFor();
}

async function aFrequentAskBecomesARuleAfterItsReplay({ page, button, sees, told }, url) {
  const session = client(url, "checkout-user").session("work");
  await button("Draft a rule for Bash(pytest *)").click();
  await sees("3 of 7 calls in the last 7 days would change");
  assert.match(await page.locator(".draft").innerText(), /ask\s+→\s+allow\s+Bash\(pytest \*\).*pytest c\.py.*3 calls/s);
  assert.equal((await session.call("POST", "/explain", bash("pytest d.py"))).decision, "ask");

  await admin(url).call("PUT", "/rules", { ask: ["Bash(git push *)"], deny: ["Bash(make)"] });
  await button("Save rules").click();
  await told("Not saved: somebody else changed the rules");
  await section(page, "Stored rules").getByText("Bash(make)").waitFor();
  // The other admin's rule is no part of this draft, so the replay does not count it.
  await sees("3 of 7 calls");
  await button("Save rules").click();
  await told("Saved");
  const { allow, deny, policies } = await admin(url).call("GET", "/rules");
  assert.deepEqual([allow, deny, policies.length], [["Bash(pytest *)"], ["Bash(make)"], 2]);
  assert.equal(await decide(session, "pytest d.py"), "allow");
  await sees("has a rule now");
}

async function aDraftIsCheckedAndOutlastsAReload({ page, button, sees, told, visit }, url) {
  await page.getByLabel("New rule").fill("Bash(rm *");
  await page.keyboard.press("Enter");
  await told("Bash(rm *");
  await page.getByLabel("New rule").fill("terraform destroy");
  await page.keyboard.press("Enter");
  await told("Bash(terraform destroy)");
  await page.getByLabel("New rule").fill("Bash");
  await page.keyboard.press("Enter");
  await sees("allows every use of the tool");
  await button("Undo Bash").click();
  await button("Remove allow Bash(pytest *)").click();
  await page.reload();
  await sees("4 of 8 calls");
  await visit("Approvals");
  await visit("Rules");
  await sees("4 of 8 calls");
  await button("Discard").click();
  assert.deepEqual((await admin(url).call("GET", "/rules")).allow, ["Bash(pytest *)"]);
}

async function itShowsWhatShadowWouldHaveDone({ page, sees }) {
  await page.getByRole("link", { name: "Shadow" }).click();
  await sees("2 calls in the last 7 days would have had another answer");
  assert.match(await section(page, "Policy no-tests").innerText(), /allow\s+→\s+deny.*npm test.*2 calls/s);
  await page.getByRole("link", { name: "See them in the log" }).click();
  await sees("2 records");
  await page.locator(".record summary", { hasText: "deny in shadow" }).first().click();
  await sees("With policy no-tests enforced");
}

async function itBlocksAndUnblocks({ page, visit, button, told }, url) {
  const session = client(url, "checkout-user").session("work");
  await visit("Rules");
  await page.getByRole("link", { name: "Blocks" }).click();
  for (const [noun, name] of [
    ["subject", "checkout"],
    ["skill", "review"],
  ]) {
    await page.getByLabel(`Name of the ${noun}`).fill(name);
    await button(`Block ${noun}`).click();
    await told(`Blocked the ${noun} ${name}`);
  }
  assert.equal(await decide(session, "git status"), "deny");
  await button("Unblock subject checkout").click();
  await told("Unblocked");
  assert.equal(await decide(session, "git status"), "allow");
  await assert.rejects(session.invoke("review"), /blocked/);
  await visit("Skills");
  await page.locator(".skill", { hasText: "review" }).getByText("blocked", { exact: true }).waitFor();
}

async function anAskForApproversOffersOnlyWhatTheViewerMayDo({ page, visit, sees, button, signIn, reads, told }, url) {
  const { answer } = await client(url, "checkout-user").session("work").ask(bash("kubectl delete pod a"));
  await visit("Approvals");
  await sees("Policy production leaves this to a member of on-call, other than checkout");
  assert.equal(await page.locator(".answers button").count(), 0);
  await button("Sign out").click();
  await signIn("ci-user");
  await reads("kubectl delete pod a");
  assert.equal(await button("Allow for session").count(), 0);
  await button("Allow once").click();
  await told("Allowed once: Bash kubectl delete pod a");
  assert.equal((await answer).approver, "ci");
}

export const steps = [
  itShowsWhatIsInForceAndFromWhere,
  aFrequentAskBecomesARuleAfterItsReplay,
  aDraftIsCheckedAndOutlastsAReload,
  itShowsWhatShadowWouldHaveDone,
  itBlocksAndUnblocks,
  anAskForApproversOffersOnlyWhatTheViewerMayDo,
];
