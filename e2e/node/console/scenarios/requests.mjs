// A request shows all that its approver needs, and nothing that is only noise.
import assert from "node:assert/strict";
import { NARROW } from "../browser.mjs";
import { bash, client } from "../gateway.mjs";

const changedLines = (page) => page.locator(".removed, .added").allTextContents();

/** Shows a request for the call while `look` runs. */
async function showing({ page, sees }, api, session, call, look) {
  const request = await session.ask(call);
  await page.getByRole("article").waitFor();
  await look();
  await api.cancel(request);
  await sees("Nothing is waiting");
}

async function itNamesItsAgentProjectParentAndEveryPart(viewer, url) {
  const { page, sees } = viewer;
  const api = client(url);
  const parent = await api.open({
    sessionId: "checkout",
    agent: "claude-code",
    remote: "git@example.com:acme/shop.git",
  });
  const child = api.session((await parent.call("POST", "/children", {})).childSessionId);
  await showing(viewer, api, child, bash("make && git status && rm -rf dist && npm publish"), async () => {
    const facts = await page.locator(".request .facts > div").allTextContents();
    for (const fact of ["Agentclaude-code", "Projectexample.com/acme/shop", "Folder/srv/shop", "Child ofcheckout"]) {
      assert.ok(facts.includes(fact), `${fact} in ${facts}`);
    }
    await sees("These need an answer: make, rm -rf dist and npm publish");
  });
}

async function aWriteShowsWhatItRemoves(viewer, url) {
  const api = client(url);
  const write = { tool: "Write", input: { file_path: "notes.txt", content: "keep\nnew\n" } };
  const hosted = await api.open({ external: false, cwd: undefined, sessionScope: "thread" });
  await showing(viewer, api, hosted, write, async () => {
    assert.deepEqual(await changedLines(viewer.page), ["- lose this", "+ new"]);
  });
  await showing(viewer, api, await api.open(), write, () =>
    viewer.sees("If it exists, all of its content is replaced"),
  );
}

async function lineEndingsAndEmojiRaiseNoAlarm(viewer, url) {
  const { page, sees } = viewer;
  const api = client(url);
  const session = await api.open();
  const edit = (old_string, new_string) => ({ tool: "Edit", input: { file_path: "a.md", old_string, new_string } });
  const emoji = "⚠️ ⚡️ 👩🏽‍💻 ❤️‍🔥 1️⃣ 🏴󠁧󠁢󠁳󠁣󠁴󠁿";
  const alarms = () => page.locator(".escape, .request .notice.ask").count();
  await showing(viewer, api, session, edit("a\r\nb\r\n", `a\r\n${emoji}\r\n`), async () => {
    assert.deepEqual([await changedLines(page), await alarms()], [["- b", `+ ${emoji}`], 0]);
    await sees("Lines end in CRLF");
  });
  await showing(viewer, api, session, edit("a\r\nb\r\n", "a\nb\n"), () => sees("Line endings change from CRLF to LF"));
  // What hides in an emoji, or in the middle of a line, is still spelt out.
  await showing(viewer, api, session, edit("a\nb\n", "a\r\n😀\u{E0041}\uFE01 x\ry\n"), async () => {
    assert.deepEqual(await page.locator(".escape").allTextContents(), ["\\u{E0041}\\u{FE01}", "\\u{D}"]);
    await sees("a␍");
  });
}

async function aLongQueueFollowsTheSelection({ page }, url) {
  const session = await client(url).open();
  for (let at = 0; at < 20; at++) await session.ask(bash(`touch file-${at}`));
  await page.getByRole("button", { name: "file-19" }).waitFor();
  for (const key of ["j", "k"]) {
    for (let step = 0; step < 15; step++) await page.keyboard.press(key);
    const [entry, queue] = await Promise.all(
      [".entry[aria-current=true]", ".entries"].map((selector) => page.locator(selector).boundingBox()),
    );
    assert.ok(entry.y >= queue.y && entry.y + entry.height <= queue.y + queue.height, key);
  }
}

async function aLongAskCanBeReadOnAPhone({ page, visit }, url) {
  const session = await client(url).open();
  const script = "./scripts/deployment/regions/europe/roll-out-the-payment-service-to-staging.sh";
  for (let at = 0; at < 30; at++) await session.check(bash(script));
  await page.setViewportSize(NARROW);
  await visit("Decisions");
  const ask = page.locator(".frequent a", { hasText: script });
  const isWhole = (link) => link.firstChild.getBoundingClientRect().right <= link.getBoundingClientRect().right + 1;
  assert.ok(await ask.evaluate(isWhole));
}

export const steps = [
  itNamesItsAgentProjectParentAndEveryPart,
  aWriteShowsWhatItRemoves,
  lineEndingsAndEmojiRaiseNoAlarm,
  aLongQueueFollowsTheSelection,
  aLongAskCanBeReadOnAPhone,
];
