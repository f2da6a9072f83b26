// The inbox: the queue of open requests, and the one that is chosen. Only the viewer's own deed changes that choice.

/** @import { Approval, Visit } from "../types.js" */
/** @import { Report } from "./vote.js" */
import { gistOf } from "../call/input.js";
import { fill, h } from "../ui/dom.js";
import { endOf, moment, shortId } from "../ui/format.js";
import { toast } from "../ui/messages.js";
import { empty, failure, loading } from "../ui/states.js";
import { button, part } from "../ui/widgets.js";
import { RequestCard } from "./request.js";

const SHORTCUTS_KEY = "skillgate.shortcuts";
const GIST_CHARACTERS = 160;
const PROJECT_CHARACTERS = 32;
const LISTED_ANSWERS = 5;
/** @type {Record<string, number | undefined>} */
const STEPS = { j: 1, k: -1 };

/**
 * @param {Approval} request
 * @param {() => void} choose
 */
function queueEntry(request, choose) {
  const { subject, agent, remote, workspace = "", sessionId } = request;
  const origin = [subject, agent, endOf(remote ?? workspace, PROJECT_CHARACTERS), shortId(sessionId)];
  const label = [
    h(
      "span",
      { class: "row spread" },
      h("strong", {}, request.tool),
      h("span", { class: "muted small" }, moment(request.createdAt)),
    ),
    h("code", { class: "bare gist" }, gistOf(request, GIST_CHARACTERS)),
    h("span", { class: "muted small" }, origin.filter(Boolean).join(" · ")),
  ];
  return h("li", {}, button(label, choose, { class: "entry" }));
}

/** Single keys can be set off by speech input, so they can be turned off. */
function shortcutSwitch() {
  const box = h("input", { type: "checkbox", checked: localStorage.getItem(SHORTCUTS_KEY) !== "off" });
  box.addEventListener("change", () => localStorage.setItem(SHORTCUTS_KEY, box.checked ? "on" : "off"));
  const key = (/** @type {string} */ name) => h("kbd", {}, name);
  const keys = h("span", {}, "Keys: ", key("j"), " ", key("k"), " move, ", key("e"), " edits the rules");
  return { box, element: h("label", { class: "row muted small keys" }, box, keys) };
}

/** @param {Visit} visit */
export function approvalsView({ me, inbox, signal }) {
  const queue = h("ul", { class: "card entries", "aria-label": "Waiting requests" });
  const shortcuts = shortcutSwitch();
  const [detail, blank] = [h("div", { class: "chosen" }), h("div", { class: "card" })];
  const panes = h("div", { class: "panes inbox" }, h("div", { class: "stack" }, queue, shortcuts.element), detail);
  /** @type {Map<string, HTMLElement>} */
  const entries = new Map();
  /** @type {RequestCard | undefined} */
  let card;
  const answers = h("ul", { class: "card answered" });
  const lastAnswers = Object.assign(part("Your last answers", answers), { hidden: true });
  let isOutage = Boolean(inbox.error);

  /**
   * @param {Approval | undefined} request
   * @param {boolean} takeFocus
   */
  function choose(request, takeFocus) {
    card = request && new RequestCard(request, { me, edits: inbox.edits, moveOn: (it) => moveOnFrom(request, it) });
    fill(detail, card?.element);
    if (takeFocus) {
      card?.element.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    update();
    if (request) reveal(entries.get(request.requestId));
  }

  /**
   * Scrolls the queue and not the page, which must stay at the request.
   * @param {HTMLElement | undefined} entry
   */
  function reveal(entry) {
    if (!entry) return;
    const [own, frame] = [entry.getBoundingClientRect(), queue.getBoundingClientRect()];
    queue.scrollTop += Math.min(own.top - frame.top - 1, 0) || Math.max(own.bottom - frame.bottom + 1, 0);
  }

  /**
   * @param {Approval} answered
   * @param {Report} [report]
   */
  function moveOnFrom(answered, report) {
    if (report) {
      toast(report.words(), report.tone);
      answers.prepend(h("li", { class: report.tone }, report.words()));
      answers.children[LISTED_ANSWERS]?.remove();
      lastAnswers.hidden = false;
    }
    inbox.remove(answered.requestId);
    if (signal.aborted || card?.request !== answered) return;
    choose(inbox.requests?.find(({ requestId }) => requestId > answered.requestId) ?? inbox.requests?.[0], true);
  }

  /**
   * Entries that stay are left alone, and keep the focus.
   * @param {Approval[]} requests
   */
  function updateQueue(requests) {
    const open = new Set(requests.map(({ requestId }) => requestId));
    for (const [id, entry] of entries) {
      if (!open.has(id) && entries.delete(id)) entry.remove();
    }
    for (const request of requests.filter(({ requestId }) => !entries.has(requestId))) {
      entries.set(request.requestId, queue.appendChild(queueEntry(request, () => choose(request, true))));
    }
    entries.forEach((entry, id) =>
      entry.firstElementChild?.setAttribute("aria-current", String(id === card?.request.requestId)),
    );
  }

  function update() {
    const requests = inbox.requests ?? [];
    updateQueue(requests);
    if (card && !entries.has(card.request.requestId)) card.withdraw();
    if (card?.isSpent && requests.length === 0) card = undefined;
    if (!card && requests.length > 0) return choose(requests[0], false);
    card?.tick();
    // The notice of an outage moves the page as it comes and goes.
    if (isOutage !== Boolean(inbox.error)) card?.settle();
    isOutage = Boolean(inbox.error);
    [panes.hidden, blank.hidden] = [!card, Boolean(card)];
    const state = inbox.requests ? "empty" : inbox.error ? "failed" : "loading";
    if (state === blank.dataset.state) return;
    blank.dataset.state = state;
    const advice = "When an agent makes a call that no rule covers, it appears here.";
    fill(
      blank,
      state === "empty" ? empty("Nothing is waiting", advice) : state === "failed" ? failure(inbox.error) : loading(),
    );
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const isTyping = event.target instanceof HTMLTextAreaElement;
    if (!shortcuts.box.checked || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = STEPS[event.key];
    if (step) {
      const requests = inbox.requests ?? [];
      const at = requests.findIndex(({ requestId }) => requestId === card?.request.requestId);
      const next = requests[at < 0 ? 0 : at + step];
      if (next) choose(next, true);
    } else if (!event.repeat && card?.press(event.key)) event.preventDefault();
    // Whoever types other letters is writing something, and is not answering.
    else if (/^\S$/u.test(event.key)) card?.settle();
  }

  inbox.addEventListener("change", update, { signal });
  addEventListener("keydown", onKey, { signal });
  // Whoever comes back to the window has not seen what arrived meanwhile.
  addEventListener("focus", () => card?.settle(), { signal });
  update();
  return [blank, panes, lastAnswers];
}
