// What is shown before the console: the form that takes a token.

/** @import { Child } from "./ui/dom.js" */
import { keepToken } from "./api.js";
import { h } from "./ui/dom.js";
import { brand, field } from "./ui/widgets.js";

/**
 * @param {string} title
 * @param {Child[]} content
 */
export function doorstep(title, ...content) {
  document.title = `${title} · Skillgate`;
  const card = h("div", { class: "card padded stack" }, h("h1", {}, title), content);
  document.body.replaceChildren(h("main", { class: "doorstep" }, brand(), card));
}

/**
 * @param {() => void} enter
 * @param {string} [problem]
 */
export function signIn(enter, problem) {
  // It has no name, so no browser could send it as a form's field.
  const input = h("input", { type: "password", autocomplete: "current-password", required: true });
  const alert = h("p", { class: "notice deny", role: "alert" }, problem);
  const form = h(
    "form",
    { class: "stack" },
    alert,
    field("Token", input),
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted small" }, "Use a user's or an admin's token. It is kept in this tab until you close it."),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(token)) return alert.replaceChildren("A token has only ASCII characters, and no spaces.");
    keepToken(token);
    enter();
  });
  doorstep("Sign in", form);
  input.focus();
}
