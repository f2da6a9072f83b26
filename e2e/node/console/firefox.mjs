// Drives Firefox over WebDriver BiDi, since Playwright works only with a patched build of its own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import WebSocket from "ws";
import { findBrowser } from "./browser.mjs";

const PATIENCE_MS = 45_000;

export async function eventually(what, look) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
    const found = await look();
    if (found) return found;
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  assert.fail(`gave up waiting for ${what}`);
}

async function connect(firefox) {
  let address;
  for await (const line of createInterface(firefox.stderr)) {
    if ((address = /WebDriver BiDi listening on (\S+)/.exec(line)?.[1])) break;
  }
  assert.ok(address, "Firefox did not start");
  firefox.stderr.resume();
  const socket = new WebSocket(`${address}/session`);
  await once(socket, "open");
  const [waiting, faults] = [[], []];
  socket.on("message", (text) => {
    const message = JSON.parse(text);
    if (message.type !== "event") waiting[message.id](message);
    else if (message.params.type === "javascript" && message.params.level === "error") faults.push(message.params.text);
  });
  async function send(method, params) {
    const answer = await new Promise((resolve) => {
      socket.send(JSON.stringify({ id: waiting.push(resolve) - 1, method, params }));
    });
    assert.equal(answer.type, "success", `${method}: ${answer.message}`);
    return answer.result;
  }
  return { send, faults };
}

/** Its profile and its downloads are in the home folder. */
export async function openFirefox() {
  const [profile, downloads] = ["profile-", "downloads-"].map((name) => mkdtempSync(join(process.env.HOME, name)));
  const preferences = {
    "network.dns.disabled": true,
    "browser.download.folderList": 2,
    "browser.download.dir": downloads,
    "browser.download.alwaysOpenPanel": false,
  };
  const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
  writeFileSync(join(profile, "user.js"), lines.join(""));
  const args = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"];
  const program = findBrowser(["firefox", "firefox-esr"], "SKILLGATE_TEST_FIREFOX");
  const firefox = spawn(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  process.on("exit", () => firefox.kill());
  const { send, faults } = await connect(firefox);
  await send("session.new", { capabilities: {} });
  await send("session.subscribe", { events: ["log.entryAdded"] });
  const { context } = await send("browsingContext.create", { type: "tab" });
  await send("browsingContext.setViewport", { context, viewport: { width: 1280, height: 900 } });

  /** The first element that matches, holds the text and is not disabled. */
  function find(selector, text = "") {
    const pick = (selector, text) => {
      const isWanted = (it) => it.checkVisibility() && it.textContent.includes(text) && it.ariaDisabled !== "true";
      return Array.from(document.querySelectorAll(selector)).find(isWanted);
    };
    const expression = `(${pick})(...${JSON.stringify([selector, text])})`;
    const look = async () =>
      (await send("script.evaluate", { expression, target: { context }, awaitPromise: false })).result?.sharedId;
    return eventually(`${selector} with "${text}"`, look);
  }
  const perform = (type, actions) => send("input.performActions", { context, actions: [{ type, id: type, actions }] });
  return {
    faults,
    downloads,
    find,
    open: (url) => send("browsingContext.navigate", { context, url, wait: "complete" }),
    async click(selector, text) {
      const origin = { type: "element", element: { sharedId: await find(selector, text) } };
      const press = ["pointerDown", "pointerUp"].map((type) => ({ type, button: 0 }));
      await perform("pointer", [{ type: "pointerMove", x: 0, y: 0, origin }, ...press]);
    },
    type: (text) =>
      perform(
        "key",
        Array.from(text).flatMap((value) => ["keyDown", "keyUp"].map((type) => ({ type, value }))),
      ),
    async close() {
      firefox.kill();
      await once(firefox, "exit");
    },
  };
}
