// The skills that a session has, the manifests that were refused, and an admin's approvals of digests.

/** @import { Skill, Skills, Visit } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { get, path, send } from "../api.js";
import { inSession, sessionPicker } from "../session-picker.js";
import { fill, h } from "../ui/dom.js";
import { remember } from "../ui/format.js";
import { deed, empty, Slot, toast } from "../ui/states.js";
import { badge, chips, code, facts, field, growingList, sentence, tag } from "../ui/widgets.js";

/**
 * @param {Skill} skill
 * @param {Child} control
 */
function skillCard(skill, control) {
  const listed = (/** @type {string[]} */ rules) => rules.length > 0 && chips(rules);
  const isFork = skill.context === "fork";
  const title = [
    h("h2", {}, skill.name),
    tag(skill.level),
    isFork && tag("fork"),
    !skill.trusted && badge("ask", "untrusted"),
  ];
  return h(
    "article",
    { class: "card padded stack skill" },
    h("div", { class: "row spread" }, h("div", { class: "row" }, title), control),
    skill.description && h("p", {}, skill.description),
    facts([
      [isFork ? "Ceiling" : "Grants", listed(skill.allowedTools) || (isFork ? "None listed" : "Nothing")],
      ["Denies", listed(skill.disallowedTools)],
      ["Toolsets", listed(skill.toolsets)],
      ["File", h("code", { class: "bare muted" }, skill.path)],
      ["Digest", skill.digest && h("code", { class: "bare muted" }, skill.digest)],
    ]),
    skill.warnings.map((warning) => h("p", { class: "notice ask" }, sentence(warning))),
  );
}

/**
 * @param {string} title
 * @param {Child[]} content
 */
const section = (title, ...content) => h("section", { class: "card padded stack" }, h("h2", {}, title), content);

/** @param {Visit} visit */
export function skillsView({ me, params, signal }) {
  const picker = sessionPicker(params.get("session"), signal);
  const search = h("input", { type: "search", placeholder: "Name or description" });
  const page = new Slot();
  const isAdmin = me.role === "admin";

  /**
   * @param {"PUT" | "DELETE"} method
   * @param {string} digest
   */
  async function setApproval(method, digest) {
    await send(method, path`skill-approvals/${digest}`);
    toast(
      method === "PUT"
        ? "Approved. The skill grants from its next invocation."
        : "Withdrawn. Its grants are suspended.",
    );
    await page.load(render, { quietly: true });
  }

  /**
   * @param {string} digest
   * @param {string} name
   */
  const withdrawal = (digest, name) =>
    deed("Withdraw approval", () => setApproval("DELETE", digest), {
      class: "danger",
      "aria-label": `Withdraw approval of ${name}`,
    });

  /** @param {string[]} digests */
  function digestSection(digests) {
    const input = h("input", { spellcheck: "false", placeholder: "The SHA-256 of a SKILL.md" });
    const approve = async () => {
      if (!/^[0-9a-f]{64}$/i.test(input.value.trim())) throw new Error("A digest is 64 hexadecimal digits.");
      await setApproval("PUT", input.value.trim().toLowerCase());
    };
    const submit = deed("Approve", approve);
    input.addEventListener("keydown", (event) => event.key === "Enter" && submit.click());
    return section(
      "Approved digests",
      h(
        "p",
        { class: "muted" },
        "An external session's project skills grant only once approved. Choose that session above to see them.",
      ),
      digests.length > 0 &&
        growingList(digests, (digest) => [h("code", { class: "bare" }, digest), withdrawal(digest, digest)], "grants"),
      h("div", { class: "filters" }, field("Digest", input), submit),
    );
  }

  /** @returns {Promise<Child>} */
  async function render() {
    /** @type {[Skills, { digests: string[] }]} */
    const [{ skills, refused }, { digests }] = await Promise.all([
      inSession(picker.value, (id) => get(path`session/${id}/skills`, { signal })),
      isAdmin ? get("skill-approvals", { signal }) : { digests: [] },
    ]);
    const control = (/** @type {Skill} */ { trusted, digest, name }) => {
      if (digests.includes(digest)) return withdrawal(digest, name);
      const attributes = { class: "primary", "aria-label": `Approve digest of ${name}` };
      return isAdmin && !trusted && deed("Approve digest", () => setApproval("PUT", digest), attributes);
    };
    // By name, so that an approval moves no card.
    skills.sort((a, b) => a.name.localeCompare(b.name));
    const cards = h("div", { class: "stack" });
    const filter = () => {
      const found = skills.filter(({ name, description }) =>
        `${name} ${description}`.toLowerCase().includes(search.value.toLowerCase()),
      );
      const none = h(
        "div",
        { class: "card" },
        empty("No skills", search.value ? "None matches the search." : "This session has none."),
      );
      fill(cards, found.length > 0 ? growingList(found, (skill) => skillCard(skill, control(skill)), "stack") : none);
    };
    search.oninput = filter;
    filter();
    const refusal = (/** @type {Skills["refused"][number]} */ { path, reason }) =>
      h("div", {}, h("p", {}, code(path)), h("p", { class: "muted" }, sentence(reason)));
    return [
      cards,
      refused.length > 0 && section("Refused", growingList(refused, refusal, "grants")),
      isAdmin && digestSection(digests),
    ];
  }

  picker.addEventListener("change", () => {
    remember("skills", { session: picker.value });
    page.load(render);
  });
  page.load(render);
  return [h("div", { class: "filters" }, field("As seen by", picker), field("Search", search)), page.element];
}
