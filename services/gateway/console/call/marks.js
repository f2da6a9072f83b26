// Shows a whole command, with the parts that the engine's actions name marked by their decisions.

/** @import { Action, Decision } from "../types.js" */
/** @import { Word } from "./words.js" */
import { h } from "../ui/dom.js";
import { commandsOf } from "./words.js";

/** A longer command is shown whole, but unmarked. */
const MARKED_CHARACTERS = 20_000;
const KEYWORDS = new Set(["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"]);
const STRICTEST_FIRST = /** @type {const} */ (["deny", "ask", "allow"]);

const COVERAGE = { allow: "covered", ask: "not covered", deny: "denied" };

/** @param {Word[]} words */
const piecesOf = (words) => words.flatMap(({ value }) => value.split(/[\s;&|()`'"]+/)).filter(Boolean);

/**
 * To be shown as covered, a command must be the action word for word. For a warning it is enough that it holds the
 * action's words in order, as a wrapper or a quoted script does.
 * @param {Action} action
 * @returns {(words: Word[]) => boolean}
 */
function commandMatcher({ text, decision }) {
  const [judged = [], ...nested] = commandsOf(text);
  if (decision === "allow") {
    const isSame = (/** @type {Word} */ word, /** @type {number} */ at) => word.value === judged[at].value;
    return (words) => nested.length === 0 && words.length === judged.length && words.every(isSame);
  }
  const wanted = piecesOf(judged).filter((piece) => !piece.includes("…"));
  return (words) => {
    let found = 0;
    for (const piece of piecesOf(words)) {
      const isVariable = found > 0 && piece.includes("$");
      const isInHome = piece.startsWith("~/") && wanted[found]?.endsWith(piece.slice(1));
      if (found < wanted.length && (piece === wanted[found] || isVariable || isInHome)) found++;
    }
    return found > 0 && found === wanted.length;
  };
}

/**
 * @param {Word} word
 * @param {Action} action
 */
function namesFile({ value }, action) {
  const isFile = action.kind === "read" || action.kind === "write";
  return isFile && (action.text === value || action.text.endsWith(`/${value.replace(/^[.~]\//, "")}`));
}

/**
 * In order, and never overlapping. Nothing is marked as covered unless all that is not has been found too.
 * @param {string} line
 * @param {Action[]} actions
 */
function marksOf(line, actions) {
  const commands = actions.filter(({ kind }) => kind === "command" || kind === "undetermined");
  const matchers = commands.map((action) => ({ action, matches: commandMatcher(action) }));
  const unplaced = new Set(actions.filter(({ decision }) => decision !== "allow"));
  /** @type {{ start: number, end: number, decision: Decision }[]} */
  const marks = [];
  for (const all of commandsOf(line)) {
    const words = all.slice(
      Math.max(
        0,
        all.findIndex(({ value }) => !KEYWORDS.has(value)),
      ),
    );
    const operands = words.filter(({ isTarget }) => !isTarget);
    const own = matchers.filter(({ matches }) => matches(operands)).map(({ action }) => action);
    let previous;
    for (const word of words) {
      const files = actions.filter(
        (action) => namesFile(word, action) && (word.isTarget || action.decision !== "allow"),
      );
      const about = word.isTarget ? files : [...own, ...files];
      about.forEach((action) => unplaced.delete(action));
      const decision = STRICTEST_FIRST.find((strict) => about.some((action) => action.decision === strict));
      const last = marks.at(-1);
      if (decision && decision === previous && last) last.end = word.end;
      else if (decision) marks.push({ start: word.start, end: word.end, decision });
      previous = decision;
    }
  }
  const isComplete = unplaced.size === 0;
  return { marks: marks.filter(({ decision }) => decision !== "allow" || isComplete), isComplete };
}

/**
 * A browser would end a line between an option's dash and its name.
 * @param {string} text
 */
function withWholeOptions(text) {
  return text
    .split(/(?<!\S)(--?\w{1,16})/)
    .map((piece, at) => (at % 2 ? h("span", { class: "option" }, piece) : piece));
}

/**
 * @param {string} line
 * @param {Action[]} actions
 */
export function markedCommand(line, actions) {
  if (line.length > MARKED_CHARACTERS) return h("pre", { class: "command" }, line);
  const { marks, isComplete } = marksOf(line, actions);
  const pieces = marks.map(({ start, end, decision }, at) => [
    line.slice(marks[at - 1]?.end ?? 0, start),
    h("mark", { class: decision, title: COVERAGE[decision] }, withWholeOptions(line.slice(start, end))),
  ]);
  const caveat = "Not all that is uncovered could be marked. See the list below.";
  return [
    h("pre", { class: "command" }, pieces, line.slice(marks.at(-1)?.end ?? 0)),
    marks.length > 0 && !isComplete && h("p", { class: "muted small" }, caveat),
  ];
}
