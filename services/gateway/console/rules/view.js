// What an admin decides for the tenant: its rules, what is in shadow, and blocks.

/** @import { Visit } from "../types.js" */
import { h } from "../ui/dom.js";
import { address } from "../ui/format.js";
import { blocksTab } from "./blocks.js";
import { editorTab } from "./editor.js";
import { shadowTab } from "./shadow.js";

const TABS = [
  { tab: "", name: "In force", show: editorTab },
  { tab: "shadow", name: "Shadow", show: shadowTab },
  { tab: "blocks", name: "Blocks", show: blocksTab },
];

/** @param {Visit} visit */
export function rulesView(visit) {
  const chosen = TABS.find(({ tab }) => tab === visit.params.get("tab")) ?? TABS[0];
  const links = TABS.map(({ tab, name }) =>
    h("a", { href: address("rules", { tab }), "aria-current": String(tab === chosen.tab) }, name),
  );
  return [h("p", { class: "tabs" }, links), chosen.show(visit)];
}
