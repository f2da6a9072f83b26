// Stops a person or a skill from the next call on, and lets them back.

/** @import { Blocks, Visit } from "../types.js" */
import { get, path, send } from "../api.js";
import { follow } from "../poll.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/messages.js";
import { deed, failure, loading, Slot } from "../ui/states.js";
import { entryRow, field, growingList, item, section, textInput } from "../ui/widgets.js";

const KINDS = /** @type {const} */ ([
  {
    kind: "subjects",
    noun: "subject",
    title: "Blocked subjects",
    effect: "Every call in their sessions is denied, and their other requests are refused. What runs already goes on.",
  },
  {
    kind: "skills",
    noun: "skill",
    title: "Blocked skills",
    effect: "It cannot be invoked, its grants are withheld, and every call of its forks is denied.",
  },
]);

/** @param {Visit} visit */
export function blocksTab({ signal }) {
  const parts = KINDS.map(({ kind, noun, title, effect }) => {
    const [listing, input] = [new Slot(), textInput("Its exact name")];
    /**
     * @param {"PUT" | "DELETE"} method
     * @param {string} name
     */
    const set = async (method, name) => {
      if (!name) throw new Error(`Name the ${noun} first.`);
      await send(method, path`blocks/${kind}/${name}`);
      toast(`${method === "PUT" ? "Blocked" : "Unblocked"} the ${noun} ${name}, from the next call on.`);
      await reload();
    };
    const block = () => set("PUT", input.value.trim()).then(() => (input.value = ""));
    const row = (/** @type {string} */ name) =>
      item(
        h("strong", {}, name),
        null,
        deed("Unblock", () => set("DELETE", name), { "aria-label": `Unblock ${noun} ${name}` }),
      );
    const show = (/** @type {Blocks} */ blocks) =>
      listing.show(blocks[kind].length > 0 ? growingList(blocks[kind], row, "grants") : h("p", {}, "None."));
    const form = entryRow(field(`Name of the ${noun}`, input), deed(`Block ${noun}`, block, { class: "danger" }));
    listing.show(loading());
    return { listing, show, element: section(title, h("p", { class: "muted" }, effect), listing.element, form) };
  });
  const reload = follow(() => /** @type {Promise<Blocks>} */ (get("blocks", { signal })), {
    show: (blocks) => parts.forEach(({ show }) => show(blocks)),
    fail: (error) => parts.forEach(({ listing }) => listing.show(failure(error))),
    signal,
  });
  return parts.map(({ element }) => element);
}
