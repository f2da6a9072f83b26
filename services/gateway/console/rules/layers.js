// The rules and policies that are in force, by where they were written.

/** @import { Decision, Permissions, Policy } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { InForce } from "./store.js" */
import { h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { badge, bare, facts, growingList, item, part, section, tag } from "../ui/widgets.js";
import { LISTS } from "./store.js";

/** @typedef {(list: Decision, rule: string) => Child} Control */

/**
 * @param {InForce} inForce
 * @returns {{ name: string, permissions: Permissions, policies: Policy[], isShadowed: boolean, isStored?: boolean }[]}
 */
export function layersOf({ stored, configured: { layers = [], tenantInShadow = false } }) {
  const configured = layers.map(({ source, everyTenant, permissions, policies }) => ({
    name: `${source?.file ?? "The configuration"}, for ${everyTenant ? "every" : "this"} tenant`,
    permissions,
    policies,
    isShadowed: tenantInShadow && !everyTenant,
  }));
  const policies = stored.policies ?? [];
  return [
    { name: "Stored rules", permissions: stored, policies, isShadowed: tenantInShadow, isStored: true },
    ...configured,
  ];
}

/**
 * @param {Partial<Permissions>} permissions
 * @param {string} text
 * @param {Control} [control]
 */
function ruleList(permissions, text, control) {
  const all = LISTS.flatMap((list) => (permissions[list] ?? []).map((rule) => ({ list, rule })));
  const found = all.filter(({ rule }) => rule.toLowerCase().includes(text));
  const none = all.length > 0 ? `No match among ${counted(all.length, "rule")}.` : "No rules.";
  if (found.length === 0) return h("p", { class: "muted" }, none);
  return growingList(
    found,
    ({ list, rule }) => item([badge(list), bare(rule)], null, control?.(list, rule)),
    "grants rules",
  );
}

/** @param {Policy} policy */
export function scopeOf({ when = {}, approvers }) {
  const any = (/** @type {string | string[] | undefined} */ names) => names && [names].flat().join(" or ");
  return facts([
    ["Holds in", Object.keys(when).length === 0 && "Every session"],
    ["Repository", any(when.remote)],
    ["Group", any(when.groups)],
    ["Role", any(when.role)],
    ["Agent", any(when.agent)],
    ["Its asks go to", any(approvers)],
  ]);
}

/**
 * @param {InForce} inForce
 * @param {string} search
 * @param {Control} control For a stored rule.
 */
export function layerSections(inForce, search, control) {
  const text = search.trim().toLowerCase();
  const shadow = () => [" ", tag("in shadow: no effect")];
  return layersOf(inForce).map(({ name, permissions, policies, isShadowed, isStored }) => {
    const policyPart = (/** @type {Policy} */ policy) =>
      part(
        [`Policy ${policy.name}`, (policy.shadow || isShadowed) && shadow()],
        scopeOf(policy),
        ruleList(policy.permissions ?? {}, text),
      );
    return section(
      [name, isShadowed && shadow()],
      ruleList(permissions, text, isStored ? control : undefined),
      policies.length > 0 && growingList(policies, policyPart, "stack policies"),
    );
  });
}
