// Sessions, Skills and Try show the rights that are in force now. Broad grants need approval here.
import assert from "node:assert/strict";
import { client, skill } from "../gateway.mjs";

const card = (page, text) => page.locator(".skill", { hasText: text });
const fact = (place, name) => place.locator(".facts > div", { hasText: new RegExp(`^${name}`) }).locator("dd");

async function sessionsKeepsItselfCurrent({ page, visit, sees }, url) {
  await visit("Sessions");
  await sees("No live sessions");
  const api = client(url);
  const folder = "/home/developer/work/clients/acme/monorepo/packages/services/backend/billing";
  const session = await api.open({ cwd: `${folder}/invoices` });
  await sees("Nothing is granted");
  await session.call("POST", "/grants", { rules: ["Bash(make)"] });
  await sees("Bash(make)");

  const other = await api.open({ cwd: `${folder}/refunds` });
  const row = page.getByRole("button", { name: "billing/refunds" });
  assert.ok(await row.locator(".small").evaluate((line) => line.scrollWidth <= line.clientWidth));
  await page.getByLabel("Search").fill(session.id.slice(0, 8));
  await row.waitFor({ state: "detached" });
  await Promise.all([session, other].map((each) => each.call("DELETE", "")));
  await sees("This session has ended");
  await sees("0 live sessions");
}

