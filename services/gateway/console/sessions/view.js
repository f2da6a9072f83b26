// The live sessions, each child under its parent, and the one that is chosen.

/** @import { Session, Visit } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { list } from "../api.js";
import { follow } from "../poll.js";
import { fill, h } from "../ui/dom.js";
import { counted, endOf, remember, shortId } from "../ui/format.js";
import { empty, failure, loading } from "../ui/states.js";
import { button, code, field, tag, textInput } from "../ui/widgets.js";
import { sessionDetail } from "./detail.js";

const PAGE = 200;
const PATH_CHARACTERS = 60;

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
   * @returns {Child}
   */
  const branch = (level) =>
    level.length > 0 &&
    h(
      "ul",
      {},
      level.map((each) => h("li", {}, show(each), branch(children.get(each.sessionId) ?? []))),
    );
  return branch(roots);
}

/** @param {Session} session */
function label({ sessionId, approvalMode, subject, workspaceCwd, parentSessionId, forkSkill }) {
  const folder = [subject, " · ", endOf(workspaceCwd, PATH_CHARACTERS)];
  return [
    h("span", { class: "row spread" }, h("strong", {}, shortId(sessionId)), tag(approvalMode)),
    h("span", { class: "muted small" }, forkSkill ? ["fork of skill ", forkSkill] : parentSessionId ? "child" : folder),
  ];
}

/**
 * @param {Session} session
 * @param {string} text
 */
const mentions = ({ sessionId, subject, workspaceCwd, remote, forkSkill }, text) =>
  [sessionId, subject, workspaceCwd, remote, forkSkill].join("\n").toLowerCase().includes(text.trim().toLowerCase());

/** @param {Visit} visit */
export function sessionsView({ params, signal }) {
  const search = textInput("Id, subject or folder", params.get("search"), "search");
  const [listing, foot] = [h("div", { class: "card entries" }), h("div", { class: "row spread" })];
  const [detail, blank] = [h("div", { tabindex: -1 }), h("div", { class: "card" }, loading())];
  const left = h("div", { class: "stack" }, field("Search", search), listing, foot);
  const panes = h("div", { class: "panes", hidden: true }, left, detail);
  /** @type {Session[]} */
  let sessions = [];
  let [chosen, wanted, leaving] = [params.get("session") ?? "", PAGE, new AbortController()];

  /** @param {string} id */
  function choose(id) {
    leaving.abort();
    leaving = new AbortController();
    chosen = id;
    fill(detail, sessionDetail(id, AbortSignal.any([signal, leaving.signal])));
  }

  /** @param {Session} session */
  function entry(session) {
    const id = session.sessionId;
    const pick = () => {
      choose(id);
      remember("sessions", { session: id, search: search.value });
      drawList();
      detail.focus();
    };
    return button(label(session), pick, { class: "entry", value: id, "aria-current": String(id === chosen) });
  }

  function drawList() {
    const focused = listing.querySelector(":focus")?.getAttribute("value");
    const { scrollTop } = listing;
    const found = sessions.filter((session) => mentions(session, search.value));
    fill(listing, tree(found, entry) || h("p", { class: "muted padded" }, "No live session matches."));
    listing.scrollTop = scrollTop;
    Array.from(listing.querySelectorAll("button"))
      .find(({ value }) => value === focused)
      ?.focus({ preventScroll: true });
  }

  /** @param {{ entries: Session[], hasOlder: boolean }} page */
  function show({ entries, hasOlder }) {
    sessions = entries;
    if (!detail.hasChildNodes()) {
      const named = entries.find(({ sessionId }) => shortId(sessionId) === chosen)?.sessionId ?? chosen;
      const first = named || (entries.find(({ parentSessionId }) => !parentSessionId) ?? entries[0])?.sessionId;
      if (first) choose(first);
    }
    [panes.hidden, blank.hidden] = [!chosen, Boolean(chosen)];
    const advice = ["One opens when an agent starts through a hook or an editor, or on ", code("POST /session"), "."];
    fill(blank, empty("No live sessions", advice));
    drawList();
    const older = () => {
      wanted += PAGE;
      reload();
    };
    const total = h("p", { class: "muted" }, hasOlder && "The newest ", counted(entries.length, "live session"));
    fill(foot, total, hasOlder && button("Load older sessions", older));
  }

  /** @param {unknown} error */
  function fail(error) {
    [panes.hidden, blank.hidden] = [true, false];
    fill(blank, failure(error));
  }

  async function read() {
    /** @type {{ entries: Session[], cursor: string }} */
    const { entries, cursor } = await list("sessions", { wanted, signal });
    return { entries, hasOlder: cursor !== "" };
  }

  search.addEventListener("input", () => {
    remember("sessions", { session: chosen, search: search.value });
    drawList();
  });
  const reload = follow(read, { show, fail, signal });
  return [blank, panes];
}
