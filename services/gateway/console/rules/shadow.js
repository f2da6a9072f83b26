// What the rules and policies that are in shadow would have done.

/** @import { Decision, Entry, Visit } from "../types.js" */
import { list } from "../api.js";
import { gapNotice, summaryOf } from "../decisions/summary.js";
import { h } from "../ui/dom.js";
import { address, counted, daysAgo, startOf } from "../ui/format.js";
import { empty, Slot } from "../ui/states.js";
import { badge, codes, item, section, sentence } from "../ui/widgets.js";
import { layersOf, scopeOf } from "./layers.js";
import { DAYS, readRules } from "./store.js";

/** The records that are sorted by policy. The total counts all. */
const SORTED = { wanted: 5000, pages: 50 };
const EXAMPLES = 3;
const EXAMPLE_CHARACTERS = 100;

/**
 * One row for each way in which the answer would have changed.
 * @param {Entry[]} entries
 */
function changeRows(entries) {
  const groups = Map.groupBy(entries, ({ decision, shadow }) => `${decision} ${shadow?.decision}`);
  const rows = [...groups]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([change, alike]) => {
      const [was, now] = /** @type {Decision[]} */ (change.split(" "));
      const examples = [...new Set(alike.map(({ call = "" }) => startOf(call, EXAMPLE_CHARACTERS)))].slice(0, EXAMPLES);
      const subjects = counted(new Set(alike.map(({ subject }) => subject)).size, "subject");
      const line = [badge(was), " → ", badge(now), was === now && " by a rule, or of approvers"];
      const figure = h("strong", { class: "figure" }, counted(alike.length, "call"));
      return h("li", {}, item(line, [subjects, " · such as ", codes(examples)], figure));
    });
  return h("ul", { class: "grants" }, rows);
}

/** @param {AbortSignal} signal */
async function render(signal) {
  const query = { shadow: "true", since: daysAgo(DAYS) };
  /** @type {Promise<{ entries: Entry[], cursor: string }>} */
  const listing = list("decisions", { ...SORTED, query, signal });
  const [inForce, summary, { entries, cursor }] = await Promise.all([
    readRules(signal),
    summaryOf(query, signal),
    listing,
  ]);
  const shadowed = layersOf(inForce).flatMap((it) => it.policies.filter(({ shadow }) => shadow || it.isShadowed));
  const byPolicy = Map.groupBy(entries, ({ shadow }) => shadow?.policy ?? "");
  const names = new Set([...shadowed.map(({ name }) => name), ...byPolicy.keys()]);
  if (inForce.configured.tenantInShadow) names.add("");
  if (names.size === 0) {
    const advice = "A policy or a tenant with `shadow: true` is judged and logged, and has no effect.";
    return h("div", { class: "card" }, empty("Nothing is in shadow", sentence(advice)));
  }

  const sections = Array.from(names, (name) => {
    const [policy, own] = [shadowed.find((it) => it.name === name), byPolicy.get(name)];
    return section(
      name ? `Policy ${name}` : "Other rules in shadow",
      policy ? scopeOf(policy) : name && h("p", { class: "muted" }, "It is no longer in shadow."),
      own ? changeRows(own) : h("p", { class: "muted" }, "It would have changed none of these calls."),
    );
  });
  const total = cursor ? Object.values(summary.totals).reduce((a, b) => a + b) : entries.length;
  const href = address("decisions", { show: "shadow", hours: String(24 * DAYS) });
  return [
    h(
      "p",
      {},
      h("strong", {}, `${counted(total, "call")} in the last ${DAYS} days would have had another answer. `),
      cursor && `The figures below are of the newest ${entries.length.toLocaleString("en")}. `,
      h("a", { href }, "See them in the log"),
    ),
    gapNotice(summary.completeSince, query.since),
    sections,
  ];
}

/** @param {Visit} visit */
export function shadowTab({ signal }) {
  const page = new Slot();
  page.load(() => render(signal));
  return page.element;
}
