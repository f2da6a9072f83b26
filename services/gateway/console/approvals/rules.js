// The rules that "Allow for session" grants: the exact suggestion, the wider one, or the viewer's own.

/** @import { Approval } from "../types.js" */
import { h } from "../ui/dom.js";
import { hasUnseen } from "../ui/text.js";
import { bare, button, field } from "../ui/widgets.js";

/**
 * A field cannot show unseen characters, so a rule that has them is not offered.
 * @param {string[]} rules
 */
const offered = (rules) => rules.filter((rule) => !hasUnseen(rule) && !rule.includes("\n")).join("\n");

export class RulesEditor {
  field = h("textarea", { spellcheck: "false", autocapitalize: "off", placeholder: "No rule is suggested" });
  /** Whether the viewer has been at it, and so may still be typing. */
  isTouched = false;
  /** @type {{ text: string, element: HTMLElement }[]} */
  #choices = [];

  /**
   * @param {Approval} request
   * @param {Map<string, string>} edits
   */
  constructor({ requestId, suggestions, widerSuggestions = [] }, edits) {
    const [exact, wider] = [offered(suggestions), offered(widerSuggestions)];
    const keep = () => {
      edits.set(requestId, this.field.value);
      this.#update();
    };
    const choice = (/** @type {string} */ name, /** @type {string} */ text) => {
      const use = () => {
        this.field.value = text;
        keep();
      };
      return { text, element: button([h("strong", {}, name), bare(text)], use, { class: "choice" }) };
    };
    if (wider && wider !== exact) {
      this.#choices = [choice("Exact", exact), choice("Wider: all such calls", wider)].filter(({ text }) => text);
    }
    this.field.value = edits.get(requestId) ?? exact;
    this.field.addEventListener("input", keep);
    this.field.addEventListener("focus", () => (this.isTouched = true));
    const choices = this.#choices.map(({ element }) => element);
    this.element = [
      choices.length > 0 && h("div", { class: "choices", role: "group", "aria-label": "Suggestions" }, choices),
      field("Rules to grant for the session, one a line", this.field),
    ];
    this.#update();
  }

  get rules() {
    return this.field.value
      .split("\n")
      .map((rule) => rule.trim())
      .filter(Boolean);
  }

  /** Why the rules cannot be sent, if they cannot. */
  get problem() {
    const unseen = this.rules.find(hasUnseen);
    if (unseen) return `This rule holds invisible characters: ${unseen}`;
    return this.rules.length === 0 ? "Write a rule to grant first." : undefined;
  }

  #update() {
    this.field.rows = this.field.value.split("\n").length;
    this.#choices.forEach(({ text, element }) => (element.ariaPressed = String(text === this.field.value)));
  }
}
