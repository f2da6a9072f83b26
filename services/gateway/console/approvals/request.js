// One request, shown whole, with the ways to answer it.

/** @import { Approval, Me } from "../types.js" */
/** @import { Report } from "./vote.js" */
import { hasCode } from "../api.js";
import { explanation } from "../call/explanation.js";
import { callOf } from "../call/input.js";
import { fill, h } from "../ui/dom.js";
import { fromNow } from "../ui/format.js";
import { toast, toasts } from "../ui/messages.js";
import { messageOf, settled } from "../ui/states.js";
import { button, code, facts, part, sessionLink } from "../ui/widgets.js";
import { RulesEditor } from "./rules.js";
import { vote } from "./vote.js";

const CHOICES = /** @type {const} */ ([
  { key: "a", option: "proceed_once", label: "Allow once", style: "primary" },
  { key: "s", option: "proceed_always", label: "Allow for session", style: "" },
  { key: "d", option: "cancel", label: "Deny", style: "danger" },
]);

/** @typedef {(typeof CHOICES)[number]} Choice */

/**
 * @param {Approval} request
 * @param {Me} me
 */
function choicesOf({ approvers = [], subject, actions }, me) {
  const isMember = approvers.every(({ groups }) => groups.some((group) => me.groups?.includes(group)));
  if (approvers.length > 0 && (subject === me.subject || !isMember)) return [];
  // No rule covers an ask for approvers, or a call whose tool is not known.
  const isGrantable = approvers.length === 0 && actions.length > 0;
  return CHOICES.filter(({ option }) => isGrantable || option !== "proceed_always");
}

/** @param {Approval} request */
function origin({ subject, agent, remote, workspace, cwd, sessionId, parentSessionId, forkSkill }) {
  return facts([
    ["For", subject],
    ["Agent", agent],
    ["Project", (remote ?? workspace) && code(remote ?? workspace ?? "")],
    ["Folder", cwd && (remote || cwd !== workspace) && code(cwd)],
    ["Session", sessionLink(sessionId)],
    ["Child of", parentSessionId && sessionLink(parentSessionId)],
    ["Fork of skill", forkSkill],
  ]);
}

/** @param {Approval} request */
const approversOf = ({ approvers = [], subject }) =>
  approvers.map(({ policy, groups }) =>
    h(
      "p",
      { class: "notice" },
      `Policy ${policy} leaves this to a member of ${groups.join(" or ")}, other than ${subject}.`,
    ),
  );

/** @param {Approval} request */
function askRuleOf({ actions, approvers = [] }) {
  const rule = actions.find((action) => action.decision === "ask" && action.rule)?.rule;
  const words = ["No grant lifts the ask rule ", code(rule ?? ""), ", so this will ask each time."];
  return rule && approvers.length === 0 && h("p", { class: "muted small" }, words);
}

export class RequestCard {
  /** @type {"settling" | "open" | "voting" | "gone"} */
  #state = "settling";
  #settling = 0;
  #call = h("div", { class: "stack call" });
  #expiry = h("span", { class: "muted small" });
  #problem = h("p", { class: "notice deny", role: "alert" });
  #answers = h("div", { class: "row answers" });
  #choices;
  #buttons;
  #editor;
  #moveOn;

