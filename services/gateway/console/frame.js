// The navigation around the views, and the choice of view by the address's fragment.

/** @import { Me } from "./types.js" */
import { approvalsView } from "./approvals/view.js";
import { decisionsView } from "./decisions/view.js";
import { Inbox } from "./inbox.js";
import { rulesView } from "./rules/view.js";
import { sessionsView } from "./sessions/view.js";
import { skillsView } from "./skills/view.js";
import { tryView } from "./try/view.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { toasts } from "./ui/messages.js";
import { messageOf } from "./ui/states.js";
import { brand, button } from "./ui/widgets.js";

const THEME_KEY = "skillgate.theme";

const VIEWS = /** @type {const} */ ([
  { id: "approvals", name: "Approvals", about: "Calls that wait for your answer, oldest first.", show: approvalsView },
  { id: "sessions", name: "Sessions", about: "What is granted now, and the way to take it back.", show: sessionsView },
  { id: "decisions", name: "Decisions", about: "What was decided, and by which rule.", show: decisionsView },
  { id: "rules", name: "Rules", about: "What is in force, and what a change would do.", show: rulesView },
  { id: "skills", name: "Skills", about: "What each skill would grant, and whether it is trusted.", show: skillsView },
  { id: "try", name: "Try", about: "See what the rules would say. Nothing is run, granted or logged.", show: tryView },
]);

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "system";
}

/** Switching back to the system's own theme follows the system again. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  localStorage.setItem(THEME_KEY, localStorage.getItem(THEME_KEY) === other ? "system" : other);
  restoreTheme();
}

/**
 * @param {Me} me
 * @param {() => void} signOut
 */
function account(me, signOut) {
  const standing = me.credentialRequired ? [me.role, " in ", me.tenant] : "No token is set";
  return h(
    "div",
    { class: "account" },
    h("p", {}, h("strong", {}, me.subject), h("span", { class: "muted small" }, standing)),
    button(icon("theme"), switchTheme, { class: "quiet", "aria-label": "Switch theme", title: "Switch theme" }),
    me.credentialRequired &&
      button(icon("leave"), signOut, { class: "quiet", "aria-label": "Sign out", title: "Sign out" }),
  );
}

/**
 * @param {Me} me
 * @param {() => void} signOut
 * @param {AbortSignal} signal
 */
export function showConsole(me, signOut, signal) {
  const inbox = new Inbox();
  const count = h("span", { class: "count" });
  const views = VIEWS.filter(({ id }) => id !== "rules" || me.role === "admin");
  const links = views.map(({ id, name }) => h("a", { href: `#/${id}` }, icon(id), name, id === "approvals" && count));
  const outage = h("p", { class: "notice deny outage", role: "alert" });
  const news = h("p", { class: "unseen", role: "status" });
  const main = h("main", { tabindex: -1 });
  toasts.replaceChildren();
  document.body.replaceChildren(
    h(
      "header",
      { class: "side" },
      button("Skip to content", () => main.focus(), { class: "skip" }),
      brand(),
      h("nav", { "aria-label": "Views" }, links),
      account(me, signOut),
    ),
    main,
    h("aside", { "aria-label": "Messages" }, toasts, news),
  );

  let name = "";
  const retitle = () => {
    document.title = `${count.textContent ? `(${count.textContent}) ` : ""}${name} · Skillgate`;
  };
  inbox.addEventListener("change", () => {
    const waiting = String(inbox.requests?.length || "");
    if (waiting !== count.textContent) {
      fill(count, waiting);
      fill(news, waiting && `${waiting} waiting for approval`);
      retitle();
    }
    outage.hidden = !inbox.error;
    const advice = ["This page may be out of date. ", messageOf(inbox.error)];
    if (inbox.error && String(inbox.error) !== outage.dataset.cause) fill(outage, advice);
    outage.dataset.cause = String(inbox.error);
  });
  outage.hidden = true;

  let leaving = new AbortController();
  const route = () => {
    leaving.abort();
    leaving = new AbortController();
    const [, id, query] = /^#\/(\w+)\??(.*)/s.exec(location.hash) ?? [];
    const view = views.find((view) => view.id === id) ?? views[0];
    links.forEach((link, at) => link.setAttribute("aria-current", views[at] === view ? "page" : "false"));
    name = view.name;
    retitle();
    const visit = { me, inbox, params: new URLSearchParams(query), signal: AbortSignal.any([signal, leaving.signal]) };
    const heading = h("div", { class: "heading" }, h("h1", {}, view.name), h("p", { class: "muted" }, view.about));
    fill(main, outage, heading, view.show(visit));
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  };
  addEventListener("hashchange", route, { signal });
  route();
  inbox.follow(signal);
}
