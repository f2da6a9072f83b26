// Keeps the list of open requests current, whichever view is shown.

/** @import { Approval } from "./types.js" */
import { list } from "./api.js";

const PAUSE_MS = 1000;
const PAUSE_WHEN_HIDDEN_MS = 5000;

/** Fires `change` after each look. */
export class Inbox extends EventTarget {
  /**
   * Oldest first; undefined until the first answer.
   * @type {Approval[] | undefined}
   */
  requests;
  /**
   * Why the last look failed.
   * @type {unknown}
   */
  error;
  /**
   * A look that began before a vote may still list its request.
   * @type {Set<string>}
   */
  #answered = new Set();

  /** @param {AbortSignal} signal */
  async follow(signal) {
    let wake = () => {};
    document.addEventListener("visibilitychange", () => wake(), { signal });
    while (!signal.aborted) {
      const started = performance.now();
      await this.#look(signal);
      // A list that is slow to read is read at most half of the time.
      const rest = this.error ? 0 : performance.now() - started;
      const pause = Math.max(document.hidden ? PAUSE_WHEN_HIDDEN_MS : PAUSE_MS, rest);
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, pause);
      });
    }
  }

  /** @param {string} id */
  remove(id) {
    this.#answered.add(id);
    this.requests = this.requests?.filter((request) => request.requestId !== id);
    this.dispatchEvent(new Event("change"));
  }

  /** @param {AbortSignal} signal */
  async #look(signal) {
    this.#answered.clear();
    try {
      /** @type {{ entries: Approval[] }} */
      const { entries } = await list("approvals", { signal });
      this.requests = entries.filter((request) => !this.#answered.has(request.requestId)).reverse();
      this.error = undefined;
    } catch (error) {
      this.error = error;
    }
    if (!signal.aborted) this.dispatchEvent(new Event("change"));
  }
}
