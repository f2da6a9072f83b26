// Changes to the stored rules that are not saved yet, with their preview.

/** @import { Change, InForce } from "./store.js" */
import { fill, h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { deed, failure, settled } from "../ui/states.js";
import { badge, bare, button, item, part, section, sentence } from "../ui/widgets.js";
import { replay } from "./replay.js";
import { lint, withChanges } from "./store.js";

/**
 * It can be saved once its preview has been shown, or has failed.
 * @param {InForce} inForce
 * @param {Change[]} changes
 * @param {{ keep: (changes: Change[]) => void, save: () => Promise<void>, signal: AbortSignal }} editor
 */
export function draftSection({ stored, configured }, changes, { keep, save, signal }) {
  const rows = changes.map((change) => {
    const undo = () => keep(changes.filter((other) => other !== change));
    const line = [h("strong", {}, change.isRemoval ? "Remove " : "Add "), badge(change.list), " ", bare(change.rule)];
    return h("li", {}, item(line, null, button("Undo", undo, { "aria-label": `Undo ${change.rule}` })));
  });
  const [warnings, preview] = [h("div", { class: "part" }), h("div", { class: "part", role: "status" })];
  const saving = deed("Save rules", save, { class: "primary", "aria-disabled": "true" });

  async function show() {
    const rules = withChanges(stored, changes);
    const progress = (/** @type {number} */ calls) =>
      fill(preview, h("p", { class: "muted" }, `Replaying… ${counted(calls, "call")} so far`));
    progress(0);
    const own = (await lint(rules)).filter((warning) => changes.some(({ rule }) => warning.includes(rule)));
    const whole = changes.filter((it) => it.list === "allow" && !it.isRemoval && /^[^(]+(\(\*+\))?$/.test(it.rule));
    own.push(...whole.map(({ rule }) => `\`${rule}\` allows every use of the tool that no deny or ask rule stops`));
    fill(
      warnings,
      own.map((warning) => h("p", { class: "notice ask" }, sentence(warning))),
    );
    fill(preview, await replay(rules, progress, signal));
  }
  show()
    .catch((error) =>
      fill(
        preview,
        failure(error, () => keep(changes)),
      ),
    )
    .then(settled)
    .then(() => (saving.ariaDisabled = null));

  const shadowed = "The tenant is in shadow. The replay shows what would change once it is enforced.";
  const element = section(
    "Draft",
    h("ul", { class: "grants" }, rows),
    warnings,
    part("Replay", configured.tenantInShadow && h("p", { class: "notice" }, shadowed), preview),
    h(
      "div",
      { class: "row" },
      saving,
      button("Discard", () => keep([])),
    ),
  );
  element.classList.add("draft");
  return element;
}
