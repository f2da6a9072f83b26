// One request, shown whole, with the three ways to answer it.

/** @import { Approval } from "../types.js" */
import { hasCode, path, post } from "../api.js";
import { actionList } from "../call/explanation.js";
import { callOf } from "../call/input.js";
import { fill, h } from "../ui/dom.js";
import { fromNow } from "../ui/format.js";
import { messageOf, toast } from "../ui/states.js";
import { hasUnseen } from "../ui/text.js";
import { button, code, facts, field, part, sentence, sessionLink } from "../ui/widgets.js";

/** A click or key this soon after a request appeared was meant for what was there before. */
const SETTLING_MS = 700;

const CHOICES = /** @type {const} */ ([
  { key: "a", option: "proceed_once", label: "Allow once", done: "Allowed once", style: "primary" },
  { key: "s", option: "proceed_always", label: "Allow for session", done: "Allowed for the session", style: "" },
  { key: "d", option: "cancel", label: "Deny", done: "Denied", style: "danger" },
]);

/** @typedef {(typeof CHOICES)[number]} Choice */

/**
 * The rules as the field's text. A field cannot show unseen characters, so a rule that has them is not offered.
 * @param {string[]} rules
 */
const offered = (rules) => rules.filter((rule) => !hasUnseen(rule) && !rule.includes("\n")).join("\n");

export class RequestCard {
  /** @type {"settling" | "open" | "voting" | "gone"} */
  #state = "settling";
  #settling = 0;
  #call = h("div", { class: "stack call" });
  #expiry = h("span", { class: "muted small" });
  #problem = h("p", { class: "notice deny", role: "alert" });
  #rules = h("textarea", { spellcheck: "false", autocapitalize: "off", placeholder: "No rule is suggested" });
  #buttons = CHOICES.map((choice) => {
    const label = [choice.label, h("kbd", { "aria-hidden": "true" }, choice.key)];
    return button(label, () => this.#vote(choice), { class: choice.style, "aria-keyshortcuts": choice.key });
  });
  #answers = h("div", { class: "row answers" }, this.#buttons);
  #moveOn;

  /**
   * @param {Approval} request
   * @param {() => void} moveOn
   */
  constructor(request, moveOn) {
    this.request = request;
    this.#moveOn = moveOn;
    const [narrow, wider] = [offered(request.suggestions), offered(request.widerSuggestions ?? [])];
    this.#rules.value = narrow;
    const widen = () => {
      this.#rules.value = wider;
      this.#fitRules();
    };
    fill(this.#call, callOf(request));
    const warning = "This call holds invisible or control characters. They are spelt out in the highlighted escapes.";
    this.element = h(
      "article",
      { class: "card request", tabindex: -1, "aria-label": "The chosen request" },
      h(
        "div",
        { class: "padded stack" },
        h("div", { class: "row spread" }, h("h2", {}, request.tool), this.#expiry),
        facts([
          ["For", request.subject],
          ["Session", sessionLink(request.sessionId)],
          ["Folder", request.cwd && code(request.cwd)],
        ]),
        this.#call.querySelector(".escape") && h("p", { class: "notice ask" }, warning),
        this.#call,
        part("Why it asks", h("p", {}, sentence(request.reason)), actionList(request.actions)),
      ),
      h(
        "div",
        { class: "padded stack foot" },
        field("Rules to grant for the session, one a line", this.#rules),
        wider !== "" && wider !== narrow && h("div", { class: "row" }, button("Suggest rules for all such calls", widen)),
        this.#problem,
        this.#answers,
      ),
    );
    this.#rules.addEventListener("input", () => this.#fitRules());
    this.#rules.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.element.focus({ preventScroll: true });
    });
    this.#fitRules();
    this.tick();
    this.settle();
  }

  get isGone() {
    return this.#state === "gone";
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
    // The time counts once it has been drawn, which a hidden tab or a huge diff puts off.
    await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
    await new Promise((settled) => setTimeout(settled, SETTLING_MS));
    if (turn === this.#settling && !this.isGone) this.#enter("open");
  }

  /** It stays in its place, so that no other request takes an answer that was meant for it. */
  withdraw() {
    if (this.#state === "voting" || this.isGone) return;
    this.#enter("gone");
    this.#problem.className = "notice";
    fill(this.#problem, "This request no longer waits: it was answered elsewhere, withdrawn or timed out.");
    fill(this.#answers, button("Show the next request", this.#moveOn));
  }

  /**
   * @param {string} key
   * @returns {boolean} Whether the key means something here.
   */
  press(key) {
    const choice = CHOICES.find((choice) => choice.key === key);
    if (key === "e") this.#rules.focus();
    else if (choice?.option === "cancel") this.#vote(choice);
    else if (choice) this.#voteIfInView(choice);
    return key === "e" || choice !== undefined;
  }

  /**
   * The buttons stand below all that they would allow, but a key works anywhere.
   * @param {Choice} choice
   */
  #voteIfInView(choice) {
    const last = choice.option === "proceed_always" ? this.#rules : this.#call;
    // In a narrow window the navigation covers the bottom.
    const covered = parseFloat(getComputedStyle(document.documentElement).scrollPaddingBottom) || 0;
    if (last.getBoundingClientRect().bottom <= innerHeight - covered) return this.#vote(choice);
    last.scrollIntoView({ block: "end" });
    this.settle();
    toast("The request went on below the window. Read it to its end, then press the key again.");
  }

  #fitRules() {
    this.#rules.rows = this.#rules.value.split("\n").length;
  }

  /** @param {"settling" | "open" | "voting" | "gone"} state */
  #enter(state) {
    this.#state = state;
    this.#buttons.forEach((button) => (button.ariaDisabled = String(state !== "open")));
  }

  /** @param {Choice} choice */
  async #vote({ option, done }) {
    if (this.#state !== "open") return;
    const lines = this.#rules.value.split("\n").map((rule) => rule.trim());
    const rules = option === "proceed_always" ? lines.filter(Boolean) : undefined;
    const unseen = rules?.find(hasUnseen);
    if (rules?.length === 0 || unseen) {
      fill(this.#problem, unseen ? `This rule holds invisible characters: ${unseen}` : "Write a rule to grant first.");
      return this.#rules.focus();
    }
    this.#enter("voting");
    try {
      await post(path`permission/${this.request.requestId}`, {
        outcome: { outcome: "selected", optionId: option },
        rules,
      });
      this.#enter("gone");
      toast([`${done}: `, this.request.tool, " for ", this.request.subject]);
      this.#moveOn();
    } catch (error) {
      this.#enter("open");
      if (hasCode(error, "request_not_found")) this.withdraw();
      else fill(this.#problem, messageOf(error));
    }
  }
}
