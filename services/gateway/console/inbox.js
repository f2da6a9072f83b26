// Keeps the list of open requests current, whichever view is shown.

/** @import { Approval } from "./types.js" */
import { list } from "./api.js";
import { poll } from "./poll.js";

const PAUSE_MS = 1000;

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
   * The rules as the viewer has edited them, by request. They outlast a look at another request or view.
   * @type {Map<string, string>}
   */
  edits = new Map();
  /**
   * A look that began before a vote may still list its request.
   * @type {Set<string>}
   */
  #answered = new Set();

  /** @param {AbortSignal} signal */
  follow(signal) {
    poll(() => this.#look(signal), PAUSE_MS, signal);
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
      const open = new Set(entries.map(({ requestId }) => requestId));
      this.edits.forEach((_, id) => open.has(id) || this.edits.delete(id));
    } catch (error) {
      this.error = error;
    }
    if (!signal.aborted) this.dispatchEvent(new Event("change"));
    return !this.error;
  }
}
