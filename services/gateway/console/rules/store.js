// Reads and writes the tenant's rules.

/** @import { Decision, Permissions, Rules } from "../types.js" */
import { get, send } from "../api.js";

/** @typedef {{ stored: Rules, etag: string, configured: Rules }} InForce */

/** @typedef {{ list: Decision, rule: string, isRemoval: boolean }} Change */

export const LISTS = /** @type {const} */ (["deny", "ask", "allow"]);

/** How far back frequent asks, a replay and what shadow would have done look. */
export const DAYS = 7;

/**
 * @param {AbortSignal} signal
 * @returns {Promise<InForce>}
 */
export async function readRules(signal) {
  /** @type {[Response, Rules]} */
  const [response, configured] = await Promise.all([
    send("GET", "rules", { signal }),
    get("rules", { query: { configured: "true" }, signal }),
  ]);
  return { stored: await response.json(), etag: response.headers.get("etag") ?? "", configured };
}

/**
 * An exception applies to the rules before it, so the order stays.
 * @param {Permissions} stored
 * @param {Change[]} changes
 * @returns {Permissions}
 */
export function withChanges(stored, changes) {
  const edited = (/** @type {Decision} */ list) => {
    const own = changes.filter((change) => change.list === list);
    const kept = stored[list].filter((rule) => !own.some((change) => change.isRemoval && change.rule === rule));
    return [...kept, ...own.filter(({ isRemoval }) => !isRemoval).map(({ rule }) => rule)];
  };
  return { allow: edited("allow"), ask: edited("ask"), deny: edited("deny") };
}

/**
 * Fails if a rule is malformed, and stores nothing.
 * @param {Permissions} rules
 * @returns {Promise<string[]>} The warnings.
 */
export async function lint(rules) {
  const response = await send("PUT", "rules", { body: rules, query: { strict: "true", dryRun: "true" } });
  return (await response.json()).warnings ?? [];
}

/**
 * The stored policies stay. It fails with `revision_mismatch` if somebody else has stored rules since `etag` was read.
 * @param {Permissions} rules
 * @param {string} etag
 */
export const saveRules = (rules, etag) => send("PUT", "rules", { body: rules, headers: { "if-match": etag } });
