// Signs in, approves, revokes, saves a rule and exports in Firefox: node in_firefox.mjs URL.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { eventually, openFirefox } from "./firefox.mjs";
import { bash, client } from "./gateway.mjs";

const ENTER = "\uE007";

const [url] = process.argv.slice(2);
const session = await client(url, "checkout-user").open();
const { open, find, click, type, close, faults, downloads } = await openFirefox();
try {
  await open(url);
  await click("input");
  await type(`platform-admin${ENTER}`);
  const asks = [await session.ask(bash("git status && touch ⚠️")), await session.ask(bash("make docs"))];
  await find("mark.ask", "touch ⚠️");
  await click("button", "Allow once");
  assert.equal((await asks[0].answer).decision, "allow");
  await find(".request", "make docs");
  await find("button", "Allow for session");
  await type("s");
  await find(".toast", "Allowed for the session");
  assert.deepEqual(await session.rules(), ["Bash(make docs)"]);
  await click(".toast");

  await click("nav a", "Sessions");
  await click("button", "Revoke");
  await find("p", "Nothing is granted");

  await click("nav a", "Decisions");
  await find(".totals", "2 ask");
  await click("button", "Export");
  const file = join(downloads, "decisions.jsonl");
  const text = await eventually("the download", () => existsSync(file) && readFileSync(file, "utf8"));
  const decisions = text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).decision);
  assert.deepEqual(decisions, ["allow", "allow", "ask", "ask"]);

  await click("nav a", "Rules");
  await click("button", "Draft a rule");
  await click("button", "Save rules");
  await find(".toast", "Saved");
  assert.equal((await session.check(bash("make docs"))).decision, "allow");
  assert.deepEqual(faults, []);
} finally {
  await close();
}
process.exit();
