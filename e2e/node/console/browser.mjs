// Opens the console in Chromium, and notes everything that it must never do.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

export const WIDE = { width: 1280, height: 800 };
export const NARROW = { width: 360, height: 740 };

export function findBrowser(names, variable) {
  const onPath = names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const found = process.env[variable] ?? onPath.find(existsSync);
  assert.ok(found, `no ${names[0]} on PATH: run scripts/setup, or set ${variable}`);
  return found;
}

/** The page may call only `origins`. */
export async function openConsole(origins, options) {
  const executablePath = findBrowser(NAMES, "SKILLGATE_TEST_CHROMIUM");
  const args = [...OFFLINE, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage({
    viewport: WIDE,
    locale: "en-GB",
    timezoneId: "UTC",
    reducedMotion: "reduce",
    ...options,
  });
  page.setDefaultTimeout(45_000);

  const [faults, tokens] = [[], []];
  page.on("pageerror", (error) => faults.push(`uncaught: ${error.stack}`));
  page.on("request", (request) => {
    if (!origins.includes(new URL(request.url()).origin)) faults.push(`outside request: ${request.url()}`);
    if (tokens.some((token) => request.url().includes(token))) faults.push(`token in ${request.url()}`);
  });
  await page.exposeFunction("reportViolation", (what) => faults.push(`violation: ${what}`));
  await page.addInitScript(() => {
    addEventListener("securitypolicyviolation", (event) =>
      window.reportViolation(`${event.violatedDirective} ${event.sourceFile}`),
    );
  });

  const button = (name) => page.getByRole("button", { name, exact: true });
  const settled = () => page.getByRole("button", { name: "Allow once", disabled: false }).waitFor();
  return {
    page,
    faults,
    button,
    close: () => browser.close(),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    /** The message about the last deed. */
    told: (text) => page.locator(".toast").filter({ hasText: text }).waitFor(),
    /** Until the chosen request holds the text, and takes an answer. */
    async reads(text) {
      await page.getByRole("article").getByText(text).first().waitFor();
      await settled();
    },
    async signIn(token) {
      tokens.push(token);
      await page.getByLabel("Token").fill(token);
      await button("Sign in").click();
    },
    async visit(view) {
      await page.getByRole("navigation").getByRole("link", { name: view }).click();
      await page.getByRole("heading", { level: 1, name: view }).waitFor();
      await page.waitForFunction(() => !document.querySelector(".loading"));
    },
    /** Until the request on screen takes an answer. */
    settled,
    async explain(command) {
      await page.getByLabel("Command").fill(command);
      await page.keyboard.press("Enter");
      await page.getByRole("heading", { name: "It would" }).waitFor();
    },
  };
}
