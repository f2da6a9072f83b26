// What is shown before the console: the way to the identity provider, and the form that takes a token.

/** @import { ProtectedResource } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { get } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { messageOf } from "../ui/states.js";
import { brand, button, field } from "../ui/widgets.js";
import { keepToken } from "./credential.js";
import { leaveForProvider } from "./provider.js";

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
 * @param {{ problem?: Child, hasLeft?: boolean }} after Whoever has signed out may want to be somebody else.
 */
export async function signIn(enter, { problem, hasLeft = false }) {
  doorstep("Sign in");
  /** @type {ProtectedResource | undefined} */
  const resource = await get(".well-known/oauth-protected-resource").catch(() => undefined);
  const alert = h("p", { class: "notice deny", role: "alert" }, problem);
  const provider =
    resource &&
    button(
      `Sign in with ${resource.authorization_servers[0].split("/")[2] ?? "your identity provider"}`,
      () => leaveForProvider(resource, hasLeft).catch((error) => fill(alert, messageOf(error))),
      { class: "primary" },
    );
  // It has no name, so no browser could send it as a form's field.
  const input = h("input", { type: "password", autocomplete: "current-password", required: true });
  const form = h(
    "form",
    { class: "stack" },
    field("Token", input),
    h("button", { class: provider ? "" : "primary" }, "Sign in"),
    h("p", { class: "muted small" }, "Use a user's or an admin's token. It is kept in this tab until you close it."),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const token = input.value.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(token)) return fill(alert, "A token has only ASCII characters, and no spaces.");
    keepToken(token);
    enter();
  });
  doorstep("Sign in", alert, provider && [provider, h("p", { class: "muted small or" }, "or")], form);
  (provider ?? input).focus();
}
