// Sends a vote, and says what really came of it.

/** @import { Approval, Grants, VoteResult } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { get, path, post } from "../api.js";
import { cause, named } from "../call/explanation.js";
import { gistOf } from "../call/input.js";
import { h } from "../ui/dom.js";
import { endOf, startOf } from "../ui/format.js";
import { code, codes, sentence } from "../ui/widgets.js";

/** @typedef {{ words: () => Child, tone?: "ask" | "deny" }} Report A tone marks what the voter did not ask for. */

const GIST_CHARACTERS = 60;

/** @param {Approval} request */
function shortGist(request) {
  const gist = gistOf(request);
  const isPath = gist.startsWith("/") && request.actions.every(({ kind }) => kind === "read" || kind === "write");
  return (isPath ? endOf : startOf)(gist, GIST_CHARACTERS);
}

/**
 * Those of the rules that the session holds back.
 * @param {string} id
 * @param {string[]} rules
 */
async function withheldOf(id, rules) {
  /** @type {Partial<Grants>} */
  const { withheld = [] } = await get(path`session/${id}/grants`).catch(() => ({}));
  return withheld.filter(({ rule, source }) => source.type === "user" && rules.includes(rule));
}

/**
 * @param {Approval} request
 * @param {"proceed_once" | "proceed_always" | "cancel"} optionId
 * @param {string[]} [rules] For `proceed_always`.
 * @returns {Promise<Report>}
 */
export async function vote(request, optionId, rules) {
  const body = { outcome: { outcome: "selected", optionId }, rules, wait: optionId !== "cancel" };
  /** @type {VoteResult} */
  const { decision, reason = "", asksAgain = [], notGranted } = await post(path`permission/${request.requestId}`, body);
  /**
   * @param {string} verdict
   * @param {Report["tone"]} [tone]
   * @param {() => Child} [more]
   * @returns {Report}
   */
  const report = (verdict, tone, more) => ({
    tone,
    words: () => [h("strong", {}, verdict), `: ${request.tool} `, code(shortGist(request)), more && [". ", more()]],
  });

  if (optionId === "cancel") return report("Denied");
  if (!decision)
    return report("Outcome unknown", "ask", () => "Your answer was taken, but the call did not report back.");
  if (decision === "deny") {
    const granted = () => rules && !notGranted && [". The session was still granted ", codes(rules)];
    return report("Denied in spite of your answer", "deny", () => [sentence(reason), granted()]);
  }
  if (!rules) return report("Allowed once");
  if (notGranted) return report("Allowed only once", "ask", () => ["Nothing was granted: ", sentence(notGranted)]);

  const withheld = await withheldOf(request.sessionId, rules);
  const granted = rules.filter((rule) => withheld.every((held) => held.rule !== rule));
  const details = () => [
    asksAgain.slice(0, 3).map((action) => [named(action), " will ask again (", cause(action), "). "]),
    asksAgain.length > 3 && `So will ${asksAgain.length - 3} more. `,
    withheld.map(({ rule, reason = "" }) => [code(rule), " is withheld: ", sentence(reason), ". "]),
    granted.length > 0 && ["Granted ", codes(granted)],
  ];
  if (asksAgain.length > 0) return report("Allowed only once", "ask", details);
  return report("Allowed for the session", withheld.length > 0 ? "ask" : undefined, details);
}
