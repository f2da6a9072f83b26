// What a draft would have done to the logged calls.

/** @import { Permissions, ReplayPage } from "../types.js" */
import { post } from "../api.js";
import { gapNotice } from "../decisions/summary.js";
import { h } from "../ui/dom.js";
import { counted, daysAgo } from "../ui/format.js";
import { badge, bare, codes, growingList, item } from "../ui/widgets.js";
import { DAYS } from "./store.js";

/** A replay ends with the page that passes this. */
const MOST_CALLS = 100_000;
const EXAMPLES = 3;

/**
 * @param {Permissions} rules
 * @param {(calls: number) => void} onProgress
 * @param {AbortSignal} signal
 */
export async function replay(rules, onProgress, signal) {
  const since = daysAgo(DAYS);
  /** @type {Map<string, ReplayPage["changes"][number]>} */
  const changes = new Map();
  let [replayed, inexact, cursor] = [0, 0, ""];
  let completeSince;
  do {
    /** @type {ReplayPage} */
    const page = await post("rules/replay", rules, { query: { since, cursor }, signal });
    for (const change of page.changes) {
      const key = JSON.stringify([change.rule, change.was, change.now]);
      const { calls = 0, examples = [] } = changes.get(key) ?? {};
      const all = [...new Set([...examples, ...change.examples])];
      changes.set(key, { ...change, calls: calls + change.calls, examples: all.slice(0, EXAMPLES) });
    }
    replayed += page.replayed;
    inexact += page.inexact;
    [cursor, completeSince] = [page.nextCursor ?? "", page.completeSince];
    onProgress(replayed);
  } while (cursor && replayed + inexact < MOST_CALLS);

  const sorted = [...changes.values()].sort((a, b) => b.calls - a.calls);
  const changed = sorted.reduce((sum, { calls }) => sum + calls, 0).toLocaleString("en");
  const extent = cursor
    ? `the newest ${counted(replayed, "call")}`
    : `${counted(replayed, "call")} in the last ${DAYS} days`;
  const row = (/** @type {ReplayPage["changes"][number]} */ { rule, was, now, calls, examples }) =>
    item(
      [badge(was), " → ", badge(now), rule && [" ", bare(rule)]],
      ["Such as ", codes(examples)],
      h("strong", { class: "figure" }, counted(calls, "call")),
    );
  return [
    h("p", {}, h("strong", {}, `${changed} of ${extent} would change.`)),
    sorted.length > 0 && growingList(sorted, row, "grants"),
    inexact > 0 && h("p", { class: "muted" }, `${counted(inexact, "more call")} could not be replayed exactly.`),
    !cursor && gapNotice(completeSince, since),
  ];
}
