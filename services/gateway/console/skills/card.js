// One skill: what it would grant, withhold and deny.

/** @import { Skill } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { h } from "../ui/dom.js";
import { badge, chips, code, facts, sentence, tag } from "../ui/widgets.js";

/** @param {string[]} rules */
const listed = (rules) => rules.length > 0 && chips(rules);

/** @param {Skill} skill */
function ceilingOf({ allowedTools, hasToolList }) {
  const none = hasToolList ? "An empty list: none of its parent's tools" : "No list: all of its parent's tools";
  return listed(allowedTools) || none;
}

/**
 * @param {Skill} skill
 * @param {{ control: Child, isBlocked: boolean, shadowedBecause?: string }} standing
 */
export function skillCard(skill, { control, isBlocked, shadowedBecause }) {
  const { allowedTools, withheldTools = [], trusted } = skill;
  const isFork = skill.context === "fork";
  const granted = allowedTools.filter((entry) => withheldTools.every(({ rule }) => rule !== entry));
  const withheld = withheldTools.map(({ rule, reason }) =>
    h("p", {}, code(rule), " ", h("span", { class: "muted" }, sentence(reason))),
  );
  const title = [
    h("h2", {}, skill.name),
    tag(skill.level),
    isFork && tag("fork"),
    !trusted && badge("ask", "untrusted"),
    shadowedBecause && badge("ask", "shadowed"),
    isBlocked && badge("deny", "blocked"),
  ];
  const grants = trusted && !isBlocked && !shadowedBecause ? "Grants" : "Asks for";
  return h(
    "article",
    { class: "card padded stack skill" },
    h("div", { class: "row spread" }, h("div", { class: "row" }, title), control),
    skill.description && h("p", {}, skill.description),
    facts([
      isFork ? ["Ceiling", ceilingOf(skill)] : [grants, listed(granted) || "Nothing"],
      ["Withheld", withheld.length > 0 && withheld],
      ["Denies", listed(skill.disallowedTools)],
      ["Toolsets", listed(skill.toolsets)],
      ["File", h("code", { class: "bare muted" }, skill.path)],
      ["Digest", skill.digest && h("code", { class: "bare muted" }, skill.digest)],
    ]),
    [shadowedBecause, ...skill.warnings].map((note) => note && h("p", { class: "notice ask" }, sentence(note))),
  );
}
