// Retakes docs/console.png: node e2e/node/console/screenshots.mjs target/debug/skillgate
// With a folder as second argument, it writes every view there instead: wide and narrow, light and dark.
// The console's files are taken from the working tree, so a change to them needs no new build.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { NARROW, openConsole, WIDE } from "./browser.mjs";
import { fillWithDemo, tour } from "./demo.mjs";

const [binary, folder] = process.argv.slice(2);
const repository = (path) => join(import.meta.dirname, "../../..", path);

async function listening(gateway) {
  for await (const line of createInterface(gateway.stdout)) {
    if (line.includes("listening on ")) return line.split("listening on ")[1];
  }
  throw new Error("the gateway did not start");
}

async function everyLook(page, name) {
  for (const [size, viewport] of Object.entries({ narrow: NARROW, wide: WIDE })) {
    await page.setViewportSize(viewport);
    await page.setViewportSize({
      ...viewport,
      height: await page.evaluate(() => document.documentElement.scrollHeight),
    });
    for (const colorScheme of ["dark", "light"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(folder, `${name}-${size}-${colorScheme}.png`) });
    }
  }
}

const home = mkdtempSync(join(tmpdir(), "skillgate-"));
const args = ["serve", "--port", "0", "--config", join(import.meta.dirname, "skillgate.yaml")];
const gateway = spawn(resolve(binary), args, { cwd: home, env: { HOME: home }, stdio: ["ignore", "pipe", "inherit"] });
let viewer;
try {
  const url = await listening(gateway);
  const session = await fillWithDemo(url);
  viewer = await openConsole([url]);
  const { page } = viewer;
  await page.route(`${url}/console/**`, (route) =>
    route.fulfill({ path: repository(`services/gateway${new URL(route.request().url()).pathname}`) }),
  );
  await page.goto(url);
  await page.getByLabel("Token").waitFor();
  if (folder) await everyLook(page, "sign-in");
  await viewer.signIn("platform-admin");
  await viewer.settled();
  await page.mouse.move(0, 0);
  if (folder) await tour(viewer, session, (name) => everyLook(page, name));
  else await page.screenshot({ path: repository("docs/console.png") });
} finally {
  viewer?.faults.forEach((fault) => console.error(fault));
  await viewer?.close();
  gateway.kill();
  rmSync(home, { recursive: true });
}
