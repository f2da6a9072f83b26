// Shows the rules in force, and edits the stored ones through a draft.

/** @import { Decision, Visit } from "../types.js" */
/** @import { Change, InForce } from "./store.js" */
import { hasCode } from "../api.js";
import { keepTyped, typedIn } from "../typed.js";
import { fill, h } from "../ui/dom.js";
import { toast } from "../ui/messages.js";
import { deed, Slot } from "../ui/states.js";
import { hasUnseen } from "../ui/text.js";
import { button, entryRow, field, section, select, textInput } from "../ui/widgets.js";
import { draftSection } from "./draft.js";
import { asksToAllow } from "./from-asks.js";
import { layerSections } from "./layers.js";
import { DAYS, lint, LISTS, readRules, saveRules, withChanges } from "./store.js";

/** @param {(list: Decision, rules: string[]) => Promise<void>} add */
function ruleForm(add) {
  const rule = textInput("Bash(npm test *)");
  const list = select(
    LISTS.map((name) => [name, name]),
    "allow",
  );
  const submit = async () => {
    if (!rule.value.trim()) throw new Error("Write a rule first.");
    await add(LISTS[list.selectedIndex], [rule.value.trim()]);
    rule.value = "";
  };
  return entryRow([field("New rule", rule), field("List", list)], deed("Add to the draft", submit));
}

/** @param {Visit} visit */
export function editorTab({ signal }) {
  const [page, asks] = [new Slot(), new Slot()];
  const [draft, layers] = [h("div", { tabindex: -1 }), h("div", { class: "stack" })];
  const search = textInput("A part of a rule", "", "search");
  /** @type {Change[]} */
  let changes = typedIn("rules") ?? [];
  /** @type {InForce} */
  let inForce;
  let previewing = new AbortController();

  /** @param {Change[]} wanted Those that would change nothing are left out. */
  function keep(wanted) {
    const isSame = (/** @type {Change} */ a, /** @type {Change} */ b) => a.list === b.list && a.rule === b.rule;
    changes = wanted
      .filter((change, at) => wanted.findLastIndex((other) => isSame(change, other)) === at)
      .filter(({ list, rule, isRemoval }) => inForce.stored[list].includes(rule) === isRemoval);
    if (signal.aborted) return;
    keepTyped("rules", changes);
    previewing.abort();
    previewing = new AbortController();
    const editor = { keep, save, signal: AbortSignal.any([signal, previewing.signal]) };
    fill(draft, changes.length > 0 && draftSection(inForce, changes, editor));
    draft.hidden = changes.length === 0;
  }

  /** @param {Change[]} more */
  function extend(more) {
    keep([...changes, ...more]);
    draft.focus();
  }

  /**
   * @param {Decision} list
   * @param {string[]} rules
   */
  async function add(list, rules) {
    if (rules.some(hasUnseen)) throw new Error(`This rule holds invisible characters: ${rules.find(hasUnseen)}`);
    await lint({ allow: [], ask: [], deny: [], [list]: rules });
    // The gateway takes a bare command for a tool's name, and says so only of a deny or an ask.
    const bare = rules.filter((rule) => !rule.includes("("));
    const slip = (await lint({ allow: [], ask: [], deny: bare })).find((it) => it.includes("names no tool"));
    if (slip) throw new Error(slip);
    if (rules.every((rule) => inForce.stored[list].includes(rule))) toast("The stored rules have that already.");
    extend(rules.map((rule) => ({ list, rule, isRemoval: false })));
  }

  async function save() {
    try {
      await saveRules(withChanges(inForce.stored, changes), inForce.etag);
      changes = [];
      toast(inForce.configured.tenantInShadow ? "Saved, in shadow." : "Saved. The rules hold from the next call.");
    } catch (error) {
      if (!hasCode(error, "revision_mismatch")) throw error;
      toast(
        "Not saved: somebody else changed the rules. Your draft now builds on theirs, so check its replay again.",
        "ask",
      );
    }
    await page.load(render, { quietly: true });
  }

  function drawLayers() {
    const removal = (/** @type {Decision} */ list, /** @type {string} */ rule) =>
      button("Remove", () => extend([{ list, rule, isRemoval: true }]), { "aria-label": `Remove ${list} ${rule}` });
    fill(layers, layerSections(inForce, search.value, removal));
  }

  async function render() {
    inForce = await readRules(signal);
    keep(changes);
    drawLayers();
    asks.load(() => asksToAllow(inForce, (rules) => add("allow", rules), signal));
    const more =
      "A session's own rules, its settings files and its grants add to these. Deny beats ask, and ask beats allow.";
    return [
      section(`Most frequent asks of the last ${DAYS} days`, asks.element, ruleForm(add)),
      draft,
      h("div", { class: "filters" }, field("Search", search)),
      layers,
      h("p", { class: "muted small" }, more),
    ];
  }

  search.addEventListener("input", drawLayers);
  page.load(render);
  return page.element;
}
