// Reads the counts of the log, in periods that suit its length.

/** @import { Summary } from "../types.js" */
import { get } from "../api.js";
import { h } from "../ui/dom.js";
import { moment } from "../ui/format.js";

export const [MINUTE, HOUR] = [60_000, 3_600_000];
/** Fewer hours than this would make too few columns. */
const FEW_HOURS = 6;

/**
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {Promise<Summary>}
 */
export const summaryOf = (query, signal) => get("decisions/summary", { query, signal, patient: true });

/**
 * @param {Record<string, string>} query
 * @param {AbortSignal} signal
 * @returns {Promise<Summary & { period: number }>}
 */
export async function summaryOverTime(query, signal) {
  const byMinute = async () => ({ ...(await summaryOf({ ...query, interval: "minute" }, signal)), period: MINUTE });
  if (Date.now() - Date.parse(query.since) < FEW_HOURS * HOUR) return byMinute();
  const hourly = await summaryOf(query, signal);
  const starts = hourly.overTime.map(({ start }) => Date.parse(start));
  const isShort = starts.length > 0 && starts[starts.length - 1] - starts[0] < FEW_HOURS * HOUR;
  return isShort ? byMinute() : { ...hourly, period: HOUR };
}

/**
 * Says so if records of the time that was asked for have been dropped.
 * @param {string | undefined} completeSince
 * @param {string} since Empty for all time.
 */
export const gapNotice = (completeSince, since) =>
  completeSince &&
  !(Date.parse(completeSince) <= Date.parse(since)) &&
  h(
    "p",
    { class: "notice ask" },
    "The log is complete only since ",
    moment(completeSince),
    ". Older calls may be missing.",
  );
