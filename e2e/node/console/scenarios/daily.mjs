// A person's daily work, on a gateway that has no credential.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { bash, client, skill } from "../gateway.mjs";

const marks = (page) =>
  page.locator("mark").evaluateAll((all) => all.map((mark) => `${mark.className}: ${mark.textContent}`));

async function opensWithoutAToken({ page, sees, visit, button }) {
  await sees("Nothing is waiting");
  assert.equal(await button("Sign out").count(), 0);
  await visit("Sessions");
  await sees("No live sessions");
  await visit("Decisions");
  await sees("No decisions yet");
  await visit("Approvals");
  assert.equal(await page.title(), "Approvals · Skillgate");
}

async function aWaitingCallAppearsAndCompletes({ page, sees, button }, url) {
  const session = await client(url).open();
  const { answer } = await session.ask(bash("git status && rm notes.txt"));
  await sees("Why it asks");
  assert.deepEqual(await marks(page), ["allow: git status", "ask: rm notes.txt"]);
  assert.equal(await page.title(), "(1) Approvals · Skillgate");
  await button("Allow once").click();
  const { decision, approver } = await answer;
  assert.deepEqual([decision, approver, await session.rules()], ["allow", "admin", []]);
  await sees("Nothing is waiting");
}

async function anEditedRuleIsGrantedAndRevoked({ page, sees, button, settled, visit }, url) {
  const session = await client(url).open();
  const { answer } = await session.ask(bash("touch a"));
  await settled();
  await page.keyboard.press("e");
  const rules = page.getByLabel("Rules to grant");
  assert.equal(await rules.inputValue(), "Bash(touch a)");
  await rules.fill("Bash(touch *");
  await button("Allow for session").click();
  await page.getByRole("alert").getByText("Bash(touch *").waitFor();
  await rules.clear();
  await page.keyboard.type("Bash(touch *)");
  await page.keyboard.press("Escape");
  await settled();
  await page.keyboard.press("s");
  assert.equal((await answer).decision, "allow");
  assert.deepEqual(await session.rules(), ["Bash(touch *)"]);
  assert.equal((await session.check(bash("touch b"))).decision, "allow");

  await visit("Sessions");
  await button("Revoke Bash(touch *)").click();
  await sees("Nothing is granted");
  assert.equal((await session.check(bash("touch b"))).decision, "ask");
}

async function aKeyNeverAnswersARequestThatMovedIn({ page, sees, settled, visit }, url) {
  const api = client(url);
  const session = await api.open();
  const asks = [];
  for (const command of ["rm first", "rm second", "rm third"]) asks.push(await session.ask(bash(command)));
  await visit("Approvals");
  await sees("rm third");
  await api.call("POST", `/permission/${asks[0].id}`, { outcome: { outcome: "cancelled" } });
  await sees("no longer waits");
  await page.keyboard.press("a");

  // In one task, so that a slow machine cannot stretch the time between the two.
  await page.evaluate(() => ["j", "a"].forEach((key) => dispatchEvent(new KeyboardEvent("keydown", { key }))));
  await settled();
  await page.evaluate(() => dispatchEvent(new KeyboardEvent("keydown", { key: "a", repeat: true })));
  await settled();
  await page.keyboard.press("d");
  assert.equal((await asks[1].answer).decision, "deny");
  await page.getByRole("article").getByText("rm third").first().waitFor();
  await settled();
  await page.keyboard.press("a");
  assert.equal((await asks[2].answer).decision, "allow");
}

async function aFilterFindsADecision({ page, sees, visit, button }) {
  await visit("Decisions");
  await page.locator(".frequent").getByText("Bash(rm first)").waitFor();
  await page.getByLabel("Show").selectOption("deny");
  await sees("2 records");
  await page.getByLabel("Search").fill("second");
  await sees(/^1 record$/);
  await page.reload();
  await page.locator(".record summary", { hasText: "rm second" }).click();
  await sees("admin rejected the call");

  const [download] = await Promise.all([page.waitForEvent("download"), button("Export").click()]);
  assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).call, "rm second");
  await page.getByLabel("Search").fill("");
  await page.getByLabel("Show").selectOption("grant,revoke");
  await page.locator(".record summary", { hasText: "revoke" }).getByText("Bash(touch *)").waitFor();
}

async function tryingLeavesNoTrace({ page, visit, explain }, url) {
  const api = client(url);
  const state = () =>
    Promise.all(["/decisions?kind=all", "/sessions", "/approvals"].map((path) => api.call("GET", path)));
  const before = await state();
  await visit("Try");
  const cases = {
    "git status; cat .env": ["allow: git status", "allow: cat", "deny: .env"],
    "git diff 'main' | tee 'git status'": ["allow: git diff 'main'", "ask: tee 'git status'"],
    // It writes a path that is not known, which no word names, so nothing is shown as covered.
    'npm test && touch "$DIR"': ['ask: touch "$DIR"'],
    "timeout 5 make; make; npm test": ["ask: timeout 5 make", "ask: make", "allow: npm test"],
    "bash -c 'git status; make'": ["ask: bash -c 'git status; make'"],
    'for f in a b; do rm "$f"; done; npm test': ['ask: rm "$f"', "allow: npm test"],
    "git diff main > out.txt": ["allow: git diff main", "ask: out.txt"],
    "git status; python3 <<END\ngit status\nEND": ["allow: git status", "ask: python3"],
  };
  for (const [command, expected] of Object.entries(cases)) {
    await explain(command);
    assert.deepEqual(await marks(page), expected);
    assert.equal(await page.locator(".command").textContent(), command);
  }
  assert.deepEqual(await state(), before);
}

async function anAnswerFollowsTheChosenSession({ page, visit, explain, sees }, url) {
  const session = await client(url).open({ rules: { deny: ["Bash(make)"] } });
  await visit("Approvals");
  await visit("Try");
  await explain("make");
  await sees("It would ask a person");
  await page.getByLabel("Session").selectOption(session.id);
  await sees("It would be denied");
  await page.getByLabel("Tool").selectOption("Read");
  await sees("Type a call");
}

async function anApprovedDigestGrants({ page, visit, button }, url) {
  const session = await client(url).open({
    projectSkills: [skill("tidy", "description: Tidies.\nallowed-tools: Bash(make tidy)")],
  });
  await visit("Skills");
  await page.getByLabel("As seen by").selectOption(session.id);
  await button("Approve digest of tidy").click();
  await button("Withdraw approval of tidy").waitFor();
  await session.call("POST", "/skills/invoke", { name: "tidy", by: "user" });
  assert.equal((await session.check(bash("make tidy"))).decision, "allow");
  await button("Withdraw approval of tidy").click();
  await button("Approve digest of tidy").waitFor();
  assert.equal((await session.check(bash("make tidy"))).decision, "ask");
}

async function anOutageIsToldAndOutlived({ page, sees, visit }) {
  await page.context().setOffline(true);
  await sees("may be out of date");
  await visit("Sessions");
  await page.locator(".failed").getByText("The gateway does not answer.").waitFor();
  await page.context().setOffline(false);
  await sees("Opened");
  await page.getByText("may be out of date").waitFor({ state: "hidden" });
}

export const steps = [
  opensWithoutAToken,
  aWaitingCallAppearsAndCompletes,
  anEditedRuleIsGrantedAndRevoked,
  aKeyNeverAnswersARequestThatMovedIn,
  aFilterFindsADecision,
  tryingLeavesNoTrace,
  anAnswerFollowsTheChosenSession,
  anApprovedDigestGrants,
  anOutageIsToldAndOutlived,
];
