// The live sessions, each child under its parent, and the one that is chosen.

/** @import { Session, Visit } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { list } from "../api.js";
import { h } from "../ui/dom.js";
import { counted, remember, shortId } from "../ui/format.js";
import { empty, Slot } from "../ui/states.js";
import { button, code, tag } from "../ui/widgets.js";
import { sessionDetail } from "./detail.js";

const PAGE = 200;

/**
 * A child whose parent is not among them stands by itself.
 * @param {Session[]} sessions
 * @param {(session: Session) => Child} show
 */
function tree(sessions, show) {
  /** @type {Map<string | undefined, Session[]>} */
  const children = new Map(sessions.map(({ sessionId }) => [sessionId, []]));
  /** @type {Session[]} */
  const roots = [];
  sessions.forEach((session) => (children.get(session.parentSessionId) ?? roots).push(session));
  /**
   * @param {Session[]} level
   * @param {string} [style]
   * @returns {Child}
   */
  const branch = (level, style) =>
    level.length > 0 &&
    h(
      "ul",
      { class: style },
      level.map((each) => h("li", {}, show(each), branch(children.get(each.sessionId) ?? []))),
    );
  return branch(roots, "card entries");
}

/** @param {Session} session */
function label({ sessionId, approvalMode, subject, workspaceCwd, parentSessionId, forkSkill }) {
  const origin = forkSkill ? ["fork of skill ", forkSkill] : parentSessionId ? "child" : [subject, " · ", workspaceCwd];
  return [
    h("span", { class: "row spread" }, h("strong", {}, shortId(sessionId)), tag(approvalMode)),
    h("span", { class: "muted small gist" }, origin),
  ];
}

/** @param {Visit} visit */
export function sessionsView({ params, signal }) {
  const [page, detail] = [new Slot(), new Slot()];
  let chosen = params.get("session");
  let wanted = PAGE;

  async function render() {
    /** @type {{ entries: Session[], cursor: string }} */
    const { entries, cursor } = await list("sessions", { wanted, signal });
    const refresh = button("Refresh", () => page.load(render, { quietly: true }));
    if (entries.length === 0 && !chosen) {
      const advice = ["One opens when an agent starts through a hook or an editor, or on ", code("POST /session"), "."];
      return h("div", { class: "card" }, empty("No live sessions", advice, refresh));
    }
    /** @type {Map<string, HTMLElement>} */
    const buttons = new Map();
    const choose = (/** @type {string} */ id) => {
      chosen = id;
      buttons.forEach((button, own) => button.setAttribute("aria-current", String(own === id)));
      detail.load(() =>
        sessionDetail(
          id,
          entries.find(({ sessionId }) => sessionId === id),
          signal,
        ),
      );
    };
    const listing = tree(entries, (session) => {
      const pick = () => {
        choose(session.sessionId);
        remember("sessions", { session: session.sessionId });
        detail.element.focus();
      };
      buttons.set(session.sessionId, button(label(session), pick, { class: "entry" }));
      return buttons.get(session.sessionId);
    });
    const older = () => {
      wanted += PAGE;
      page.load(render, { quietly: true });
    };
    choose(chosen ?? (entries.find(({ parentSessionId }) => !parentSessionId) ?? entries[0]).sessionId);
    const total = h("p", { class: "muted" }, cursor && "The newest ", counted(entries.length, "session"));
    const left = h(
      "div",
      { class: "stack" },
      listing,
      cursor && button("Load older sessions", older),
      h("div", { class: "row spread" }, total, refresh),
    );
    return h("div", { class: "panes" }, left, detail.element);
  }

  page.load(render);
  return page.element;
}
