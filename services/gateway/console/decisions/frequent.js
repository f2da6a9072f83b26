// The kinds of ask that come most often.

/** @import { Summary } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { h } from "../ui/dom.js";
import { address } from "../ui/format.js";
import { bare } from "../ui/widgets.js";

const SHOWN = 5;

/**
 * Each leads to its records.
 * @param {Summary} summary
 * @param {Record<string, string>} choices The filters that it was counted under.
 * @param {(kind: string) => Child} [control]
 */
export function frequentAsks({ frequentAsks }, choices, control) {
  const rows = frequentAsks.slice(0, SHOWN).map(({ kind, count }) => {
    const href = address("decisions", { ...choices, show: choices.show || "ask", text: searchFor(kind) });
    return h(
      "li",
      {},
      h("a", { href }, bare(kind)),
      h("strong", {}, `${count.toLocaleString("en")}×`),
      control?.(kind),
    );
  });
  return rows.length > 0 ? h("ol", { class: "frequent" }, rows) : h("p", { class: "muted" }, "Nothing asked.");
}

/**
 * The log is searched for at most 1 KiB.
 * @param {string} kind
 */
export const searchFor = (kind) => Array.from(kind).slice(0, 256).join("");
