// Why a call got its answer: each thing that it would do, with the rule that decided.

/** @import { Action } from "../types.js" */
import { h } from "../ui/dom.js";
import { sourceName, startOf } from "../ui/format.js";
import { badge, code, sentence } from "../ui/widgets.js";

/** @type {Record<string, string | undefined>} */
const VERBS = { command: "run", read: "read", write: "write", fetch: "fetch", tool: "use" };

const NAMED_CHARACTERS = 80;

/** @param {Action} action */
export function cause({ rule, source, note, decision }) {
  const origin = source && [rule ? " from " : "Set by ", sourceName(source)];
  if (!rule && !origin && !note) return decision === "allow" ? "Needs no rule" : "No rule covers it";
  return [rule && code(rule), origin, note && [(rule || origin) && "; ", sentence(note)]];
}

/** @param {Action} action */
export const named = ({ kind, text }) => [
  kind !== "command" && VERBS[kind] && `${VERBS[kind]} `,
  code(startOf(text, NAMED_CHARACTERS)),
];

/**
 * The API's reason is about one action, so the others with the same answer are named too.
 * @param {{ decision?: string, reason: string, actions: Action[] }} verdict
 */
export function explanation({ decision, reason, actions }) {
  const alike = actions.filter((action) => decision !== "allow" && action.decision === decision);
  const isRedundant = alike.length > 1 && /^no rule covers .*`$/s.test(reason);
  const all = alike.map((action, at) => [at > 0 && (at === alike.length - 1 ? " and " : ", "), named(action)]);
  const lead = decision === "ask" ? "These need an answer: " : "These are denied: ";
  return [
    alike.length > 1 && h("p", {}, lead, all),
    !isRedundant && h("p", {}, sentence(reason)),
    actions.length > 0 && actionList(actions),
  ];
}

/** @param {Action[]} actions */
function actionList(actions) {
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
