// Line drawings on a grid of 20 by 20.

import { svg } from "./dom.js";

const PATHS = {
  approvals: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  sessions: "M3 3h7v4H3zM11 9h6v3h-6zM11 14.5h6v3h-6zM6 7v9h5M6 10.5h5",
  decisions: "M3 17h14M5.5 14V9M10 14V4M14.5 14V7",
  skills: "M11 2.5L4.5 11H10l-1 6.5L15.5 9H10z",
  rules: "M10 2.5l6 2.2v5c0 3.7-2.6 6.4-6 7.8-3.4-1.4-6-4.1-6-7.8v-5zM7.5 10l1.8 1.8 3.4-3.6",
  try: "M4 5.5L8.5 10 4 14.5M10.5 15H16",
  allow: "M4.5 10.5l3.5 3.5 7.5-8",
  ask: "M7 7.5a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1-1.5 2.2M10 15.5v.1",
  deny: "M5.5 5.5l9 9M14.5 5.5l-9 9",
  theme: "M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14zv14M10 7l4-2.5M10 11l6-3.8M10 15l7-4.4",
  leave: "M8 3.5H4v13h4M8.5 10H17M13.5 6.5L17 10l-3.5 3.5",
};

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
