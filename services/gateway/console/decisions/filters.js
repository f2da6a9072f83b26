// The form that narrows the log.

/** @import { Me } from "../types.js" */
import { h } from "../ui/dom.js";
import { field, select, textInput } from "../ui/widgets.js";

const TYPING_PAUSE_MS = 300;
const HOUR_MS = 3_600_000;

const KINDS = /** @type {const} */ ([
  ["", "All decisions"],
  ["allow", "Allowed"],
  ["ask", "Asked"],
  ["deny", "Denied"],
  ["shadow", "Shadow would differ"],
  ["grant,revoke", "Grants and revokes"],
  ["vote", "Votes"],
  ["mode,rules,skill", "Modes, rules, skills"],
  ["block", "Blocks"],
  ["all", "Everything"],
]);
const PERIODS = /** @type {const} */ ([
  ["", "Any time"],
  ["1", "Last hour"],
  ["24", "Last 24 hours"],
  ["168", "Last 7 days"],
  ["720", "Last 30 days"],
]);
const DOORS = /** @type {const} */ ([
  ["", "Any"],
  ["rest", "REST"],
  ["hooks", "Hooks"],
  ["acp", "ACP"],
  ["mcp", "MCP"],
  ["grpc", "gRPC"],
]);

/**
 * @param {Me} me
 * @param {URLSearchParams} params
 * @param {() => void} onChange Called once the typing has paused.
 */
export function filterForm(me, params, onChange) {
  const input = (/** @type {string} */ name, placeholder = "Any") => textInput(placeholder, params.get(name), "search");
  const controls = {
    text: input("text", "Command, path, rule, skill or id"),
    show: select(KINDS, params.get("show")),
    hours: select(PERIODS, params.get("hours")),
    door: select(DOORS, params.get("door")),
    tool: input("tool"),
    subject: input("subject"),
    sessionId: input("sessionId"),
    remote: input("remote"),
    agent: input("agent"),
  };
  const { text, show, hours, door, tool, subject, sessionId, remote, agent } = controls;
  const rare = [
    field("Door", door),
    field("Tool", tool),
    me.role === "admin" && field("Subject", subject),
    field("Session id", sessionId),
    field("Repository", remote),
    field("Agent", agent),
  ];
  const element = h(
    "search",
    { class: "part" },
    h("div", { class: "filters" }, field("Search", text), field("Show", show), field("Period", hours)),
    h(
      "details",
      { open: [door, tool, subject, sessionId, remote, agent].some(({ value }) => value) },
      h("summary", {}, "More filters"),
      h("div", { class: "filters" }, rare),
    ),
  );
  let pause = 0;
  element.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(onChange, TYPING_PAUSE_MS);
  });
  const choices = () => Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value.trim()]));
  return { element, choices };
}

/**
 * The form's choices, in the API's terms.
 * @param {Record<string, string>} choices
 * @returns {Record<string, string>}
 */
export function queryOf({ show, hours, ...same }) {
  const since = hours && new Date(Date.now() - Number(hours) * HOUR_MS).toISOString();
  if (show === "shadow") return { ...same, since, shadow: "true" };
  return { ...same, since, [["allow", "ask", "deny"].includes(show) ? "decision" : "kind"]: show };
}
