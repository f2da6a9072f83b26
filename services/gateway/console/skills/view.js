// The skills that a session has, those that lost their name, and the manifests that were refused.

/** @import { ApprovedSkills, Blocks, Skill, Skills, Visit } from "../types.js" */
import { get, path } from "../api.js";
import { inSession, sessionPicker } from "../session-picker.js";
import { fill, h } from "../ui/dom.js";
import { remember } from "../ui/format.js";
import { empty, Slot } from "../ui/states.js";
import { code, field, growingList, item, section, sentence, textInput } from "../ui/widgets.js";
import { skillCard } from "./card.js";
import { Digests } from "./digests.js";

/** @param {Visit} visit */
export function skillsView({ me, params, signal }) {
  const picker = sessionPicker(params.get("session"), signal);
  const search = textInput("Name, description or digest", params.get("search"), "search");
  const page = new Slot();
  /** @type {Skill[]} */
  let all = [];

  async function reload() {
    all = [];
    await page.load(render, { quietly: true });
    return all;
  }

  async function render() {
    const isAdmin = me.role === "admin";
    /** @type {[Skills, ApprovedSkills | false, Blocks | false]} */
    const [{ skills, shadowed = [], refused }, approved, blocks] = await Promise.all([
      inSession(picker.value, (id) => get(path`session/${id}/skills`, { signal })),
      isAdmin && get("skill-approvals", { signal }),
      isAdmin && get("blocks", { signal }),
    ]);
    // By name and file, so that an approval moves no card.
    const found = [...skills, ...shadowed].sort((a, b) => a.name.localeCompare(b.name) || a.path.localeCompare(b.path));
    all = found;
    const digests = approved && new Digests(approved, found, reload);
    const card = (/** @type {Skill} */ skill) =>
      skillCard(skill, {
        control: digests && digests.control(skill),
        isBlocked: blocks && blocks.skills.includes(skill.name),
        shadowedBecause: shadowed.includes(skill) ? refused.find(({ path }) => path === skill.path)?.reason : undefined,
      });
    const cards = h("div", { class: "stack" });
    const filter = () => {
      const text = search.value.trim().toLowerCase();
      const matches = found.filter((it) => `${it.name} ${it.description} ${it.digest}`.toLowerCase().includes(text));
      const none = empty("No skills", text ? "None matches the search." : "This session has none.");
      fill(cards, matches.length > 0 ? growingList(matches, card, "stack") : h("div", { class: "card" }, none));
    };
    search.oninput = filter;
    filter();
    const broken = refused.filter((refusal) => shadowed.every(({ path }) => path !== refusal.path));
    const refusals = growingList(broken, ({ path, reason }) => item(code(path), sentence(reason)), "grants");
    return [cards, broken.length > 0 && section("Refused", refusals), digests && digests.section()];
  }

  const filters = h("div", { class: "filters" }, field("As seen by", picker), field("Search", search));
  filters.addEventListener("input", () => remember("skills", { session: picker.value, search: search.value }));
  picker.addEventListener("change", () => page.load(render));
  page.load(render);
  return [filters, page.element];
}
