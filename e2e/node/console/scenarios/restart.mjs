// The page stays open while every service and Redis restart, and while Redis loses its data.
import assert from "node:assert/strict";
import { bash, client, please } from "../gateway.mjs";

async function aRequestWhoseGatewayDiedIsNotCalledAllowed({ page, sees, reads, button }, url) {
  const session = await client(url).open({ sessionId: "survivor" });
  await session.call("POST", "/grants", { rules: ["Bash(make)"] });
  const { answer } = await session.ask(bash("touch a"));
  await reads("touch a");
  await please("kill the gateway");
  assert.equal(await answer, undefined);
  await sees("may be out of date");
  await button("Allow once").click();
  await sees("It is not known whether your answer was taken");

  await please("restart everything");
  await page.getByText("may be out of date").waitFor({ state: "hidden" });
  // The request stays listed until its lease lapses, which a slow restart may outlast.
  await page.evaluate(async () => {
    while (document.querySelector(".answers [aria-disabled=true]")) await new Promise(requestAnimationFrame);
    document.querySelector(".answers .primary")?.click();
  });
  await sees("Nothing is waiting");
  assert.doesNotMatch(await page.locator("body").innerText(), /Allowed/);
}

async function sessionsAndRequestsGoOn({ sees, reads, visit, button, told }, url) {
  const { answer } = await client(url).session("survivor").ask(bash("touch b"));
  await reads("touch b");
  await button("Allow for session").click();
  await told("Allowed for the session");
  assert.equal((await answer).decision, "allow");
  await visit("Sessions");
  await sees("Bash(make)");
}

async function sessionsThatAreLostLeaveTheList({ page, sees }) {
  await please("empty Redis");
  await sees("This session has ended");
  await page.getByRole("button", { name: "survivor" }).waitFor({ state: "detached" });
}

export const steps = [
  aRequestWhoseGatewayDiedIsNotCalledAllowed,
  sessionsAndRequestsGoOn,
  sessionsThatAreLostLeaveTheList,
];