  /**
   * @param {Approval} request
   * @param {{ me: Me, edits: Map<string, string>, moveOn: (report?: Report) => void }} setting
   */
  constructor(request, { me, edits, moveOn }) {
    this.request = request;
    this.#moveOn = moveOn;
    this.#choices = choicesOf(request, me);
    this.#buttons = this.#choices.map((choice) => {
      const label = [choice.label, h("kbd", { "aria-hidden": "true" }, choice.key)];
      return button(label, () => this.#vote(choice), { class: choice.style, "aria-keyshortcuts": choice.key });
    });
    this.#editor = this.#choices.length === CHOICES.length ? new RulesEditor(request, edits) : undefined;
    this.#editor?.field.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.element.focus({ preventScroll: true });
    });
    fill(this.#answers, this.#buttons);
    this.#answers.addEventListener("uncover", () => this.settle());
    fill(this.#call, callOf(request));
    const warning = "This call holds invisible or control characters. They are spelt out in the highlighted escapes.";
    this.element = h(
      "article",
      { class: "card request", tabindex: -1, "aria-label": "The chosen request" },
      h(
        "div",
        { class: "padded stack" },
        h("div", { class: "row spread" }, h("h2", {}, request.tool), this.#expiry),
        origin(request),
        this.#call.querySelector(".escape") && h("p", { class: "notice ask" }, warning),
        this.#call,
        part("Why it asks", explanation({ ...request, decision: "ask" })),
      ),
      h(
        "div",
        { class: "padded stack foot" },
        approversOf(request),
        askRuleOf(request),
        this.#editor?.element,
        this.#problem,
        this.#answers,
      ),
    );
    this.tick();
    this.settle();
  }

  get isGone() {
    return this.#state === "gone";
  }

  /** Whether it may leave the screen unasked. Keys that were meant for its field must reach no other request. */
  get isSpent() {
    return this.isGone && !this.#editor?.isTouched;
  }

  tick() {
    const { expiresAt } = this.request;
    fill(
      this.#expiry,
      !this.isGone && `Denied ${Date.parse(expiresAt) > Date.now() ? fromNow(expiresAt) : "soon"} if unanswered`,
    );
  }

  /** Takes no answer for a moment. */
  async settle() {
    if (this.#state === "voting" || this.isGone) return;
    this.#enter("settling");
    const turn = ++this.#settling;
    await settled();
    if (turn === this.#settling && !this.isGone) this.#enter("open");
  }

  /** It stays in its place, so that no other request takes an answer that was meant for it. */
  withdraw() {
    if (this.#state === "voting" || this.isGone) return;
    this.#enter("gone");
    this.#problem.className = "notice";
    const why = "it was answered elsewhere, covered by a new grant, withdrawn or timed out";
    fill(this.#problem, `This request no longer waits: ${why}.`);
    fill(
      this.#answers,
      button("Show the next request", () => this.#moveOn()),
    );
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether the key means something here.
   */
  press(key) {
    const choice = this.#choices.find((choice) => choice.key === key);
    if (choice) this.#voteIfInView(choice);
    else if (key === "e" && this.#editor) this.#editor.field.focus();
    else return false;
    return true;
  }

  /**
   * The buttons stand below all that they would allow, but a key works anywhere.
   * @param {Choice} choice
   */
  #voteIfInView(choice) {
    if (this.#state !== "open") return;
    const last = (choice.option === "proceed_always" && this.#editor?.field) || this.#call;
    const { top, bottom } = last.getBoundingClientRect();
    // In a narrow window the navigation covers the bottom.
    const covered = parseFloat(getComputedStyle(document.documentElement).scrollPaddingBottom) || 0;
    const isBelow = (choice.option === "cancel" ? top : bottom) > innerHeight - covered;
    if (!isBelow && bottom > toasts.getBoundingClientRect().bottom) return this.#vote(choice);
    last.scrollIntoView({ block: "end" });
    this.settle();
    toast("A part of the request was out of view. Read it to its end, then press the key again.");
  }

  /** @param {"settling" | "open" | "voting" | "gone"} state */
  #enter(state) {
    this.#state = state;
    this.#buttons.forEach((button) => (button.ariaDisabled = String(state !== "open")));
    if (this.#editor) this.#editor.field.readOnly = state === "voting" || state === "gone";
  }

  /** @param {Choice} choice */
  async #vote({ option }) {
    if (this.#state !== "open") return;
    const editor = option === "proceed_always" ? this.#editor : undefined;
    if (editor?.problem) {
      fill(this.#problem, editor.problem);
      return editor.field.focus();
    }
    this.#enter("voting");
    try {
      const report = await vote(this.request, option, editor?.rules);
      this.#enter("gone");
      this.#moveOn(report);
    } catch (error) {
      this.#enter("open");
      if (hasCode(error, "request_not_found")) return this.withdraw();
      const isUnsure = ["unreachable", "unavailable", "timeout"].some((code) => hasCode(error, code));
      fill(this.#problem, isUnsure && "It is not known whether your answer was taken. ", messageOf(error));
      this.settle();
    }
  }
}
