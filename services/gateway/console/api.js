// The only place that talks to the gateway.

import { renew, token } from "./sign-in/credential.js";

const PATIENCE_MS = 30_000;

/** Fires `rejected` when the gateway no longer accepts the token. */
export const gateway = new EventTarget();

export class ApiError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/**
 * A path whose values are encoded. It is relative, so the console also works below a proxy's prefix.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * @typedef {object} Options
 * @property {unknown} [body]
 * @property {Record<string, string>} [query] Empty values are left out.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {boolean} [keepalive] The request outlives the page.
 * @property {boolean} [patient] The answer may take any time.
 */

/**
 * @param {string} method
 * @param {string} route
 * @param {string | null} bearer
 * @param {Options} options
 */
function request(method, route, bearer, { body, query = {}, headers, signal, keepalive, patient }) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return fetch(search ? `${route}?${search}` : route, {
    method,
    headers: { "content-type": "application/json", ...headers, ...(bearer && { authorization: `Bearer ${bearer}` }) },
    body: JSON.stringify(body),
    cache: "no-store",
    redirect: "error",
    keepalive,
    signal: AbortSignal.any([signal ?? [], patient ? [] : AbortSignal.timeout(PATIENCE_MS)].flat()),
  }).catch(() => {
    throw new ApiError("unreachable", "The gateway does not answer.");
  });
}

/**
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 */
export async function send(method, route, options = {}) {
  const bearer = token();
  let response = await request(method, route, bearer, options);
  // A request that got 401 has changed nothing, so it can be sent again.
  if (response.status === 401 && (await renew(bearer))) response = await request(method, route, token(), options);
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  if (response.status === 401) gateway.dispatchEvent(new Event("rejected"));
  if (refusal.code === "origin_not_allowed") {
    refusal.error = `A proxy changes the Host header. Pass it on, or start with \`--allow-origin ${location.origin}\`.`;
  }
  throw new ApiError(refusal.code ?? "unknown", refusal.error ?? `The answer was HTTP ${response.status}.`);
}

/**
 * An id in a call's input may be too large for a number, and must not be shown rounded.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} [context] Older browsers give none.
 */
function keepDigits(_key, value, context) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value);
  return isRounded && context?.source ? JSON.rawJSON(context.source) : value;
}

/** @param {string} text */
export const parse = (text) => JSON.parse(text, keepDigits);

/**
 * @template T
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const get = async (route, options) => parse(await (await send("GET", route, options)).text());

/**
 * @template T
 * @param {string} route
 * @param {unknown} body
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const post = async (route, body, options) => (await send("POST", route, { ...options, body })).json();

/**
 * Follows a listing's cursor until it has `wanted` entries, or has read `pages` pages.
 * @template T
 * @param {"approvals" | "sessions" | "decisions"} route
 * @param {Options & { wanted?: number, pages?: number, cursor?: string }} options
 * @returns {Promise<{ entries: T[], cursor: string }>} The cursor is empty at the end.
 */
export async function list(route, { wanted = Infinity, pages = Infinity, cursor = "", query, signal }) {
  /** @type {T[]} */
  const entries = [];
  const limit = String(Math.min(wanted, 1000));
  do {
    /** @type {Record<typeof route, T[]> & { nextCursor?: string }} */
    const page = await get(route, { query: { ...query, limit, cursor }, signal });
    entries.push(...page[route]);
    cursor = page.nextCursor ?? "";
  } while (cursor && entries.length < wanted && --pages > 0);
  return { entries, cursor };
}
