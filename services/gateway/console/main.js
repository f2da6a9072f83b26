// Finds out who the viewer is, and shows the sign-in form or the console.

/** @import { Me } from "./types.js" */
import { credential, forgetToken, get, hasCode, hasToken, keepToken } from "./api.js";
import { restoreTheme, showConsole } from "./frame.js";
import { doorstep, signIn } from "./sign-in.js";
import { failure } from "./ui/states.js";

let visit = new AbortController();

/** @param {string} [why] Shown above the sign-in form. */
function signOut(why) {
  visit.abort();
  forgetToken();
  signIn(enter, why);
}

async function enter() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  try {
    /** @type {Me} */
    const me = await get("me");
    if (me.role === "agent") return signOut("That is an agent's token. The console needs a user's or an admin's.");
    credential.addEventListener("rejected", () => signOut("Your token is no longer accepted."), { signal });
    showConsole(me, () => signOut(), signal);
  } catch (error) {
    if (hasCode(error, "unauthorized")) signOut(hasToken() ? "The gateway does not accept that token." : undefined);
    else doorstep("Cannot open the console", failure(error, enter));
  }
}

/** The link that `skillgate console` prints leads here, with the token in the fragment. */
function takeTokenFromLink() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", location.pathname);
}

takeTokenFromLink();
restoreTheme();
enter();
