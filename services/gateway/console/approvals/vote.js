// Sends a vote, and says what really came of it.

/** @import { Approval, Grants, VoteResult } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { get, path, post } from "../api.js";
import { cause, named } from "../call/explanation.js";
import { gistOf } from "../call/input.js";
import { h } from "../ui/dom.js";
import { code, codes, sentence } from "../ui/widgets.js";

/** @typedef {{ words: () => Child, tone?: "ask" | "deny" }} Report A tone marks what the voter did not ask for. */

const GIST_CHARACTERS = 60;
const NAMED_ACTIONS = 3;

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
    words: () => [
      h("strong", {}, verdict),
      `: ${request.tool} `,
      code(gistOf(request, GIST_CHARACTERS)),
      more && [". ", more()],
    ],
  });

  if (optionId === "cancel") return report("Denied");
  const withheld = rules && !notGranted ? await withheldOf(request.sessionId, rules) : [];
  const granted = notGranted ? [] : (rules ?? []).filter((rule) => withheld.every((held) => held.rule !== rule));
  const grants = () => [
    notGranted && ["Nothing was granted: ", sentence(notGranted)],
    withheld.map(({ rule, reason = "" }) => [code(rule), " is withheld: ", sentence(reason), ". "]),
    granted.length > 0 && ["Granted ", codes(granted)],
  ];
  const silence = "Your answer was taken, but the call did not report back. ";
  if (!decision) return report("Outcome unknown", "ask", () => [silence, grants()]);
  if (decision === "deny")
    return report("Denied in spite of your answer", "deny", () => [sentence(reason), ". ", grants()]);
  if (!rules) return report("Allowed once");
  if (asksAgain.length === 0 && !notGranted) {
    return report("Allowed for the session", withheld.length > 0 ? "ask" : undefined, grants);
  }
  return report("Allowed only once", "ask", () => [
    asksAgain.slice(0, NAMED_ACTIONS).map((action) => [named(action), " will ask again (", cause(action), "). "]),
    asksAgain.length > NAMED_ACTIONS && "So will other parts. ",
    grants(),
  ]);
}