async function aForkShowsItsCeiling({ page, sees, visit }, url) {
  const projectSkills = [
    skill("listed", "context: fork\nallowed-tools: Read, Bash(git log *)"),
    skill("empty", "context: fork\nallowed-tools: []"),
    skill("unlisted", "context: fork"),
  ];
  const session = await client(url).open({ projectSkills });
  await session.call("POST", "/grants", { rules: ["Bash(git log -5)"] });
  for (const name of ["listed", "empty", "unlisted"]) await session.invoke(name);
  for (const [name, ceiling] of [
    ["listed", /limits it to:ReadBash\(git log \*\)/],
    ["empty", /is empty, so it has none of its parent's tools/],
    ["unlisted", /no tool list, so it has all of its parent's tools/],
  ]) {
    await page.getByLabel("Search").fill("");
    await page.getByRole("button", { name: `fork of skill ${name}` }).click();
    await page.locator(".part", { hasText: ceiling }).waitFor();
    await sees("Bash(git log -5)");
  }
  await visit("Skills");
  await page.getByLabel("As seen by").selectOption(session.id);
  assert.match(await fact(card(page, "skills/empty"), "Ceiling").innerText(), /none of its parent's tools/);
  assert.match(await fact(card(page, "skills/unlisted"), "Ceiling").innerText(), /all of its parent's tools/);
}

async function aBroadGrantIsWithheldUntilItsDigestIsApproved({ page, visit, button, told, sees }, url) {
  const session = await client(url).open({ external: false, cwd: undefined, sessionScope: "thread" });
  await session.invoke("anything");
  await visit("Decisions");
  await page.getByLabel("Show").selectOption("grant,revoke");
  await page.locator(".record summary", { hasText: "Bash (withheld), Edit(a.txt)" }).click();
  await sees("held until an admin approves");

  await visit("Skills");
  const shown = card(page, "skills/anything");
  assert.equal(await fact(shown, "Grants").innerText(), "Edit(a.txt)");
  assert.match(await fact(shown, "Withheld").innerText(), /^Bash it is broad/);
  await button("Approve digest of anything").click();
  await told(/^Approved anything. Grants that waited for this approval are in force now, in live sessions too.$/);
  assert.deepEqual(await session.rules(), ["Bash", "Edit(a.txt)"]);
  await button("Withdraw approval of anything").click();
  await told("Its broad grants are suspended now. Its other grants stay");
  assert.deepEqual(await session.rules(), ["Edit(a.txt)"]);
}

async function aShadowedSkillIsApprovedUnderItsName({ page, visit, button, told }, url) {
  const session = await client(url).open({ projectSkills: [skill("review", "allowed-tools: Bash(make review)")] });
  await visit("Try");
  await visit("Skills");
  await page.getByLabel("As seen by").selectOption(session.id);
  await card(page, "is shadowed by the bundled skill").getByRole("button", { name: "Approve digest" }).click();
  await told("must invoke it again");
  await button("Withdraw approval of review").waitFor();
  await session.invoke("review");
  assert.deepEqual(await session.rules(), ["Bash(make review)"]);

  // A session that lacks the skill cannot supply its name.
  await page.getByLabel("As seen by").selectOption("");
  await card(page, "Bash(make review)").waitFor({ state: "detached" });
  await page.locator("section", { hasText: "Approved digests" }).getByText("review", { exact: true }).waitFor();
  await visit("Decisions");
  await page.getByLabel("Show").selectOption("mode,rules,skill");
  await page.locator(".record summary", { hasText: /approved the skill digest \w+, of review/ }).waitFor();
}

async function tryTakesAnyToolAndDropsAStaleAnswer({ page, visit, explain, sees, button }, url) {
  const tools = [{ name: "mcp__tracker__close" }];
  const session = await client(url).open({ tools, rules: { ask: ["mcp__tracker__close"], allow: ["mcp__wiki"] } });
  await visit("Try");
  await explain("git status");
  await page.keyboard.type("; rm a");
  await sees("Type a call");

  await page.getByLabel("Session").selectOption(session.id);
  await page.getByLabel("Tool").selectOption("mcp__tracker__close");
  await button("Explain").click();
  await sees("The input is not JSON");
  await page.getByLabel("Input, as JSON").fill('{"id": 7}');
  await button("Explain").click();
  await sees("needs approval under mcp__tracker__close");
  await page.getByLabel("Tool").selectOption("");
  await page.getByLabel("Its name").fill("mcp__wiki__search");
  await button("Explain").click();
  await sees("It would be allowed");
}

async function everyBuiltInToolIsJudgedByItsInput({ page, visit, button, sees }) {
  await visit("Approvals");
  await visit("Try");
  const names = await page.getByLabel("Tool").evaluate(({ options }) => Array.from(options, ({ value }) => value));
  for (const name of names.filter(Boolean)) {
    await page.getByLabel("Tool").selectOption(name);
    await page.locator("textarea").fill(await page.locator("textarea").getAttribute("placeholder"));
    await button("Explain").click();
    await sees("It would");
    assert.doesNotMatch(await page.getByRole("article").innerText(), /lacks|missing|has no/, name);
  }
}

async function choicesOutlastAReloadAndBack({ page, visit, sees, explain }, url) {
  const { id } = await client(url).open();
  const values = (...labels) => Promise.all(labels.map((label) => page.getByLabel(label).inputValue()));
  await visit("Skills");
  await page.getByLabel("As seen by").selectOption(id);
  await page.getByLabel("Search").fill("rev");
  await visit("Try");
  await page.getByLabel("Session").selectOption(id);
  await explain("deploy --password=hunter2");
  await page.getByLabel("Tool").selectOption("Read");
  await page.getByLabel("Path").press("Enter");
  await page.reload();
  await sees("It would");
  assert.deepEqual(await values("Session", "Tool", "Path"), [id, "Read", "deploy --password=hunter2"]);
  assert.doesNotMatch(page.url(), /hunter2/);
  await page.goBack();
  await page.getByRole("heading", { name: "review" }).waitFor();
  assert.deepEqual(await values("As seen by", "Search"), [id, "rev"]);
  await page.goForward();
  assert.deepEqual(await values("Path"), ["deploy --password=hunter2"]);
}

export const steps = [
  sessionsKeepsItselfCurrent,
  aForkShowsItsCeiling,
  aBroadGrantIsWithheldUntilItsDigestIsApproved,
  aShadowedSkillIsApprovedUnderItsName,
  tryTakesAnyToolAndDropsAStaleAnswer,
  everyBuiltInToolIsJudgedByItsInput,
  choicesOutlastAReloadAndBack,
];
