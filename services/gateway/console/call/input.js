// Shows all of a call's input: a command marked, an edit as a diff, and every other member as it was sent.

/** @import { Action, Approval, ExistingFile } from "../types.js" */
/** @import { Child } from "../ui/dom.js" */
import { h } from "../ui/dom.js";
import { endOf, startOf } from "../ui/format.js";
import { facts } from "../ui/widgets.js";
import { diff, patch } from "./diff.js";
import { markedCommand } from "./marks.js";

const PATH_CHARACTERS = 48;
const COMMANDS = ["command", "cmd"];
const PATHS = ["file_path", "filePath", "path", "notebook_path"];
const PATCHES = ["patch", "patchText", "input", "command"];
const REPLACEMENTS = [
  ["old_string", "new_string"],
  ["oldString", "newString"],
  ["oldText", "newText"],
];

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {unknown} value */
const asText = (value) => (typeof value === "string" && value ? value : JSON.stringify(value, null, 2));

/**
 * @param {string} label
 * @param {Child} content
 */
const captioned = (label, content) => h("figure", {}, h("figcaption", {}, label), content);

/**
 * @param {string} text
 * @param {ExistingFile} [existing]
 */
function wholeFile(text, existing) {
  if (existing?.content !== undefined)
    return captioned("It replaces the file that is there", diff(existing.content, text));
  if (existing?.exists === false) return captioned("A new file", diff("", text));
  const warning = existing
    ? "It replaces all of an existing file, whose content cannot be shown here."
    : "Skillgate cannot see this file. If it exists, all of its content is replaced.";
  return [h("p", { class: "notice ask" }, warning), captioned("The file's whole new content", diff("", text))];
}

/**
 * @param {string} tool
 * @param {unknown} input
 * @param {Action[]} actions
 * @param {ExistingFile} [existing]
 * @returns {Child}
 */
export function inputOf(tool, input, actions, existing) {
  if (!isObject(input))
    return tool === "apply_patch" ? patch(asText(input)) : h("pre", { class: "command" }, asText(input));
  const rest = new Map(Object.entries(input));
  /**
   * Takes the named members that are texts, so that they are not shown twice.
   * @param {string[]} names
   */
  const take = (names) =>
    names.flatMap((name) => {
      const value = rest.get(name);
      return typeof value === "string" && rest.delete(name) ? [value] : [];
    });

  const changes = take(tool === "apply_patch" ? PATCHES : []).map(patch);
  for (const names of REPLACEMENTS.filter((names) => names.every((name) => typeof rest.get(name) === "string"))) {
    const [before, after] = take(names);
    changes.push(diff(before, after));
  }
  const writes = actions.some(({ kind }) => kind === "write");
  const contents = take(writes ? ["content"] : []).map((text) => wholeFile(text, existing));
  const edits = rest.get("edits");
  const steps = Array.isArray(edits) && rest.delete("edits") ? edits.map((edit) => inputOf(tool, edit, [])) : [];
  return [
    take(COMMANDS).map((line) => markedCommand(line, actions)),
    take(PATHS).map((path) => h("pre", { class: "command path" }, path)),
    changes,
    contents,
    steps,
    rest.size > 0 && facts(Array.from(rest, ([name, value]) => [name, h("pre", {}, asText(value))])),
  ];
}

/**
 * The input that the rules judged, and then what the agent says of the call, which nobody has checked.
 * @param {Approval} request
 */
export function callOf({ tool, toolCall, actions, existingFile }) {
  const { rawInput, content, title } = toolCall;
  const sent = isObject(rawInput) ? Object.values(rawInput) : [rawInput ?? []].flat();
  const isKnown = sent.length > 0 && actions.length > 0;
  const side = (/** @type {unknown} */ text) => (text ? asText(text) : "");
  const shown = [...sent, existingFile?.content];
  const diffs = [content]
    .flat()
    .filter(isObject)
    .filter(
      ({ type, oldText, newText }) =>
        type === "diff" && [oldText, newText].some((text) => text && !shown.includes(text)),
    );
  return [
    sent.length > 0
      ? inputOf(tool, rawInput, actions, existingFile)
      : h("p", { class: "muted" }, "The call has no input."),
    !isKnown && title !== tool && facts([["The agent's own title for it", side(title)]]),
    diffs.map(({ path, oldText, newText }) =>
      captioned(`The agent's own account of the change to ${side(path)}`, diff(side(oldText), side(newText))),
    ),
  ];
}

/**
 * One line for a list. Of a long path it keeps the end.
 * @param {Approval} request
 * @param {number} characters
 */
export function gistOf({ tool, toolCall: { rawInput }, actions }, characters) {
  const named = (/** @type {string[]} */ names) =>
    names.map((name) => isObject(rawInput) && rawInput[name]).find((value) => typeof value === "string");
  const [command, path] = [named(COMMANDS), named(PATHS)];
  if (command === undefined && path !== undefined) return endOf(path, PATH_CHARACTERS);
  // The list names the tool already, and that is all that an MCP call's action says.
  const action = actions.find(({ text }) => text !== tool);
  return startOf(command ?? action?.text ?? JSON.stringify(rawInput ?? {}), characters);
}
