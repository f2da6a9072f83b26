// Allow, ask and deny over time, as stacked columns.

/** @import { Entry } from "../types.js" */
import { h } from "../ui/dom.js";
import { clock } from "../ui/format.js";
import { badge } from "../ui/widgets.js";

const DECISIONS = /** @type {const} */ (["allow", "ask", "deny"]);
const COLUMNS = { least: 24, most: 60 };
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const WIDTHS = /** @type {const} */ ([
  [1000, "second"],
  [10_000, "10 seconds"],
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
 * The columns end with the newest decision.
 * @param {Entry[]} decisions Newest first.
 */
function columnsOf(decisions) {
  const times = decisions.map(({ decidedAt }) => Date.parse(decidedAt));
  const [first, last] = [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))];
  const [width, unit] = WIDTHS.find(([width]) => (last - first) / width < COLUMNS.most) ?? WIDTHS[10];
  // Days start at the viewer's midnight.
  const zone = new Date(last).getTimezoneOffset() * MINUTE;
  const slot = (/** @type {number} */ time) => Math.floor((time - zone) / width);
  const length = Math.max(COLUMNS.least, slot(last) - slot(first) + 1);
  const start = slot(last) - length + 1;
  const columns = Array.from({ length }, (_, at) => ({ time: (start + at) * width + zone, allow: 0, ask: 0, deny: 0 }));
  decisions.forEach(({ decision }, at) => decision && columns[slot(times[at]) - start][decision]++);
  return { columns, width, unit };
}

/** @param {Entry[]} decisions At least one. */
export function chart(decisions) {
  const { columns, width, unit } = columnsOf(decisions);
  const peak = Math.max(...columns.map(({ allow, ask, deny }) => allow + ask + deny));
  const isToday = new Date(columns[0].time).toDateString() === new Date().toDateString();
  const when = (/** @type {number} */ time) =>
    clock(time, {
      dateStyle: isToday ? undefined : "medium",
      timeStyle: width < MINUTE ? "medium" : width < DAY ? "short" : undefined,
    });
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
  const totals = DECISIONS.map((decision) => {
    const total = columns.reduce((sum, column) => sum + column[decision], 0);
    return badge(decision, `${total.toLocaleString("en")} ${decision}`);
  });
  const spoken = columns
    .filter(({ allow, ask, deny }) => allow + ask + deny > 0)
    .map(words)
    .join("; ");
  return h(
    "section",
    { class: "card padded part" },
    h("div", { class: "row spread" }, h("h2", {}, "Over time"), h("p", { class: "row" }, totals)),
    h("p", { class: "muted small" }, `Up to ${peak.toLocaleString("en")} per ${unit}`),
    h("div", { class: "chart", role: "img", "aria-label": spoken }, bars),
    h(
      "p",
      { class: "row spread muted small" },
      [0, columns.length - 1].map((at) => h("span", {}, when(columns[at].time))),
    ),
  );
}
