// What a person has typed and not sent. It may hold a secret, so it stays in the tab and goes at sign-out.

const KEY = "skillgate.typed";

const all = () => JSON.parse(sessionStorage.getItem(KEY) ?? "{}");

/** @param {string} view */
export const typedIn = (view) => all()[view];

/**
 * @param {string} view
 * @param {unknown} typed
 */
export function keepTyped(view, typed) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ ...all(), [view]: typed }));
  } catch {
    // The browser has no room for a very long text.
  }
}

export const forgetTyped = () => sessionStorage.removeItem(KEY);
