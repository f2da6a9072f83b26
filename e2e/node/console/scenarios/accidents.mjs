// No tap or key answers a request that it was not meant for.
import assert from "node:assert/strict";
import { WIDE } from "../browser.mjs";
import { bash, client } from "../gateway.mjs";

export const browser = { viewport: { width: 390, height: 720 }, hasTouch: true };

/** The answers' buttons that something else lies over. The navigation does not count. */
const coveredButtons = (page) =>
  page.evaluate(() => {
    const messages = Array.from(document.querySelectorAll(".toast, .outage"), (it) => it.getBoundingClientRect());
    return Array.from(document.querySelectorAll(".answers button"))
      .filter((button) => {
        const own = button.getBoundingClientRect();
        return messages.some(({ top, bottom }) => top < own.bottom && bottom > own.top);
      })
      .map((button) => button.textContent);
  });

async function aTapOnTheConfirmationOnlyDismissesIt({ page, button, reads, told }, url) {
  const api = client(url);
  const session = await api.open({ rules: { ask: ["Bash(npm test)"] } });
  await session.ask(bash("npm test"));
  const next = await session.ask(bash("rm -rf src"));
  await reads("npm test");
  await button("Allow once").tap();
  await told("Allowed once: Bash npm test");
  const { x, y, width, height } = await page.locator(".toast").boundingBox();
  assert.deepEqual(await coveredButtons(page), []);
  await reads("rm -rf src");
  await page.touchscreen.tap(x + width / 2, y + height / 2);
  await page.locator(".toast").waitFor({ state: "detached" });
  assert.deepEqual([await api.waiting(), await session.rules()], [[next.id], []]);
}

async function anOutageCoversNoButton({ page, sees, settled }) {
  await page.context().setOffline(true);
  await sees("may be out of date");
  await page.locator(".answers").scrollIntoViewIfNeeded();
  assert.deepEqual(await coveredButtons(page), []);
  await page.context().setOffline(false);
  await page.getByText("may be out of date").waitFor({ state: "hidden" });
  await settled();
}

async function aButtonThatAMessageUncoversWaitsAMoment({ page, told, settled, button, sees }, url) {
  const api = client(url);
  await page.evaluate(() => {
    document.querySelector("main").style.paddingBottom = "200vh";
    scrollTo(0, document.body.scrollHeight);
  });
  await page.keyboard.press("a");
  await told("was out of view");
  await settled();
  // In one task, so that a slow machine cannot stretch the time between the two taps.
  await page.evaluate(() => {
    document.querySelector(".answers").scrollIntoView({ block: "start" });
    document.querySelector(".toast").click();
    document.querySelector(".answers button").click();
  });
  await settled();
  assert.equal((await api.waiting()).length, 1);
  await button("Deny").tap();
  await sees("Nothing is waiting");
  await page.setViewportSize(WIDE);
  await page.reload();
}

async function typingOutlastsItsRequest({ page, sees, reads, button }, url) {
  const api = client(url);
  const first = await (await api.open()).ask(bash("touch a"));
  await reads("touch a");
  await page.keyboard.press("e");
  await page.keyboard.type("Bash(l");
  await api.cancel(first);
  await sees("no longer waits");
  const other = await api.open();
  const second = await other.ask(bash("rm -rf src"));
  await page.getByRole("button", { name: "rm -rf src" }).waitFor();
  await page.keyboard.type("s docs and");
  await page.keyboard.press("Escape");
  await page.keyboard.type("sd");
  await button("Show the next request").click();
  await reads("rm -rf src");

  // A word that is typed into nothing answers nothing either.
  await page.evaluate(() => [..."words"].forEach((key) => dispatchEvent(new KeyboardEvent("keydown", { key }))));
  await reads("rm -rf src");
  assert.deepEqual([await api.waiting(), await other.rules()], [[second.id], []]);
  await button("Deny").click();
  await sees("Nothing is waiting");
}

async function anEditOutlastsALookElsewhere({ page, reads, visit }, url) {
  const session = await client(url).open();
  const { answer } = await session.ask(bash("make all && rm -rf src"));
  await session.ask(bash("touch b"));
  await page.getByRole("button", { name: "touch b" }).waitFor();
  await page.keyboard.press("e");
  const rules = page.getByLabel("Rules to grant");
  assert.equal(await rules.inputValue(), "Bash(make all)\nBash(rm -rf src)");
  await rules.fill("Bash(make all)");
  for (const key of ["Escape", "j", "k"]) await page.keyboard.press(key);
  await visit("Try");
  await visit("Approvals");
  await reads("rm -rf src");
  await page.keyboard.press("s");
  await answer;
  assert.deepEqual(await session.rules(), ["Bash(make all)"]);
}

export const steps = [
  aTapOnTheConfirmationOnlyDismissesIt,
  anOutageCoversNoButton,
  aButtonThatAMessageUncoversWaitsAMoment,
  typingOutlastsItsRequest,
  anEditOutlastsALookElsewhere,
];
