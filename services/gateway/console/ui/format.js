// Times, counts, sources and addresses, as people read them.

/** @import { Source } from "../types.js" */
import { h } from "./dom.js";

const UNITS = /** @type {const} */ ([
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
]);
const relative = new Intl.RelativeTimeFormat("en");

/**
 * Such as "in 4 minutes".
 * @param {string} time
 */
export function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? UNITS[3];
  return relative.format(Math.round(seconds / length), unit);
}

/**
 * @param {string | number} time
 * @param {Intl.DateTimeFormatOptions} style
 */
export function clock(time, style) {
  // Some locales' times hold blanks and direction marks that would be shown as escapes.
  return new Date(time)
    .toLocaleString(undefined, style)
    .replace(/\s/g, " ")
    .replace(/\p{Cf}/gu, "");
}

/**
 * The date is left out for today.
 * @param {string} time
 */
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  const text = clock(time, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
  return h("time", { datetime: time, title: time }, text);
}

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {Source} source */
export function sourceName({ type, name, file }) {
  if (name !== undefined) return `${type} ${name}`;
  return file ?? (type === "config" ? "the configuration" : `the ${type.replace("-", " ")}`);
}

/**
 * A generated id is known by its start; a chosen one is a name.
 * @param {string} id
 */
export const shortId = (id) => (/^[0-9a-f-]{32,}$/.test(id) ? id.slice(0, 8) : id);

/**
 * @param {string} text
 * @param {number} length
 */
export const startOf = (text, length) => (text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text);

/**
 * Paths differ at their ends.
 * @param {string} path
 * @param {number} length
 */
export function endOf(path, length) {
  if (path.length <= length) return path;
  const end = path.slice(-length).toWellFormed();
  return `…${end.slice(Math.max(0, end.indexOf("/")))}`;
}

/** @param {number} days */
export const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString();

/**
 * The address of a view.
 * @param {string} view
 * @param {Record<string, string>} params
 */
export function address(view, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return query ? `#/${view}?${query}` : `#/${view}`;
}

/**
 * Keeps a view's choices for a reload and for Back, without showing it anew.
 * @param {string} view
 * @param {Record<string, string>} params They go into the address.
 */
export function remember(view, params) {
  try {
    history.replaceState(null, "", address(view, params));
  } catch {
    // Some browsers refuse when it is done very often.
  }
}
