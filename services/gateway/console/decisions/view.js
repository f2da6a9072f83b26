// The log: its filters, a summary of the records that are loaded, and the records.

/** @import { Entry, Visit } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { list, send } from "../api.js";
import { h } from "../ui/dom.js";
import { counted, remember } from "../ui/format.js";
import { deed, empty, Slot } from "../ui/states.js";
import { button, growingList } from "../ui/widgets.js";
import { chart } from "./chart.js";
import { filterForm, queryOf } from "./filters.js";
import { frequentAsks } from "./frequent.js";
import { record } from "./record.js";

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

/** @param {Visit} visit */
export function decisionsView({ me, params, signal }) {
  const page = new Slot();
  const filters = filterForm(me, params, () => {
    if (signal.aborted) return;
    remember("decisions", filters.choices());
    reload();
  });
  const reload = () => page.load(() => render(queryOf(filters.choices()), [], ""), { quietly: true });

  /**
   * @param {Record<string, string>} query
   * @param {Entry[]} newer
   * @param {string} from
   * @returns {Promise<Child>}
   */
  async function render(query, newer, from) {
    /** @type {{ entries: Entry[], cursor: string }} */
    const { entries: older, cursor } = await list("decisions", { ...BATCH, query, cursor: from, signal });
    const entries = [...newer, ...older];
    const decisions = entries.filter(({ decision }) => decision);
    const extent = cursor
      ? `The newest ${counted(entries.length, "record")}. The log goes on.`
      : counted(entries.length, "record");
    const controls = [
      cursor && button("Load older", () => page.load(() => render(query, entries, cursor), { quietly: true })),
      button("Refresh", reload),
      entries.length > 0 && deed("Export", () => download(query), { title: "Every match, as JSON Lines" }),
    ];
    const nothing = Object.values(query).some(Boolean)
      ? empty(
          "Nothing matches",
          cursor ? "Older records have not been searched yet." : "Try a longer period or fewer filters.",
        )
      : empty("No decisions yet", "Each call that an agent checks is recorded here, with the rule that decided it.");
    return [
      decisions.length > 0 && h("div", { class: "summary" }, chart(decisions), frequentAsks(decisions)),
      h(
        "div",
        { class: "row spread" },
        h("p", { class: "muted", role: "status" }, extent),
        h("div", { class: "row" }, controls),
      ),
      entries.length > 0 ? growingList(entries, record, "card records") : h("div", { class: "card" }, nothing),
    ];
  }

  page.load(() => render(queryOf(filters.choices()), [], ""));
  return [filters.element, page.element];
}
