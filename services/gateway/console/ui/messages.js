// Reports on a deed, at the top of the window. A message takes the taps that land on it.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** A tap on a button that has just come out from under a message was meant for the message, so it is told. */
function dismiss() {
  const place = toasts.getBoundingClientRect();
  toasts.replaceChildren();
  for (const button of document.querySelectorAll("main button")) {
    const { top, bottom, right } = button.getBoundingClientRect();
    const wasCovered = place.height > 0 && top < place.bottom && bottom > place.top && right > place.left;
    if (wasCovered) button.dispatchEvent(new Event("uncover", { bubbles: true }));
  }
}

/**
 * One with a tone is a surprise, and stays until it is dismissed or replaced.
 * @param {Child} message
 * @param {"ask" | "deny"} [tone]
 */
export function toast(message, tone) {
  const close = h("button", { type: "button", class: "quiet", "aria-label": "Dismiss" }, icon("deny"));
  const shown = h("div", { class: `toast ${tone ?? ""}` }, h("p", { tabindex: 0 }, message), close);
  shown.addEventListener("click", dismiss);
  dismiss();
  toasts.append(shown);
  if (!tone) setTimeout(() => shown.isConnected && dismiss(), SHOWN_MS);
}
