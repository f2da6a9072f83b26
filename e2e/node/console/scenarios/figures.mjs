// The chart, the frequent asks and a replay count the whole of a long log.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { bash, client, please } from "../gateway.mjs";

/** Half an hour off UTC, whose hours the summary counts. */
export const browser = { timezoneId: "Asia/Kolkata" };

const SIX_HOURS = 6 * 3_600_000;

/** The newest records have another top ask than the whole. */
function commandAt(at) {
  if (at >= 29_000) return "make docs";
  return ["git status", `pytest test_${at}.py`, "git status", "cat .env", "npm test"][at % 5];
}

const columnsOf = (page) =>
  page
    .locator(".chart > div")
    .evaluateAll((all) => all.map(({ title }) => title.split(": ")[1].match(/\d+/g).map(Number)));

async function exported({ page, button }) {
  const [download] = await Promise.all([page.waitForEvent("download"), button("Export").click()]);
  return readFileSync(await download.path(), "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

async function theChartIsThatOfTheWholeLog(viewer, url) {
  const { page, visit, sees } = viewer;
  const session = await client(url).open();
  for (let start = 0; start < 30_000; start += 1000) {
    const calls = Array.from({ length: 1000 }, (_, at) => bash(commandAt(start + at)));
    await session.call("POST", "/check-batch", { calls });
  }
  await please("spread the log over days");
  await visit("Decisions");
  await sees("per 6 hours");
  assert.deepEqual(await page.locator(".totals .badge").allInnerTexts(), ["17,400 allow", "6,800 ask", "5,800 deny"]);
  assert.deepEqual(await page.locator(".frequent li").allTextContents(), [
    "Bash(pytest *)5,800×",
    "Bash(make docs)1,000×",
  ]);

  const records = await exported(viewer);
  assert.equal(records.length, 30_000);
  const slot = ({ decidedAt }) => Math.floor((Date.parse(decidedAt) + 5 * 3_600_000) / SIX_HOURS);
  const drawn = await columnsOf(page);
  const expected = drawn.map(() => [0, 0, 0]);
  for (const record of records) {
    expected.at(slot(record) - slot(records[0]) - 1)[["allow", "ask", "deny"].indexOf(record.decision)]++;
  }
  assert.deepEqual(drawn, expected);
}

async function aShortTimeIsCountedByTheMinute({ page, sees }) {
  await page.getByLabel("Period").selectOption("1");
  await sees(/^Up to (6 per minute|30 per 5 minutes)/);
  const drawn = (await columnsOf(page)).reduce((sum, [, asks]) => sum + asks, 0);
  await sees(`${drawn} records`);
}

async function aFrequentAskAndAShortIdFindTheirRecords({ page, sees }, url) {
  const session = await client(url).open();
  await session.check(bash("cargo test lexer && cargo build --release"));
  await page.getByRole("button", { name: "Refresh" }).click();
  const kind = await page.locator(".frequent a", { hasText: "cargo" }).innerText();
  for (const [label, text] of [
    ["Search", kind],
    ["Search", session.id.slice(0, 8)],
    ["Session id", session.id.slice(0, 8)],
  ]) {
    if (label === "Session id") await page.getByText("More filters").click();
    await page.getByLabel("Search").fill("");
    await page.getByLabel(label).fill(text);
    await sees(/^1 record$/);
  }
}

async function exportTakesTheFilterThatIsOnScreen(viewer) {
  const { page } = viewer;
  await page.route(/\/decisions\?.*limit=/, () => {});
  await page.getByLabel("Session id").fill("");
  await page.getByLabel("Search").fill("make docs");
  const calls = (await exported(viewer)).map(({ call }) => call);
  assert.deepEqual(new Set(calls), new Set(["make docs"]));
  await page.unrouteAll();
}

async function aReplayCountsEveryPage({ page, button, sees }, url) {
  await page.goto(`${url}/#/rules`);
  await button("Draft a rule for Bash(pytest *)").click();
  await sees("5,800 of 30,001 calls in the last 7 days would change");
}

export const steps = [
  theChartIsThatOfTheWholeLog,
  aShortTimeIsCountedByTheMinute,
  aFrequentAskAndAShortIdFindTheirRecords,
  exportTakesTheFilterThatIsOnScreen,
  aReplayCountsEveryPage,
];
