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

export const steps = [itShowsWhatTheHooksDecided];
