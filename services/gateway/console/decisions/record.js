// One record of the log: a line, which opens into all that is known of it.

/** @import { Entry, ListedRule } from "../types.js" */
import { explanation } from "../call/explanation.js";
import { markedCommand } from "../call/marks.js";
import { h } from "../ui/dom.js";
import { counted, moment, sourceName } from "../ui/format.js";
import { badge, chips, code, disclosure, facts, part, sentence, sessionLink, tag } from "../ui/widgets.js";
import { approval } from "./refusal.js";

/**
 * @param {string} title
 * @param {ListedRule[] | undefined} rules
 */
function changes(title, rules) {
  return (
    rules &&
    part(
      title,
      rules.map(({ list, rule, withheld }) =>
        h(
          "p",
          {},
          withheld ? badge("ask", "withheld") : badge(list),
          " ",
          code(rule),
          withheld && [" ", sentence(withheld)],
        ),
      ),
    )
  );
}

/** @param {NonNullable<Entry["shadow"]>} shadow */
const shadowOf = ({ decision, policy }) => [
  `With ${policy ? `policy ${policy}` : "what is in shadow"} enforced, the answer would have been `,
  badge(decision),
];

/** @param {Entry} entry */
function details(entry) {
  const { call, actions = [], suggestions = [], skills = [], revision = {} } = entry;
  const id = (/** @type {string | undefined} */ text) => text && h("code", { class: "bare" }, text);
  return h(
    "div",
    { class: "stack" },
    call && markedCommand(call, actions),
    explanation({ ...entry, actions }),
    approval(entry),
    entry.shadow && h("p", { class: "notice" }, shadowOf(entry.shadow)),
    suggestions.length > 0 && part("Rules that would allow it", chips(suggestions)),
    changes("Added", entry.added),
    changes("Removed", entry.removed),
    entry.omitted ? h("p", { class: "muted" }, `And ${counted(entry.omitted, "more rule")}.`) : null,
    facts([
      ["Subject", entry.subject],
      ["Approver", entry.approver],
      ["Session", entry.sessionId && sessionLink(entry.sessionId)],
      ["Project", entry.workspace],
      ["Repository", entry.remote],
      ["Agent", entry.agent],
      ["Session's owner", entry.owner],
      ["Tool", entry.tool],
      ["Door", entry.door],
      ["Mode", entry.approvalMode],
      ["Source", entry.source && sourceName(entry.source)],
      ["Tenant's revision", id(revision.tenant)],
      ["Configuration's revision", id(revision.config)],
      ["Decision", id(entry.decisionId)],
      ["Answers the ask", id(entry.askedDecisionId)],
    ]),
    skills.length > 0 &&
      part(
        "Skills",
        skills.map(({ name, digest }) => h("p", {}, name, " ", id(digest))),
      ),
  );
}

/** @param {Entry} entry */
export function record(entry) {
  const { decision, kind, tool, call, reason, subject, decidedAt } = entry;
  const gist = decision
    ? [h("span", { class: "muted" }, tool), " ", h("code", { class: "bare" }, call)]
    : sentence(reason);
  const steps = [entry.leftToAgent && "left to the agent", entry.choice].filter(Boolean).join(", then ");
  const answerer = entry.approver && `answered by ${entry.approver}`;
  const outcome = [steps, answerer, entry.shadow && `${entry.shadow.decision} in shadow`].filter(Boolean).join(" · ");
  const summary = [
    decision ? badge(decision) : tag(kind),
    h("span", { class: "gist" }, gist),
    h("span", { class: "muted small origin" }, outcome && `${outcome} · `, subject, " · ", moment(decidedAt)),
  ];
  return disclosure(summary, () => details(entry), "record");
}
