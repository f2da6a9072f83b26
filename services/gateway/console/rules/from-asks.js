// Turns a frequent ask into the allow rules that would spare it.

/** @import { Entry } from "../types.js" */
/** @import { InForce } from "./store.js" */
import { list } from "../api.js";
import { frequentAsks, searchFor } from "../decisions/frequent.js";
import { summaryOf } from "../decisions/summary.js";
import { daysAgo } from "../ui/format.js";
import { deed } from "../ui/states.js";
import { tag } from "../ui/widgets.js";
import { layersOf } from "./layers.js";
import { DAYS } from "./store.js";

const SEARCHED_PAGES = 50;

/** The log masks secrets and cuts long texts. In a rule, the mask's stars would match anything. */
const UNUSABLE = /\*\*\*|…|\[omitted\]|\(undetermined\)$/;

/**
 * A kind joins its rules with commas, which a rule may hold too, so they are taken from one of its records.
 * @param {string} kind
 * @param {AbortSignal} signal
 */
async function rulesOf(kind, signal) {
  const query = { decision: "ask", text: searchFor(kind), since: daysAgo(DAYS) };
  let [cursor, pages] = ["", 0];
  do {
    /** @type {{ entries: Entry[], cursor: string }} */
    const page = await list("decisions", { query, cursor, wanted: 100, pages: 1, signal });
    const rules = page.entries.map((it) => it.widerSuggestions).find((rules) => rules?.join(", ") === kind);
    if (rules) return rules;
    cursor = page.cursor;
  } while (cursor && ++pages < SEARCHED_PAGES);
  throw new Error("No rule was suggested for these asks: a rule makes them ask, or no narrow rule covers them.");
}

/**
 * @param {InForce} inForce
 * @param {(rules: string[]) => Promise<void>} allow
 * @param {AbortSignal} signal
 */
export async function asksToAllow(inForce, allow, signal) {
  const summary = await summaryOf({ since: daysAgo(DAYS) }, signal);
  const layers = layersOf(inForce);
  const policies = layers.flatMap(({ policies }) => policies);
  const control = (/** @type {string} */ kind) => {
    if ([...layers, ...policies].some(({ permissions }) => permissions?.ask?.includes(kind))) return tag("an ask rule");
    if (layers.some(({ permissions }) => permissions.allow.includes(kind))) return tag("has a rule now");
    if (UNUSABLE.test(kind)) return tag("no rule fits");
    const draft = async () => allow(await rulesOf(kind, signal));
    return deed("Draft a rule", draft, { "aria-label": `Draft a rule for ${kind}` });
  };
  return frequentAsks(summary, { hours: String(24 * DAYS) }, control);
}
