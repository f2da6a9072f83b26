// One session: its facts, its grants with a way to revoke each, and its tools.

/** @import { Grant, Grants, Session, Tools } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { get, hasCode, path, send } from "../api.js";
import { h } from "../ui/dom.js";
import { address, fromNow, moment, sourceName } from "../ui/format.js";
import { deed, empty, Slot, toast } from "../ui/states.js";
import { badge, chips, code, facts, growingList, part, sentence, sessionLink } from "../ui/widgets.js";

/**
 * @param {string} id
 * @param {Slot} slot
 * @param {AbortSignal} signal
 * @returns {Promise<Child>}
 */
async function grantsOf(id, slot, signal) {
  /** @type {Grants} */
  const { grants, withheld = [], denials = [] } = await get(path`session/${id}/grants`, { signal });

  /**
   * @param {string} label
   * @param {string} what
   * @param {string} route
   * @param {Record<string, string>} [query]
   */
  const revoker = (label, what, route, query) => {
    const revoke = async () => {
      await send("DELETE", route, { query }).catch((error) => {
        if (!hasCode(error, "grant_not_found")) throw error;
      });
      toast(["Revoked ", what]);
      await slot.load(() => grantsOf(id, slot, signal), { quietly: true });
    };
    return deed(label, revoke, { class: "danger", "aria-label": `${label} ${what}` });
  };
  /**
   * @param {Child} standing
   * @param {string} rule
   * @param {Child} about
   * @param {Child} control
   */
  const row = (standing, rule, about, control) => [
    h(
      "div",
      {},
      h("p", {}, h("code", { class: "bare" }, rule), " ", standing),
      h("p", { class: "muted small" }, about),
    ),
    control,
  ];
  const granted = (/** @type {Grant} */ grant) => () => {
    const { rule, source, expiresAt, reason } = grant;
    const expiry = expiresAt
      ? ["expires ", fromNow(expiresAt), ", at ", moment(expiresAt)]
      : "lasts as long as the session";
    const about = ["From ", sourceName(source), " · ", expiry, reason && [" · ", sentence(reason)]];
    return row(
      reason && badge("ask", "withheld"),
      rule,
      about,
      revoker("Revoke", rule, path`session/${id}/grants/${grant.id}`),
    );
  };
  const denied = denials.map(({ rule, source }) => () => {
    const skill = source.name ?? "";
    const about = ["From ", sourceName(source), " · revoking the skill ends its grants and denials"];
    return row(
      badge("deny", "denied"),
      rule,
      about,
      revoker("Revoke skill", skill, path`session/${id}/grants`, { skill }),
    );
  });

  const rows = [...grants.map(granted), ...withheld.map(granted), ...denied];
  if (rows.length === 0) return h("p", { class: "muted" }, "Nothing is granted in this session.");
  return growingList(rows, (show) => show(), "grants");
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function toolsOf(id, signal) {
  /** @type {Tools} */
  const { tools, unavailable = [], warnings = [] } = await get(path`session/${id}/tools`, { signal });
  const problems = [...unavailable.map(({ toolset, reason }) => `${toolset} is unavailable: ${reason}`), ...warnings];
  return [
    tools.length > 0 ? chips(tools.map(({ name }) => name)) : h("p", { class: "muted" }, "It sees no declared tool."),
    problems.map((problem) => h("p", { class: "notice ask" }, sentence(problem))),
  ];
}

/**
 * @param {string} id
 * @param {Session | undefined} listed
 * @param {AbortSignal} signal
 */
export async function sessionDetail(id, listed, signal) {
  /** @type {Session | undefined} */
  const session =
    listed ??
    (await get(path`session/${id}/status`, { signal }).catch((error) => {
      if (!hasCode(error, "session_not_found")) throw error;
    }));
  const log = h("a", { href: address("decisions", { sessionId: id }) }, "Its decisions");
  if (!session) return h("div", { class: "card" }, empty("This session has ended", [log, " may still be in the log."]));

  const [grants, tools] = [new Slot(), new Slot()];
  grants.load(() => grantsOf(id, grants, signal));
  tools.load(() => toolsOf(id, signal));
  const parent = session.parentSessionId;
  const link = (/** @type {string} */ view, /** @type {string} */ text) =>
    h("a", { href: address(view, { session: id }) }, text);
  return h(
    "article",
    { class: "card padded stack" },
    h("h2", {}, id),
    facts([
      ["Subject", session.subject],
      ["Mode", session.approvalMode],
      ["Agent", session.agent],
      ["Parent", parent && sessionLink(parent)],
      ["Fork of skill", session.forkSkill],
      ["Opened", moment(session.createdAt)],
      [session.external ? "Folder, external" : "Folder", code(session.workspaceCwd)],
    ]),
    part("Grants", grants.element, parent && h("p", { class: "muted small" }, "Its parent's grants apply here too.")),
    part("Tools", tools.element),
    h("p", { class: "row links" }, log, link("skills", "Its skills"), link("try", "Try a command here")),
  );
}
