// The console of `skillgate console`, which a link opens with no sign-in.
import assert from "node:assert/strict";

async function itShowsWhatTheHooksDecided({ page, sees, visit }) {
  await visit("Decisions");
  assert.doesNotMatch(page.url(), /code=|token=/);
  await sees("shred a");
  await sees("left to the agent, then approved");
  await page.reload();
  await sees("mkfifo a");
}

/** The project's own file denies `shred`, and a stored rule cannot lift that. */
async function aReplayKeepsTheProjectsOwnRules({ page, visit, sees, button, told }) {
  await visit("Rules");
  for (const [rule, outcome] of [
    ["Bash(shred *)", "0 of 2 calls"],
    ["Bash(mkfifo *)", "1 of 2 calls"],
  ]) {
    await page.getByLabel("New rule").fill(rule);
    await button("Add to the draft").click();
    await sees(outcome);
  }
  await button("Save rules").click();
  await told("Saved");
}

export const steps = [itShowsWhatTheHooksDecided, aReplayKeepsTheProjectsOwnRules];
