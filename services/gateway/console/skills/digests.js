// An admin's approvals of digests, and what each does to live sessions.

/** @import { ApprovedSkills, Skill } from "../types.js" */
import { path, send } from "../api.js";
import { h } from "../ui/dom.js";
import { toast } from "../ui/messages.js";
import { deed } from "../ui/states.js";
import { bare, entryRow, field, growingList, item, section, textInput } from "../ui/widgets.js";

/** @param {Skill | undefined} before The skill that has the digest, if the chosen session has it. */
function effectOfApproving(before) {
  const released = "Grants that waited for this approval are in force now, in live sessions too.";
  const again = " A session that invoked it while it was untrusted got none, and must invoke it again.";
  return before?.trusted ? released : released + again;
}

/** @param {Skill | undefined} after */
function effectOfWithdrawing(after) {
  if (!after) return "In live sessions, the grants that rested on it are suspended now.";
  if (!after.trusted) return "Its grants are suspended now in the sessions that sent it. Its denials and ceiling hold.";
  if (after.awaitsApproval) return "Its broad grants are suspended now. Its other grants stay where it is trusted.";
  return "This session trusts it anyway, so its grants here stay in force.";
}

export class Digests {
  #approved;
  #skills;
  #reload;

  /**
   * @param {ApprovedSkills} approved
   * @param {Skill[]} skills Those of the chosen session.
   * @param {() => Promise<Skill[]>} reload Shows the view anew, and gives its skills.
   */
  constructor(approved, skills, reload) {
    this.#approved = approved;
    this.#skills = skills;
    this.#reload = reload;
  }

  /** @param {Skill} skill */
  control({ digest, name, awaitsApproval }) {
    if (this.#approved.digests.includes(digest)) return this.#withdrawal(digest, name);
    const attributes = { class: "primary", "aria-label": `Approve digest of ${name}` };
    return awaitsApproval && deed("Approve digest", () => this.#approve(digest, name), attributes);
  }

  section() {
    const [digest, name] = [textInput("The SHA-256 of a SKILL.md"), textInput("Optional")];
    const approve = async () => {
      const typed = digest.value.trim().toLowerCase();
      if (!/^[0-9a-f]{64}$/.test(typed)) throw new Error("A digest is 64 hexadecimal digits.");
      await this.#approve(typed, name.value.trim() || this.#nameOf(typed));
    };
    const row = (/** @type {string} */ digest) => {
      const name = this.#nameOf(digest);
      const title = name ? h("strong", {}, name) : h("span", { class: "muted" }, "Approved with no name");
      return item(title, bare(digest), this.#withdrawal(digest, `${name} ${digest}`.trim()));
    };
    const advice =
      "An external session's project skills grant only once approved. Choose that session above to see them.";
    return section(
      "Approved digests",
      h("p", { class: "muted" }, advice),
      this.#approved.digests.length > 0 && growingList(this.#approved.digests, row, "grants"),
      entryRow([field("Digest", digest), field("Skill's name", name)], deed("Approve", approve)),
    );
  }

  /** @param {string} digest */
  #nameOf(digest) {
    return this.#skills.find((skill) => skill.digest === digest)?.name ?? this.#approved.names?.[digest] ?? "";
  }

  /**
   * @param {string} digest
   * @param {string} name
   */
  async #approve(digest, name) {
    await send("PUT", path`skill-approvals/${digest}`, { query: { name } });
    const before = this.#skills.find((skill) => skill.digest === digest);
    toast([`Approved ${name || "the digest"}. `, effectOfApproving(before)]);
    await this.#reload();
  }

  /**
   * @param {string} digest
   * @param {string} label
   */
  #withdrawal(digest, label) {
    const withdraw = async () => {
      await send("DELETE", path`skill-approvals/${digest}`);
      const after = (await this.#reload()).find((skill) => skill.digest === digest);
      toast([`Withdrew ${this.#nameOf(digest) || "the digest"}. `, effectOfWithdrawing(after)]);
    };
    return deed("Withdraw approval", withdraw, { class: "danger", "aria-label": `Withdraw approval of ${label}` });
  }
}
