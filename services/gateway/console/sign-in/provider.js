// Talks to the identity provider: OAuth's authorization code flow with PKCE, refresh and revocation.

/** @import { ProtectedResource } from "../types.js" */

/**
 * @typedef {object} Client
 * @property {string} clientId
 * @property {string} tokenEndpoint
 * @property {string} [revocationEndpoint]
 */

/** @typedef {{ access_token: string, id_token?: string, refresh_token?: string }} Issued */

/**
 * What a tab remembers while its viewer is at the provider.
 * @typedef {{ client: Client, issuer: string, state: string, verifier: string, view: string }} Attempt
 */

const ATTEMPT_KEY = "skillgate.attempt";
const PATIENCE_MS = 15_000;
const USEFUL_SCOPES = ["profile", "email", "groups"];

/** The provider said no, so trying again is of no use. */
export class Refusal extends Error {}

const ownAddress = () => location.origin + location.pathname;

/** @param {Uint8Array} bytes */
const base64Url = (bytes) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

const random = () => base64Url(crypto.getRandomValues(new Uint8Array(32)));

/** @param {string} text */
function secureUrl(text) {
  const url = new URL(text);
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
  if (url.protocol === "https:" || (url.protocol === "http:" && isLoopback)) return url;
  throw new Error("The identity provider's address is not https://, so tokens would travel in clear.");
}

/**
 * @param {string} address
 * @param {Record<string, string>} [form]
 */
async function call(address, form) {
  const url = secureUrl(address);
  const response = await fetch(url, {
    ...(form && { method: "POST", body: new URLSearchParams(form) }),
    credentials: "omit",
    redirect: "error",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error(`The identity provider at ${url.origin} does not answer, or does not allow this page's origin.`);
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const isFinal = response.status === 400 || response.status === 401;
  const cause = answer.error_description ?? answer.error ?? `HTTP ${response.status}`;
  throw new (isFinal ? Refusal : Error)(`The identity provider refused: ${cause}`);
}

/**
 * Leaves the page for the provider's.
 * @param {ProtectedResource} resource
 * @param {boolean} asksAgain Whether the provider must ask who it is, though it may remember.
 */
export async function leaveForProvider({ authorization_servers: [issuer], skillgate_login: settings }, asksAgain) {
  if (!isSecureContext) throw new Error("Signing in needs the console to be served over https://.");
  const found = await call(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  const useful = USEFUL_SCOPES.filter((scope) => found.scopes_supported?.includes(scope));
  const scopes = settings.scopes.length > 0 ? settings.scopes : ["openid", "offline_access", ...useful];
  const client = {
    clientId: settings.console_client_id ?? settings.client_id,
    tokenEndpoint: found.token_endpoint,
    revocationEndpoint: found.revocation_endpoint,
  };
  /** @type {Attempt} */
  const attempt = { client, issuer: found.issuer, state: random(), verifier: random(), view: location.hash };
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const url = secureUrl(found.authorization_endpoint);
  const parameters = {
    ...(asksAgain && { prompt: "login" }),
    ...settings.parameters,
    client_id: client.clientId,
    redirect_uri: ownAddress(),
    response_type: "code",
    // A fragment reaches no server's log.
    response_mode: "fragment",
    scope: scopes.join(" "),
    state: attempt.state,
    code_challenge: base64Url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
  };
  Object.entries(parameters).forEach(([name, value]) => url.searchParams.set(name, value));
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify(attempt));
  location.assign(url);
}

/**
 * Redeems the provider's answer, if the address holds one.
 * @returns {Promise<{ client: Client, issued: Issued } | undefined>}
 */
export async function returnFromProvider() {
  const places = [location.hash.replace(/^#(\/.*)?/s, ""), location.search];
  const answer = places.map((place) => new URLSearchParams(place)).find((params) => params.has("state"));
  if (!answer) return;
  /** @type {Attempt | null} */
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? "null");
  sessionStorage.removeItem(ATTEMPT_KEY);
  history.replaceState(null, "", location.pathname + (attempt?.view ?? ""));
  if (attempt?.state !== answer.get("state") || (answer.get("iss") ?? attempt.issuer) !== attempt.issuer) {
    throw new Error("That sign-in was not started in this tab. Sign in again.");
  }
  const code = answer.get("code");
  if (!code)
    throw new Error(`The identity provider refused: ${answer.get("error_description") ?? answer.get("error")}`);
  const { client, verifier } = attempt;
  const issued = await call(client.tokenEndpoint, {
    grant_type: "authorization_code",
    client_id: client.clientId,
    redirect_uri: ownAddress(),
    code,
    code_verifier: verifier,
  });
  return { client, issued };
}

/**
 * @param {Client} client
 * @param {string} token
 * @returns {Promise<Issued>}
 */
export const refresh = ({ tokenEndpoint, clientId }, token) =>
  call(tokenEndpoint, { grant_type: "refresh_token", client_id: clientId, refresh_token: token });

/**
 * @param {Client} client
 * @param {string} token
 */
export async function revoke({ revocationEndpoint, clientId }, token) {
  if (revocationEndpoint) await call(revocationEndpoint, { client_id: clientId, token });
}
