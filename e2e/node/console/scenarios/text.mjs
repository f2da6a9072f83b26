// Whatever a call, a skill or a path holds, the approver sees all of it, as text.
import assert from "node:assert/strict";
import { bash, client, skill } from "../gateway.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const ODD = `${MARKUP}\x1b[2K\r\u202Etxt\u2066\u200B\u00A0\u3164\u{E0041}`;
const SPELT = String.raw`${MARKUP}\u{1B}[2K\u{D}\u{202E}txt\u{2066}\u{200B}\u{A0}\u{3164}\u{E0041}`;

async function assertAllIsText(page) {
  const html = await page.content();
  for (const character of "\x1b\r\u202E\u2066\u200B\u3164\u{E0041}")
    assert.ok(!html.includes(character), JSON.stringify(character));
  assert.equal(await page.locator("main img").count(), 0);
}

async function deny({ button, sees }, { answer }) {
  await button("Deny").click();
  await answer;
  await sees("Nothing is waiting");
}

async function oddCharactersShowInEveryView(viewer, url) {
  const { page, sees, visit, explain } = viewer;
  const name = `${MARKUP}\u202Eeman`;
  const projectSkills = [
    skill(name, `description: ${JSON.stringify(ODD)}\ncontext: fork`, "odd"),
    skill(ODD, "", "<b>\u202E"),
  ];
  const session = await client(url).open({
    cwd: `/srv/${ODD}`,
    projectSkills,
    tools: [{ name: `tool${MARKUP}\u200B` }],
  });
  await session.call("POST", "/skills/invoke", { name, by: "user" });
  await session.call("POST", "/grants", { rules: [`Bash(touch '${MARKUP}\u202E')`] });

  const command = await session.ask(bash(`rm '${ODD}'`));
  await sees("invisible or control characters");
  assert.equal(await page.locator(".command").innerText(), `rm '${SPELT}'`);
  await assertAllIsText(page);
  await deny(viewer, command);

  const edit = await session.ask({
    tool: "Edit",
    input: { file_path: `/srv/${ODD}.txt`, old_string: "a\nb", new_string: `a\n${ODD}`, [ODD]: 1 },
  });
  await page.locator(".diff").waitFor();
  assert.deepEqual(await page.locator(".call pre").allTextContents(), [
    `/srv/${SPELT}.txt`,
    "  a",
    "- b",
    `+ ${SPELT}`,
    "1",
  ]);
  await assertAllIsText(page);
  await deny(viewer, edit);

  await visit("Sessions");
  for (const text of [
    `/srv/${SPELT}`,
    `fork of skill ${MARKUP}\\u{202E}eman`,
    `tool${MARKUP}\\u{200B}`,
    `touch '${MARKUP}\\u{202E}'`,
  ])
    await sees(text);
  await assertAllIsText(page);

  await visit("Decisions");
  await page
    .locator(".record summary", { hasText: `rm '${SPELT}'` })
    .first()
    .click();
  await sees("rejected the call");
  await assertAllIsText(page);

  await visit("Skills");
  await page.getByLabel("As seen by").selectOption(session.id);
  for (const text of [`${MARKUP}\\u{202E}eman`, SPELT, "<b>\\u{202E}/SKILL.md"]) await sees(text);
  await assertAllIsText(page);

  await visit("Try");
  await explain("rm a\u202Eb");
  assert.equal(await page.locator(".command").innerText(), "rm a\\u{202E}b");
}

async function aLongCommandIsWholeAndIsReadToItsEnd({ page, sees, visit, settled }, url) {
  const command = `git status${"\n".repeat(300)}echo ${"x".repeat(30_000)}; rm hidden`;
  const { answer } = await (await client(url).open()).ask(bash(command));
  await visit("Approvals");
  await settled();
  const shown = page.locator(".command");
  assert.equal(await shown.textContent(), command);
  assert.ok(await shown.evaluate((box) => box.scrollHeight <= box.clientHeight && box.scrollWidth <= box.clientWidth));
  await page.keyboard.press("a");
  await sees("was out of view");
  await settled();
  await page.keyboard.press("d");
  assert.equal((await answer).decision, "deny");
  await sees("Nothing is waiting");
}

async function aDiffFoldsOnlyWhatIsUnchanged({ page, sees }, url) {
  const same = Array.from({ length: 40 }, (_, line) => `line ${line}`).join("\n");
  const input = {
    file_path: "/srv/shop/a",
    edits: [{ old_string: `a\n${same}\nb`, new_string: `c\n${same}\nd`, replace_all: true }],
  };
  await (await client(url).open()).ask({ tool: "MultiEdit", input });
  await sees("replace_all");
  assert.deepEqual(await page.locator(".removed, .added").allTextContents(), ["- a", "+ c", "- b", "+ d"]);
  await page.getByText("34 unchanged lines").click();
  await sees("line 20");
}

async function anyToolsInputIsShownAsItWasSent({ page, button }, url) {
  const input = { id: JSON.rawJSON("9007199254740993"), note: "", nested: { force: true } };
  await (await client(url).open()).ask({ tool: "mcp__tracker__delete", input });
  await page.locator(".entries .gist", { hasText: '"force":true' }).waitFor();
  await button("Deny").click();
  // The list shows this number too, before the request is opened.
  await page.locator(".call dd", { hasText: "9007199254740993" }).waitFor();
  assert.deepEqual((await page.locator(".call dd").allTextContents()).sort(), [
    '""',
    "9007199254740993",
    '{\n  "force": true\n}',
  ]);
}

async function thePolicyStopsMarkup({ page, faults }) {
  const refusal = await page.evaluate(() => {
    try {
      document.body.innerHTML = "<b>bold</b>";
    } catch (error) {
      return error.message;
    }
  });
  assert.match(refusal, /TrustedHTML/);
  // This also shows that the other steps would notice a violation.
  while (faults.length === 0) await page.evaluate(() => new Promise(requestAnimationFrame));
  assert.match(faults.pop(), /^violation: require-trusted-types-for/);
}

export const steps = [
  oddCharactersShowInEveryView,
  aLongCommandIsWholeAndIsReadToItsEnd,
  aDiffFoldsOnlyWhatIsUnchanged,
  anyToolsInputIsShownAsItWasSent,
  thePolicyStopsMarkup,
];
