// Keeps what a view shows current.

const PAUSE_WHEN_HIDDEN_MS = 5000;
const PAUSE_MS = 2000;

/**
 * Looks again and again. A slow look runs at most half of the time.
 * @param {() => Promise<boolean>} look Gives whether it worked.
 * @param {number} pause
 * @param {AbortSignal} signal
 */
export async function poll(look, pause, signal) {
  let wake = () => {};
  document.addEventListener("visibilitychange", () => wake(), { signal });
  while (!signal.aborted) {
    const started = performance.now();
    const rest = (await look()) ? performance.now() - started : 0;
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(wake, Math.max(document.hidden ? PAUSE_WHEN_HIDDEN_MS : pause, rest));
    });
  }
}

/**
 * Shows what `read` gives whenever that changes. A hidden tab reads nothing, since a read may keep a session alive.
 * @template T
 * @param {() => Promise<T>} read
 * @param {{ show: (data: T) => void, fail: (error: unknown) => void, signal: AbortSignal }} viewer
 * @returns {() => Promise<boolean>} Reads at once.
 */
export function follow(read, { show, fail, signal }) {
  let [turn, shown] = [0, ""];
  const look = async () => {
    const own = ++turn;
    const outcome = await read().then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    const seen = "data" in outcome ? JSON.stringify(outcome) : String(outcome.error);
    if (own === turn && seen !== shown && !signal.aborted) {
      shown = seen;
      if ("data" in outcome) show(outcome.data);
      else fail(outcome.error);
    }
    return "data" in outcome;
  };
  poll(async () => (!document.hidden || turn === 0) && look(), PAUSE_MS, signal);
  return look;
}
