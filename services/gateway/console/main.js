// Finds out who the viewer is, and shows the sign-in form or the console.

/** @import { Me } from "./types.js" */
import { gateway, get, hasCode } from "./api.js";
import { restoreTheme, showConsole } from "./frame.js";
import { forget, keepLogin, keepToken, login, token } from "./sign-in/credential.js";
import { doorstep, signIn } from "./sign-in/form.js";
import { returnFromProvider } from "./sign-in/provider.js";
import { failure, messageOf } from "./ui/states.js";
import { forgetTyped } from "./typed.js";
import { button } from "./ui/widgets.js";

let visit = new AbortController();

/** @param {Parameters<typeof signIn>[1]} after */
function signOut(after) {
  visit.abort();
  forget();
  forgetTyped();
  signIn(enter, after);
}

function onRejected() {
  signOut({ problem: login() ? "Your sign-in has expired. Sign in again." : "Your token is no longer accepted." });
}

async function enter() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  const leave = () => signOut({ hasLeft: true });
  try {
    /** @type {Me} */
    const me = await get("me");
    const problem = "That is an agent's token. The console needs a user's or an admin's.";
    if (me.role === "agent") return signOut({ problem, hasLeft: true });
    gateway.addEventListener("rejected", onRejected, { signal });
    showConsole(me, leave, signal);
  } catch (error) {
    if (!hasCode(error, "unauthorized")) {
      doorstep("Cannot open the console", failure(error, enter), token() && button("Sign out", leave));
    } else if (login()) onRejected();
    else signOut({ problem: token() && "The gateway does not accept that token." });
  }
}

/** The link that `skillgate console` prints leads here, with the token in the fragment. */
function takeTokenFromLink() {
  const linked = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!linked) return;
  keepToken(linked);
  history.replaceState(null, "", location.pathname);
}

/** Some providers' access tokens are for their own use, and then the ID token is the credential. */
async function takeLoginFromProvider() {
  const returned = await returnFromProvider();
  if (!returned) return;
  const { client, issued } = returned;
  keepToken(issued.access_token);
  const isRefused = await get("me").then(
    () => false,
    (error) => hasCode(error, "unauthorized"),
  );
  if (isRefused && issued.id_token) keepToken(issued.id_token);
  // This says why, if the gateway takes neither.
  if (isRefused) await get("me");
  keepLogin({ client, usesIdToken: isRefused }, issued);
}

takeTokenFromLink();
restoreTheme();
takeLoginFromProvider().then(enter, (error) => signOut({ problem: messageOf(error), hasLeft: true }));
