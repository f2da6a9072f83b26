// Explains a call that nobody makes.

/** @import { Verdict, Visit } from "../types.js" */
import { path, post } from "../api.js";
import { explanation } from "../call/explanation.js";
import { inputOf } from "../call/input.js";
import { inSession, sessionPicker } from "../session-picker.js";
import { h } from "../ui/dom.js";
import { keepTyped, typedIn } from "../typed.js";
import { remember } from "../ui/format.js";
import { empty, Slot } from "../ui/states.js";
import { badge, chips, field, part } from "../ui/widgets.js";
import { CallFields } from "./call.js";

const HEADLINES = { allow: "It would be allowed", ask: "It would ask a person", deny: "It would be denied" };

/**
 * @param {string} session
 * @param {{ tool: string, input: object }} call
 */
async function explain(session, call) {
  /** @type {Verdict} */
  const { decision, reason, actions, suggestions, widerSuggestions } = await inSession(session, (id) =>
    post(path`session/${id}/explain`, call),
  );
  return h(
    "article",
    { class: "card padded stack" },
    h("div", { class: "row" }, badge(decision), h("h2", {}, HEADLINES[decision])),
    inputOf(call.tool, call.input, actions),
    part("Why", explanation({ decision, reason, actions })),
    suggestions.length > 0 && part("Rules that would allow it", chips(suggestions)),
    widerSuggestions.some((rule) => !suggestions.includes(rule)) &&
      part("Rules that would allow all such calls", chips(widerSuggestions)),
  );
}

/** @param {Visit} visit */
export function tryView({ params, signal }) {
  const picker = sessionPicker(params.get("session"), signal);
  /** @type {{ text?: string, isExplained?: boolean }} */
  const typed = typedIn("try")?.tool === params.get("tool") ? typedIn("try") : {};
  const fields = new CallFields(params.get("tool") ?? "Bash", typed.text ?? "");
  const result = new Slot();
  const keys = [h("kbd", {}, "Enter"), " explains, ", h("kbd", {}, "Shift+Enter"), " adds a line"];
  const form = h(
    "form",
    { class: "card padded stack" },
    h("div", { class: "filters" }, field("Session", picker), fields.toolFields),
    fields.textField,
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary" }, "Explain"),
      h("span", { class: "muted small keys" }, keys),
    ),
  );

  /** @param {boolean} isExplained */
  function update(isExplained) {
    remember("try", { session: picker.value, tool: fields.tool });
    keepTyped("try", { tool: fields.tool, text: fields.text.value, isExplained });
    if (isExplained) result.load(async () => explain(picker.value, fields.call));
    else result.show(empty("Type a call", "You will see each thing that it would do, and the rule that decides it."));
  }

  // An answer must not stand below a call or a session that it is not about.
  form.addEventListener("input", ({ target }) => update(target === picker && fields.text.value !== ""));
  picker.addEventListener("change", () => fields.offerToolsOf(picker.value, signal));
  fields.text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update(true);
  });

  result.element.ariaLive = "polite";
  fields.offerToolsOf(picker.value, signal);
  update(typed.isExplained ?? false);
  return [form, result.element];
}
