// Loading, empty and failed: what a view shows when it has no data, and how it reports on a deed.

/** @import { Attributes, Child } from "./dom.js" */
import { fill, h } from "./dom.js";
import { button, sentence } from "./widgets.js";

const TOAST_MS = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {Child} message
 * @param {"deny"} [tone]
 */
export function toast(message, tone) {
  const shown = h("p", { class: `toast ${tone ?? ""}` }, message);
  toasts.replaceChildren(shown);
  setTimeout(() => shown.remove(), tone ? 2 * TOAST_MS : TOAST_MS);
}

/** @param {unknown} error */
export const messageOf = (error) => sentence(error instanceof Error ? error.message : String(error));

export const loading = () => h("p", { class: "state loading", role: "status" }, "Loading…");

/**
 * @param {string} title
 * @param {Child} advice
 * @param {Child} [control]
 */
export const empty = (title, advice, control) =>
  h("div", { class: "state" }, h("strong", {}, title), h("p", {}, advice), control);

/**
 * @param {unknown} error
 * @param {() => unknown} [retry]
 */
export function failure(error, retry) {
  const again = retry && button("Try again", retry);
  return h(
    "div",
    { class: "state failed", role: "alert" },
    h("strong", {}, "That did not work"),
    h("p", {}, messageOf(error)),
    again,
  );
}

/** A place whose content is fetched. Of two loads that overlap, the later one is shown. */
export class Slot {
  element = h("div", { class: "stack", tabindex: -1 });
  #turn = 0;

  /**
   * @param {() => Promise<Child>} make
   * @param {{ quietly?: boolean }} [how] Quietly, the old content stays meanwhile.
   */
  async load(make, { quietly } = {}) {
    const turn = ++this.#turn;
    if (!quietly) this.#show(loading());
    const content = await make().catch((error) => failure(error, () => this.load(make)));
    if (turn === this.#turn) this.#show(content);
  }

  /** @param {Child} content */
  #show(content) {
    const hadFocus = this.element.contains(document.activeElement);
    fill(this.element, content);
    if (hadFocus) this.element.focus({ preventScroll: true });
  }
}

/**
 * A button that changes something, once at a time, and says so if that fails.
 * @param {Child} label
 * @param {() => Promise<unknown>} act
 * @param {Attributes} [attributes]
 */
export function deed(label, act, attributes) {
  const run = async (/** @type {MouseEvent} */ event) => {
    // The second click of a double click may land on the row that has moved up.
    if (element.ariaDisabled === "true" || event.detail > 1) return;
    element.ariaDisabled = "true";
    await act().catch((error) => toast(messageOf(error), "deny"));
    element.ariaDisabled = null;
  };
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", run);
  return element;
}
