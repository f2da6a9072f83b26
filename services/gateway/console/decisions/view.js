// The log: its filters, the counts of all that match, and the records.

/** @import { Entry, Visit } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { list, send } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { counted, remember } from "../ui/format.js";
import { deed, empty, Slot } from "../ui/states.js";
import { button, growingList } from "../ui/widgets.js";
import { chart } from "./chart.js";
import { filterForm, queryOf } from "./filters.js";
import { frequentAsks } from "./frequent.js";
import { record } from "./record.js";
import { gapNotice, summaryOverTime } from "./summary.js";

/** One load ends at either. With a filter, a page may hold few records or none. */
const BATCH = { wanted: 1000, pages: 10 };

/**
 * A link could not carry the token, so the file is fetched first.
 * @param {Record<string, string>} query
 */
async function download(query) {
  const response = await send("GET", "decisions", { query: { ...query, format: "jsonl" }, patient: true });
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: "decisions.jsonl" }).click();
  URL.revokeObjectURL(href);
}

/**
 * @param {Record<string, string>} choices
 * @param {{ query: Record<string, string>, signal: AbortSignal }} wanted
 */
async function overview(choices, { query: { kind, ...query }, signal }) {
  if (kind && kind !== "all") return;
  const summary = await summaryOverTime(query, signal);
  const frequent = h(
    "section",
    { class: "card padded part" },
    h("h2", {}, "Most frequent asks"),
    frequentAsks(summary, choices),
  );
  return [
    gapNotice(summary.completeSince, query.since),
    summary.overTime.length > 0 && h("div", { class: "summary" }, chart(summary, query.since), frequent),
  ];
}

/** @param {Visit} visit */
export function decisionsView({ me, params, signal }) {
  const [counts, records] = [new Slot(), new Slot()];
  const extent = h("p", { class: "muted", role: "status" });
  let search = new AbortController();
  const filters = filterForm(me, params, () => signal.aborted || reload(true));
  filters.element.addEventListener("input", () => {
    remember("decisions", filters.choices());
    search.abort();
    [counts, records].forEach((slot) => slot.outdate());
    fill(extent, "Searching…");
  });

  /** @param {boolean} quietly */
  function reload(quietly) {
    search.abort();
    search = new AbortController();
    const choices = filters.choices();
    const wanted = { query: queryOf(choices), signal: AbortSignal.any([signal, search.signal]) };
    fill(extent, "Searching…");
    counts.load(() => overview(choices, wanted), { quietly });
    records.load(() => render(wanted, [], ""), { quietly });
  }

  /**
   * @param {{ query: Record<string, string>, signal: AbortSignal }} wanted
   * @param {Entry[]} newer
   * @param {string} from
   * @returns {Promise<Child>}
   */
  async function render(wanted, newer, from) {
    /** @type {{ entries: Entry[], cursor: string }} */
    const { entries: older, cursor } = await list("decisions", { ...BATCH, ...wanted, cursor: from }).catch((error) => {
      if (!wanted.signal.aborted) fill(extent);
      throw error;
    });
    const entries = [...newer, ...older];
    const total = counted(entries.length, "record");
    fill(extent, cursor ? `The newest ${total}. The log goes on.` : total);
    const advice = cursor ? "Older records have not been searched yet." : "Try a longer period or fewer filters.";
    const nothing = Object.values(wanted.query).some(Boolean)
      ? empty("Nothing matches", advice)
      : empty("No decisions yet", "Each call that an agent checks is recorded here, with the rule that decided it.");
    const more = () => wanted.signal.aborted || records.load(() => render(wanted, entries, cursor), { quietly: true });
    return [
      entries.length > 0 ? growingList(entries, record, "card records") : h("div", { class: "card" }, nothing),
      cursor && button("Load older", more, { class: "more" }),
    ];
  }

  const controls = [
    button("Refresh", () => reload(true)),
    deed("Export", () => download(queryOf(filters.choices())), { title: "Every match, as JSON Lines" }),
  ];
  reload(false);
  return [
    filters.element,
    counts.element,
    h("div", { class: "row spread" }, extent, h("div", { class: "row" }, controls)),
    records.element,
  ];
}
