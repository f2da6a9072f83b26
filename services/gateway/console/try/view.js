// Explains a call that nobody makes.

/** @import { Verdict, Visit } from "../types.js" */
import { path, post } from "../api.js";
import { actionList } from "../call/explanation.js";
import { inputOf } from "../call/input.js";
import { inSession, sessionPicker } from "../session-picker.js";
import { fill, h } from "../ui/dom.js";
import { remember } from "../ui/format.js";
import { empty, Slot } from "../ui/states.js";
import { badge, chips, field, part, select, sentence } from "../ui/widgets.js";

const TOOLS = [
  { name: "Bash", member: "command", label: "Command", example: "git status && rm -rf build" },
  { name: "Read", member: "file_path", label: "Path", example: ".env" },
  { name: "Edit", member: "file_path", label: "Path", example: "src/main.rs" },
  { name: "Write", member: "file_path", label: "Path", example: "notes.txt" },
  { name: "WebFetch", member: "url", label: "URL", example: "https://example.com/" },
  { name: "Skill", member: "skill", label: "Skill", example: "review" },
];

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
    part("Why", h("p", {}, sentence(reason)), actionList(actions)),
    suggestions.length > 0 && part("Rules that would allow it", chips(suggestions)),
    widerSuggestions.some((rule) => !suggestions.includes(rule)) &&
      part("Rules that would allow all such calls", chips(widerSuggestions)),
  );
}

/** @param {Visit} visit */
export function tryView({ params, signal }) {
  const picker = sessionPicker(params.get("session"), signal);
  const tools = select(TOOLS.map(({ name }) => [name, name]));
  const text = h("textarea", { rows: 3, required: true, spellcheck: "false", autocapitalize: "off" });
  const label = h("span");
  const result = new Slot();
  const form = h(
    "form",
    { class: "card padded stack" },
    h("div", { class: "filters" }, field("Session", picker), field("Tool", tools)),
    h("label", { class: "field" }, label, text),
    h(
      "div",
      { class: "row" },
      h("button", { class: "primary" }, "Explain"),
      h(
        "span",
        { class: "muted small keys" },
        h("kbd", {}, "Enter"),
        " explains, ",
        h("kbd", {}, "Shift+Enter"),
        " adds a line",
      ),
    ),
  );

  const relabel = () => {
    fill(label, TOOLS[tools.selectedIndex].label);
    text.placeholder = TOOLS[tools.selectedIndex].example;
  };
  const advice = "You will see each thing that it would do, and the rule that decides it.";
  // An answer must not stand below a session or a tool that it is not about.
  const clear = () => result.load(async () => empty("Type a call", advice), { quietly: true });
  tools.addEventListener("change", () => {
    relabel();
    clear();
  });
  picker.addEventListener("change", () => {
    remember("try", { session: picker.value });
    if (text.value) form.requestSubmit();
    else clear();
  });
  text.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { name, member } = TOOLS[tools.selectedIndex];
    result.load(() => explain(picker.value, { tool: name, input: { [member]: text.value } }));
  });

  relabel();
  result.element.ariaLive = "polite";
  clear();
  return [form, result.element];
}
