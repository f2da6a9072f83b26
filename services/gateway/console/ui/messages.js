// Reports on a deed, at the top of the window. A message takes the taps that land on it.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = 6000;

/** Fires `uncover` when a message goes, with the place that it covered as `detail`. */
export const toasts = h("div", { class: "toasts", role: "status" });

function dismiss() {
  const detail = toasts.getBoundingClientRect();
  toasts.replaceChildren();
  toasts.dispatchEvent(new CustomEvent("uncover", { detail }));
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
