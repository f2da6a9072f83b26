// Runs one file of scenarios against a gateway: node run.mjs NAME URL.
import assert from "node:assert/strict";
import { openConsole } from "./browser.mjs";

const [name, url] = process.argv.slice(2);
const { steps } = await import(`./scenarios/${name}.mjs`);
const viewer = await openConsole(new URL(url).origin);
try {
  await viewer.page.goto(url);
  for (const step of steps) {
    console.log(`step: ${step.name}`);
    await step(viewer, url);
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
