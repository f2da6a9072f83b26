// Allow, ask and deny over time, as stacked columns.

/** @import { Summary } from "../types.js" */
import { h } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import { badge } from "../ui/widgets.js";
import { HOUR, MINUTE } from "./summary.js";

const DECISIONS = /** @type {const} */ (["allow", "ask", "deny"]);
const COLUMNS = { least: 24, most: 60 };
const DAY = 24 * HOUR;
const WIDTHS = /** @type {const} */ ([
  [MINUTE, "minute"],
  [5 * MINUTE, "5 minutes"],
  [30 * MINUTE, "30 minutes"],
  [HOUR, "hour"],
  [6 * HOUR, "6 hours"],
  [DAY, "day"],
  [7 * DAY, "week"],
  [30 * DAY, "30 days"],
  [365 * DAY, "year"],
]);

/**
 * The columns end with the newest decision. None is drawn for a time that was not counted.
 * @param {Summary & { period: number }} summary
 * @param {string} since
 */
function columnsOf({ overTime, period, completeSince = "" }, since) {
  const times = overTime.map(({ start }) => Date.parse(start));
  const [first, last] = [times[0], times[times.length - 1]];
  const fits = (/** @type {number} */ width) => width >= period && (last - first) / width < COLUMNS.most;
  const [width, unit] = WIDTHS.find(([width]) => fits(width)) ?? WIDTHS[8];
  // Days start at the viewer's midnight, or as near to it as splits no period.
  const zone = Math.round((new Date(last).getTimezoneOffset() * MINUTE) / period) * period;
  const slot = (/** @type {number} */ time) => Math.floor((time - zone) / width);
  const known = slot(Math.max(Date.parse(since) || 0, Date.parse(completeSince) || 0));
  const start = Math.min(slot(first), Math.max(known, slot(last) - COLUMNS.least + 1));
  const length = slot(last) - start + 1;
  const columns = Array.from({ length }, (_, at) => ({ time: (start + at) * width + zone, allow: 0, ask: 0, deny: 0 }));
  overTime.forEach((counts, at) => DECISIONS.forEach((it) => (columns[slot(times[at]) - start][it] += counts[it])));
  return { columns, width, unit };
}

/**
 * @param {Summary & { period: number }} summary Of at least one decision.
 * @param {string} since Empty for all time.
 */
export function chart(summary, since) {
  const { columns, width, unit } = columnsOf(summary, since);
  const peak = Math.max(...columns.map(({ allow, ask, deny }) => allow + ask + deny));
  const isToday = new Date(columns[0].time).toDateString() === new Date().toDateString();
  const when = (/** @type {number} */ time) =>
    clock(time, { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
  const words = (/** @type {(typeof columns)[number]} */ column) =>
    `${when(column.time)}: ${DECISIONS.map((decision) => `${column[decision]} ${decision}`).join(", ")}`;
  const bars = columns.map((column) => {
    const segments = DECISIONS.filter((decision) => column[decision] > 0).map((decision) => {
      const segment = h("span", { class: decision });
      segment.style.height = `${(100 * column[decision]) / peak}%`;
      return segment;
    });
    return h("div", { title: words(column) }, segments);
  });
  const totals = DECISIONS.map((it) => badge(it, `${summary.totals[it].toLocaleString("en")} ${it}`));
  const spoken = columns
    .filter(({ allow, ask, deny }) => allow + ask + deny > 0)
    .map(words)
    .join("; ");
  const ends = [columns[0].time, columns[columns.length - 1].time + width];
  return h(
    "section",
    { class: "card padded part" },
    h("div", { class: "row spread" }, h("h2", {}, "Over time"), h("p", { class: "row totals" }, totals)),
    h(
      "p",
      { class: "muted small" },
      `Up to ${peak.toLocaleString("en")} per ${unit}. An answered ask counts once, as the ask.`,
    ),
    h("div", { class: "chart", role: "img", "aria-label": spoken }, bars),
    h(
      "p",
      { class: "row spread muted small" },
      ends.map((time) => h("span", {}, when(time))),
    ),
  );
}
