// What a session is granted and denied, with a way to revoke each, and the ceilings above it.

/** @import { Grant, Grants } from "../types.js" */
import { hasCode, path, send } from "../api.js";
import { h } from "../ui/dom.js";
import { moment, sourceName } from "../ui/format.js";
import { toast } from "../ui/messages.js";
import { deed } from "../ui/states.js";
import { badge, bare, chips, growingList, item, part, sentence, sessionLink } from "../ui/widgets.js";

/** @typedef {Grants & { sessionId: string }} Held */

/**
 * @param {Held} held
 * @param {boolean} isInherited
 * @param {() => Promise<unknown>} reload
 */
function rowsOf({ sessionId, grants, withheld = [], denials = [] }, isInherited, reload) {
  /**
   * @param {string} label
   * @param {string} what
   * @param {string} route
   * @param {Record<string, string>} [query]
   */
  const revoker = (label, what, route, query) => {
    const revoke = async () => {
      const done = await send("DELETE", route, { query }).catch((error) => {
        if (!hasCode(error, "grant_not_found")) throw error;
      });
      toast(done ? ["Revoked ", what] : ["That grant of ", what, " had ended already"]);
      await reload();
    };
    return !isInherited && deed(label, revoke, { class: "danger", "aria-label": `${label} ${what}` });
  };
  const place = () => isInherited && [", in ", sessionLink(sessionId)];
  const granted = (/** @type {Grant} */ grant) => () => {
    const { id, rule, source, expiresAt, reason } = grant;
    const expiry = expiresAt ? ["expires at ", moment(expiresAt)] : "lasts as long as the session";
    return item(
      [bare(rule), reason && [" ", badge("ask", "withheld")]],
      ["From ", sourceName(source), place(), " · ", expiry, reason && [" · ", sentence(reason)]],
      revoker("Revoke", rule, path`session/${sessionId}/grants/${id}`),
    );
  };
  const denied = denials.map(({ rule, source }) => () => {
    const skill = source.name ?? "";
    return item(
      [bare(rule), " ", badge("deny", "denied")],
      ["From ", sourceName(source), place(), " · revoking the skill ends its grants and denials"],
      revoker("Revoke skill", skill, path`session/${sessionId}/grants`, { skill }),
    );
  });
  return [...grants.map(granted), ...withheld.map(granted), ...denied];
}

/**
 * @param {Held[]} lineage The session's own, then its ancestors'.
 * @param {() => Promise<unknown>} reload
 */
export function grantsPart(lineage, reload) {
  const rows = lineage.flatMap((held, at) => rowsOf(held, at > 0, reload));
  const none = h("p", { class: "muted" }, "Nothing is granted in this session.");
  return part("Grants", rows.length > 0 ? growingList(rows, (show) => show(), "grants") : none);
}

/**
 * @param {Grants} grants
 * @param {boolean} isChild
 */
export function ceilingPart({ ceilings = [] }, isChild) {
  const shown = ceilings.map(({ entries, source }) => {
    const owner = source?.name === undefined ? "The list that it was opened with" : `The list of skill ${source.name}`;
    if (entries.length === 0) return h("p", {}, owner, " is empty, so it has none of its parent's tools.");
    return [h("p", { class: "muted" }, owner, " limits it to:"), chips(entries)];
  });
  const none = h("p", { class: "muted" }, "It has no tool list, so it has all of its parent's tools.");
  return isChild && part("Ceiling", shown.length > 0 ? shown : none);
}
