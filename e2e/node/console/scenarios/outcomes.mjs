// What the console says of an answer is what the agent was told, and what the session holds.
import assert from "node:assert/strict";
import { bash, client } from "../gateway.mjs";

/** Grants `rule` for a waiting `command`, and gives the session. */
async function allowWith({ page, reads, button }, url, { command, rule, settings }) {
  const session = await client(url).open(settings);
  const { answer } = await session.ask(bash(command));
  await reads(command);
  await page.getByLabel("Rules to grant").fill(rule);
  await button("Allow for session").click();
  assert.equal((await answer).decision, "allow");
  return session;
}

async function aRuleThatDoesNotCoverTheCall(viewer, url) {
  await allowWith(viewer, url, { command: "make all", rule: "Bash(make test)" });
  await viewer.told(
    "Allowed only once: Bash make all. make all will ask again (No rule covers it). Granted Bash(make test)",
  );
}

async function aRuleThatLosesToAnAskRule(viewer, url) {
  const settings = { rules: { ask: ["Bash(git push *)"] } };
  await allowWith(viewer, url, { command: "git push origin", rule: "Bash(git push origin)", settings });
  await viewer.told(
    "Allowed only once: Bash git push origin. git push origin will ask again (Bash(git push *) from the session)",
  );
}

async function aRuleThatIsWithheld(viewer, url) {
  await allowWith(viewer, url, { command: "terraform apply", rule: "Bash", settings: { approvalMode: "auto" } });
  await viewer.told(/Allowed only once: Bash terraform apply.*Bash is withheld: the rule is broad/);
  assert.doesNotMatch(await viewer.page.locator(".toast").innerText(), /Granted/);
}

async function aCallThatANewDenyRuleRefuses({ reads, button, told }, url) {
  const api = client(url);
  const { answer } = await (await api.open()).ask(bash("shred notes"));
  await reads("shred notes");
  await api.call("PUT", "/rules", { deny: ["Bash(shred *)"] });
  await button("Allow once").click();
  assert.equal((await answer).decision, "deny");
  await told("Denied in spite of your answer: Bash shred notes. shred notes is denied by Bash(shred *)");
}

async function theWiderSuggestionReleasesTheCallsThatItCovers({ page, reads, button, told, sees }, url) {
  const session = await client(url).open();
  const asks = [await session.ask(bash("cargo test parser")), await session.ask(bash("cargo test lexer"))];
  await reads("cargo test parser");
  assert.deepEqual(await page.locator(".choice code").allInnerTexts(), [
    "Bash(cargo test parser)",
    "Bash(cargo test *)",
  ]);
  await page.getByRole("button", { name: "Wider" }).click();
  await page.getByRole("button", { name: "Wider", pressed: true }).waitFor();
  await button("Allow for session").click();
  await told("Allowed for the session: Bash cargo test parser. Granted Bash(cargo test *)");
  const released = await asks[1].answer;
  assert.deepEqual([released.decision, released.actions[0].rule], ["allow", "Bash(cargo test *)"]);
  await sees("Nothing is waiting");
  assert.deepEqual(await page.locator(".answered strong").allInnerTexts(), [
    "Allowed for the session",
    "Denied in spite of your answer",
    ...Array(3).fill("Allowed only once"),
  ]);
}

export const steps = [
  aRuleThatDoesNotCoverTheCall,
  aRuleThatLosesToAnAskRule,
  aRuleThatIsWithheld,
  aCallThatANewDenyRuleRefuses,
  theWiderSuggestionReleasesTheCallsThatItCovers,
];
