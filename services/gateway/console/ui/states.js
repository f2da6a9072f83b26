// Loading, empty and failed: what a view shows when it has no data, and how it reports on a deed.

/** @import { Attributes, Child } from "./dom.js" */
import { fill, h } from "./dom.js";
import { toast } from "./messages.js";
import { button, sentence } from "./widgets.js";

/** A click or key this soon after something appeared was meant for what was there before. */
const SETTLING_MS = 700;

/** The time counts once the page has been drawn, which a hidden tab or a huge diff puts off. */
export async function settled() {
  await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
  await new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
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

/**
 * Keeps a deed from being done for a moment, since it has just come to where something else was.
 * @param {Element} deed
 */
async function hold(deed) {
  if (deed.ariaDisabled === "true") return;
  deed.ariaDisabled = "true";
  await settled();
  deed.ariaDisabled = null;
}

/** A place whose content is fetched. Of two loads that overlap, the later one is shown. */
export class Slot {
  element = h("div", { class: "stack", tabindex: -1 });
  #turn = 0;

  /**
   * @param {() => Promise<Child>} make
   * @param {{ quietly?: boolean }} [how] Quietly, the old content stays meanwhile, dimmed.
   */
  async load(make, { quietly } = {}) {
    if (quietly) this.outdate();
    else this.show(loading());
    const turn = ++this.#turn;
    const content = await make().catch((error) => failure(error, () => this.load(make)));
    if (turn === this.#turn) this.show(content);
  }

  /** Dims the content, and drops the load that is under way. */
  outdate() {
    this.#turn++;
    this.element.ariaBusy = "true";
  }

  /** @param {Child} content */
  show(content) {
    this.#turn++;
    const hadFocus = this.element.contains(document.activeElement);
    const isRedraw = this.element.querySelector(".deed") !== null;
    fill(this.element, content);
    this.element.ariaBusy = null;
    if (hadFocus) this.element.focus({ preventScroll: true });
    // One that sends a field's text does nothing by accident.
    if (isRedraw) this.element.querySelectorAll(".deed:not(.filters *)").forEach(hold);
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
  element.classList.add("deed");
  element.addEventListener("click", run);
  element.addEventListener("uncover", () => hold(element));
  return element;
}
