// The fields that describe a call: a built-in tool and its one input, or any other tool and its JSON.

/** @import { Tools } from "../types.js" */
import { get, parse, path } from "../api.js";
import { fill, h } from "../ui/dom.js";
import { plain } from "../ui/text.js";
import { field, select, textInput } from "../ui/widgets.js";

const BUILT_IN = [
  { name: "Bash", member: "command", label: "Command", example: "git status && rm -rf build" },
  { name: "Read", member: "file_path", label: "Path", example: ".env" },
  { name: "Edit", member: "file_path", label: "Path", example: "src/main.rs" },
  { name: "Write", member: "file_path", label: "Path", example: "notes.txt" },
  { name: "NotebookEdit", member: "notebook_path", label: "Path", example: "analysis.ipynb" },
  { name: "Grep", member: "path", label: "Folder to search", example: "src" },
  { name: "Glob", member: "pattern", label: "Pattern", example: "**/*.pem" },
  { name: "WebFetch", member: "url", label: "URL", example: "https://example.com/" },
  { name: "WebSearch", member: "query", label: "Query", example: "rust borrow checker" },
  { name: "Agent", member: "subagent_type", label: "Sub-agent", example: "Explore" },
  { name: "Skill", member: "skill", label: "Skill", example: "review" },
];
const OTHER = { label: "Input, as JSON", example: '{"title": "Crash on start"}' };

export class CallFields {
  #tools = select([...BUILT_IN.map(({ name }) => /** @type {const} */ ([name, name])), ["", "MCP or another tool"]]);
  #ofSession = h("optgroup", { label: "This session's" });
  #name = textInput("mcp__tracker__create_issue");
  #nameField = field("Its name", this.#name);
  #label = h("span");
  #offer = 0;
  text = h("textarea", { rows: 3, spellcheck: "false", autocapitalize: "off" });
  toolFields = [field("Tool", this.#tools), this.#nameField];
  textField = h("label", { class: "field" }, this.#label, this.text);

  /**
   * @param {string} tool
   * @param {string} text
   */
  constructor(tool, text) {
    this.text.value = text;
    this.#choose(tool);
    this.#tools.addEventListener("input", () => this.#relabel());
  }

  get tool() {
    return this.#tools.value || this.#name.value.trim();
  }

  /** Throws if the fields describe none. */
  get call() {
    const [tool, text, builtIn] = [this.tool, this.text.value, this.#builtIn];
    if (!tool) throw new Error("Name the tool.");
    if (builtIn) return { tool, input: { [builtIn.member]: text } };
    try {
      return { tool, input: parse(text.trim() || "{}") };
    } catch {
      throw new Error(`The input is not JSON. Write an object, such as \`${OTHER.example}\`.`);
    }
  }

  /**
   * Lists a session's own tools too. If they cannot be read, each can still be named.
   * @param {string} id Empty for none.
   * @param {AbortSignal} signal
   */
  async offerToolsOf(id, signal) {
    const turn = ++this.#offer;
    /** @type {Partial<Tools>} */
    const { tools = [] } = id ? await get(path`session/${id}/tools`, { signal }).catch(() => ({})) : {};
    if (turn !== this.#offer) return;
    const chosen = this.tool;
    const own = tools.filter((tool) => BUILT_IN.every(({ name }) => name !== tool.name));
    this.#ofSession.replaceChildren(...own.map(({ name }) => new Option(plain(name), name)));
    if (own.length > 0) this.#tools.append(this.#ofSession);
    else this.#ofSession.remove();
    if (this.#nameField.hidden) this.#choose(chosen);
  }

  get #builtIn() {
    return BUILT_IN.find(({ name }) => name === this.#tools.value);
  }

  /** @param {string} tool */
  #choose(tool) {
    const isListed = Array.from(this.#tools.options).some(({ value }) => value === tool);
    this.#tools.value = isListed ? tool : "";
    if (!isListed) this.#name.value = tool;
    this.#relabel();
  }

  #relabel() {
    const { label, example } = this.#builtIn ?? OTHER;
    fill(this.#label, label);
    this.text.placeholder = example;
    this.text.required = this.#builtIn !== undefined;
    this.#nameField.hidden = this.#tools.value !== "";
  }
}
