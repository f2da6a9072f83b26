// One session, kept current: its facts, its grants, its ceiling and its tools.

/** @import { Grants, Session, Tools } from "../types.js" */
/** @import { Held } from "./grants.js" */
import { get, hasCode, path } from "../api.js";
import { follow } from "../poll.js";
import { h } from "../ui/dom.js";
import { address, moment } from "../ui/format.js";
import { empty, failure, loading, Slot } from "../ui/states.js";
import { chips, code, facts, part, sentence, sessionLink } from "../ui/widgets.js";
import { ceilingPart, grantsPart } from "./grants.js";

/**
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<{ session: Session, lineage: Held[] }>}
 */
async function read(id, signal) {
  /** @type {[Session, Grants]} */
  const [status, grants] = await Promise.all([
    get(path`session/${id}/status`, { signal }),
    get(path`session/${id}/grants`, { signal }),
  ]);
  // The rest of a status changes with each event, and is not shown.
  const { sessionId, subject, approvalMode, agent, remote, parentSessionId, forkSkill } = status;
  const { createdAt, external, workspaceCwd } = status;
  const above = parentSessionId ? (await read(parentSessionId, signal)).lineage : [];
  return {
    session: {
      sessionId,
      subject,
      approvalMode,
      agent,
      remote,
      parentSessionId,
      forkSkill,
      createdAt,
      external,
      workspaceCwd,
    },
    lineage: [{ ...grants, sessionId }, ...above],
  };
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function toolsOf(id, signal) {
  /** @type {Tools} */
  const { tools, unavailable = [], warnings = [] } = await get(path`session/${id}/tools`, { signal });
  const problems = [...unavailable.map(({ toolset, reason }) => `${toolset} is unavailable: ${reason}`), ...warnings];
  const none =
    "No tool is declared that it may see. An agent need not declare its tools, and each call is still checked.";
  return [
    tools.length > 0 ? chips(tools.map(({ name }) => name)) : h("p", { class: "muted" }, none),
    problems.map((problem) => h("p", { class: "notice ask" }, sentence(problem))),
  ];
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function sessionDetail(id, signal) {
  const [page, tools] = [new Slot(), new Slot()];
  const link = (/** @type {string} */ view, /** @type {string} */ text) =>
    h("a", { href: address(view, { [view === "decisions" ? "sessionId" : "session"]: id }) }, text);

  /** @param {Awaited<ReturnType<typeof read>>} found */
  function show({ session, lineage }) {
    const parent = session.parentSessionId;
    // Only when something else has changed, since listing the tools starts the session's toolsets.
    tools.load(() => toolsOf(id, signal), { quietly: tools.element.hasChildNodes() });
    page.show(
      h(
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
          ["Repository", session.remote && code(session.remote)],
          [session.external ? "Folder, external" : "Folder", code(session.workspaceCwd)],
        ]),
        grantsPart(lineage, reload),
        ceilingPart(lineage[0], Boolean(parent)),
        part("Tools", tools.element),
        h(
          "p",
          { class: "row links" },
          link("decisions", "Its decisions"),
          link("skills", "Its skills"),
          link("try", "Try a command here"),
        ),
      ),
    );
  }

  /** @param {unknown} error */
  function fail(error) {
    const advice = [link("decisions", "Its decisions"), " may still be in the log."];
    const ended = empty("This session has ended, or is not yours to see", advice);
    page.show(h("div", { class: "card" }, hasCode(error, "session_not_found") ? ended : failure(error)));
  }

  page.show(loading());
  const reload = follow(() => read(id, signal), { show, fail, signal });
  return page.element;
}
