// Runs one file of scenarios against a gateway: node run.mjs NAME URL [PROVIDER_URL].
import assert from "node:assert/strict";
import { openConsole } from "./browser.mjs";

const [name, ...urls] = process.argv.slice(2);
const { steps, browser } = await import(`./scenarios/${name}.mjs`);
const viewer = await openConsole(
  urls.map((url) => new URL(url).origin),
  browser,
);
try {
  await viewer.page.goto(urls[0]);
  for (const step of steps) {
    console.log(`step: ${step.name}`);
    await step(viewer, ...urls);
    assert.deepEqual(viewer.faults, []);
  }
} catch (error) {
  console.error(error, viewer.faults, await viewer.page.locator("body").innerText());
  process.exitCode = 1;
} finally {
  await viewer.close();
}
// Checks that still wait would keep the process alive.
process.exit();
