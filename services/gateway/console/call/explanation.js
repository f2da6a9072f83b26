// Why a call got its answer: each thing that it would do, with the rule that decided.

/** @import { Action } from "../types.js" */
import { h } from "../ui/dom.js";
import { sourceName } from "../ui/format.js";
import { badge, code, sentence } from "../ui/widgets.js";

/** @type {Record<string, string | undefined>} */
const VERBS = { command: "run", read: "read", write: "write", fetch: "fetch", tool: "use" };

/** @param {Action} action */
function cause({ rule, source, note, decision }) {
  const origin = source && [rule ? " from " : "Set by ", sourceName(source)];
  if (!rule && !origin && !note) return decision === "allow" ? "Needs no rule" : "No rule covers it";
  return [rule && code(rule), origin, note && [(rule || origin) && "; ", sentence(note)]];
}

/** @param {Action[]} actions */
export function actionList(actions) {
  const row = (/** @type {Action} */ action) =>
    h(
      "li",
      {},
      badge(action.decision),
      h(
        "p",
        {},
        h("span", { class: "muted" }, VERBS[action.kind] ?? action.kind),
        " ",
        h("code", { class: "bare" }, action.text),
      ),
      h("p", { class: "muted small" }, cause(action)),
    );
  return h("ul", { class: "actions" }, actions.map(row));
}
