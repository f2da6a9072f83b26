// Small parts that several views use.

/** @import { Decision } from "../types.js" */
/** @import { Attributes, Child } from "./dom.js" */
import { h } from "./dom.js";
import { address, shortId } from "./format.js";
import { icon } from "./icons.js";
import { plain } from "./text.js";

export const brand = () => h("p", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Skillgate");

/**
 * @param {Child} label
 * @param {() => unknown} act
 * @param {Attributes} [attributes]
 */
export function button(label, act, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {readonly (readonly [value: string, label: string])[]} choices
 * @param {string | null} [chosen]
 */
export function select(choices, chosen) {
  return h(
    "select",
    {},
    choices.map(([value, label]) => new Option(plain(label), value, false, value === chosen)),
  );
}

/**
 * @param {Decision} decision
 * @param {string} [label]
 */
export const badge = (decision, label = decision) => h("span", { class: `badge ${decision}` }, icon(decision), label);

/** @param {string} text */
export const tag = (text) => h("span", { class: "badge" }, text);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {string} text */
export const bare = (text) => h("code", { class: "bare" }, text);

/** @param {string[]} texts */
export const codes = (texts) => texts.map((text, at) => [at > 0 && ", ", code(text)]);

/** @param {string[]} texts */
export const chips = (texts) =>
  h(
    "ul",
    { class: "chips" },
    texts.map((text) => h("li", {}, code(text))),
  );

/**
 * A sentence of the API's, whose quotations are in backticks. One that may quote a backtick keeps them all.
 * @param {string} text
 */
export function sentence(text) {
  const pieces = text.split("`");
  const isApart = (/** @type {string} */ piece, /** @type {number} */ at) =>
    at % 2 ? /^\S(.*\S)?$/s.test(piece) : /^($|[\s,.:;)])/.test(piece) || at === 0;
  if (pieces.length % 2 === 0 || !pieces.every(isApart)) return text;
  return pieces.map((piece, at) => (at % 2 ? code(piece) : piece));
}

/**
 * Those with no value are left out.
 * @param {[name: string, value: Child][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** @param {string} id */
export const sessionLink = (id) => h("a", { href: address("sessions", { session: id }), title: id }, shortId(id));

/**
 * @param {Child} title
 * @param {Child[]} content
 */
export const part = (title, ...content) => h("div", { class: "part" }, h("h3", {}, title), content);

/**
 * @param {Child} title
 * @param {Child[]} content
 */
export const section = (title, ...content) => h("section", { class: "card padded stack" }, h("h2", {}, title), content);

/**
 * A line of a list, with a remark below it and a control beside it.
 * @param {Child} line
 * @param {Child} remark
 * @param {Child} [control]
 */
export const item = (line, remark, control) => [
  h("div", {}, h("p", {}, line), remark && h("p", { class: "muted small" }, remark)),
  control,
];

/**
 * Fields and the button that Enter presses.
 * @param {Child} fields
 * @param {HTMLButtonElement} submit
 */
export function entryRow(fields, submit) {
  const row = h("div", { class: "filters" }, fields, submit);
  row.addEventListener("keydown", ({ key, target, isComposing }) => {
    if (key === "Enter" && target instanceof HTMLInputElement && !isComposing) submit.click();
  });
  return row;
}

/**
 * A field for names and rules, which no browser should correct.
 * @param {string} placeholder
 * @param {string | null} [value]
 * @param {string} [type]
 */
export const textInput = (placeholder, value, type) =>
  Object.assign(h("input", { type, placeholder, spellcheck: "false", autocapitalize: "off" }), { value: value ?? "" });

/**
 * Its content is built when it is first opened.
 * @param {Child} summary
 * @param {() => Child} content
 * @param {string} style
 */
export function disclosure(summary, content, style) {
  const details = h("details", { class: style }, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("div", {}, content())), { once: true });
  return details;
}

/**
 * A list that grows by a button, so that thousands of entries do not stall the page.
 * @template T
 * @param {T[]} entries
 * @param {(entry: T) => Child} show
 * @param {string} style
 */
export function growingList(entries, show, style) {
  const step = 50;
  const list = h("ul", { class: style });
  const grow = () => {
    const next = entries.slice(list.childElementCount, list.childElementCount + step);
    list.append(...next.map((entry) => h("li", {}, show(entry))));
    const left = entries.length - list.childElementCount;
    more.textContent = `Show more (${left.toLocaleString("en")} left)`;
    more.hidden = left === 0;
  };
  const more = button("", grow, { class: "more" });
  grow();
  return [list, more];
}
