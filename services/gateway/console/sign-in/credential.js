// The only place that holds the token. It lasts as long as the tab, and no other tab can read it.

/** @import { Client, Issued } from "./provider.js" */
import { refresh, Refusal, revoke } from "./provider.js";

/** @typedef {{ client: Client, usesIdToken: boolean, refreshToken?: string }} Login */

const TOKEN_KEY = "skillgate.token";
const LOGIN_KEY = "skillgate.login";

/** @type {Promise<void> | undefined} */
let renewal;

export const token = () => sessionStorage.getItem(TOKEN_KEY);

/** @returns {Login | null} Null unless the token is an identity provider's. */
export const login = () => JSON.parse(sessionStorage.getItem(LOGIN_KEY) ?? "null");

/** @param {string} text */
export function keepToken(text) {
  sessionStorage.removeItem(LOGIN_KEY);
  sessionStorage.setItem(TOKEN_KEY, text);
}

/**
 * @param {Login} kept
 * @param {Issued} issued
 */
export function keepLogin(kept, issued) {
  keepToken((kept.usesIdToken && issued.id_token) || issued.access_token);
  const refreshToken = issued.refresh_token ?? kept.refreshToken;
  sessionStorage.setItem(LOGIN_KEY, JSON.stringify({ ...kept, refreshToken }));
}

export function forget() {
  const kept = login();
  [TOKEN_KEY, LOGIN_KEY].forEach((key) => sessionStorage.removeItem(key));
  // The tab no longer has it, whether or not the provider can be told.
  if (kept?.refreshToken) revoke(kept.client, kept.refreshToken).catch(() => {});
}

async function renewLogin() {
  const kept = login();
  if (!kept?.refreshToken) return;
  const issued = await refresh(kept.client, kept.refreshToken).catch((error) => {
    if (!(error instanceof Refusal)) throw error;
  });
  // The viewer may have signed out meanwhile.
  if (issued && login()?.refreshToken === kept.refreshToken) keepLogin(kept, issued);
}

/**
 * Requests share one renewal, since a provider may end a login whose refresh token is used twice.
 * @param {string | null} refused
 * @returns {Promise<boolean>} Whether there is another token by now.
 */
export async function renew(refused) {
  if (token() === refused) await (renewal ??= renewLogin().finally(() => (renewal = undefined)));
  return token() !== refused && token() !== null;
}
