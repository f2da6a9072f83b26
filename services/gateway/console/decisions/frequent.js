// The asks that come most often, each under the rule that would spare it.

/** @import { Entry } from "../types.js" */
import { h } from "../ui/dom.js";

const SHOWN = 5;

/** @param {Entry[]} decisions */
export function frequentAsks(decisions) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  const asks = decisions.filter(({ decision, leftToAgent, choice }) => decision === "ask" && (!leftToAgent || choice));
  for (const { suggestions, tool, call } of asks) {
    const names = suggestions?.length ? suggestions : [`${tool}: ${call ?? ""}`];
    names.forEach((name) => counts.set(name, (counts.get(name) ?? 0) + 1));
  }
  const top = [...counts].sort(([, a], [, b]) => b - a).slice(0, SHOWN);
  const rows = top.map(([name, count]) =>
    h(
      "li",
      {},
      h("code", { class: "bare gist", title: name }, name),
      h("strong", {}, `${count.toLocaleString("en")}×`),
    ),
  );
  const content =
    rows.length > 0 ? h("ol", { class: "frequent" }, rows) : h("p", { class: "muted" }, "None of these asked.");
  return h("section", { class: "card padded part" }, h("h2", {}, "Most frequent asks"), content);
}
