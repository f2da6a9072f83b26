// Shows an edit line by line. Only unchanged lines are ever folded away, and the fold says how many.

import { h } from "../ui/dom.js";
import { counted } from "../ui/format.js";
import { disclosure } from "../ui/widgets.js";

/** @typedef {{ sign: " " | "-" | "+", lines: string[] }} Run */

const CONTEXT_LINES = 3;
const LINES_AT_A_GLANCE = 10;
/** Past this many pairs of lines, the changed stretch is shown as removed and added whole. */
const COMPARISONS = 1_000_000;
const STYLES = { " ": "same", "-": "removed", "+": "added" };

/**
 * @param {Run[]} runs
 * @param {Run["sign"]} sign
 * @param {string} line
 */
function extend(runs, sign, line) {
  const last = runs.at(-1);
  if (last?.sign === sign) last.lines.push(line);
  else runs.push({ sign, lines: [line] });
}

/**
 * By longest common subsequence.
 * @param {Run[]} runs
 * @param {string[]} old
 * @param {string[]} next
 */
function compare(runs, old, next) {
  let [i, j] = [0, 0];
  if (old.length * next.length <= COMPARISONS) {
    const width = next.length + 1;
    const common = new Uint16Array((old.length + 1) * width);
    for (let a = old.length - 1; a >= 0; a--) {
      for (let b = next.length - 1; b >= 0; b--) {
        const at = a * width + b;
        common[at] = old[a] === next[b] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
      }
    }
    while (i < old.length && j < next.length) {
      if (old[i] === next[j]) {
        extend(runs, " ", old[i++]);
        j++;
      } else if (common[(i + 1) * width + j] >= common[i * width + j + 1]) extend(runs, "-", old[i++]);
      else extend(runs, "+", next[j++]);
    }
  }
  old.slice(i).forEach((line) => extend(runs, "-", line));
  next.slice(j).forEach((line) => extend(runs, "+", line));
}

/**
 * @param {string} before
 * @param {string} after
 */
function runsOf(before, after) {
  const [old, next] = [before, after].map((text) => (text ? text.split("\n") : []));
  // The newline that ends both texts starts no further line.
  if ([old, next].every((lines) => !lines.at(-1))) [old, next].forEach((lines) => lines.pop());
  const shorter = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === next[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  /** @type {Run[]} */
  const runs = [];
  old.slice(0, head).forEach((line) => extend(runs, " ", line));
  compare(runs, old.slice(head, old.length - tail), next.slice(head, next.length - tail));
  old.slice(old.length - tail).forEach((line) => extend(runs, " ", line));
  return runs;
}

/**
 * A carriage return at a line's end hides nothing, so it gets a sign and no warning.
 * @param {Run["sign"]} sign
 * @param {string[]} lines
 */
const linesOf = (sign, lines) =>
  h("pre", { class: STYLES[sign] }, lines.map((line) => line.replace(/\r$/, "␍")).join("\n"));

/** @param {Run} run */
const block = ({ sign, lines }) =>
  linesOf(
    sign,
    lines.map((line) => `${sign} ${line}`),
  );

/**
 * Undefined for a text of one line.
 * @param {string} text
 */
function endingOf(text) {
  const [hasCrlf, hasLf] = [text.includes("\r\n"), /(?<!\r)\n/.test(text)];
  return hasCrlf ? (hasLf ? "mixed" : "CRLF") : hasLf ? "LF" : undefined;
}

/**
 * Where each text keeps to one line ending, a remark says so once, and the lines are shown without.
 * @param {string[]} texts
 */
function withoutEndings(...texts) {
  const endings = [...new Set(texts.flatMap((text) => endingOf(text) ?? []))];
  if (endings.includes("mixed") || !endings.includes("CRLF")) return { texts };
  const words = endings.length > 1 ? `Line endings change from ${endings.join(" to ")}.` : "Lines end in CRLF.";
  return {
    texts: texts.map((text) => text.replaceAll("\r\n", "\n")),
    remark: h("p", { class: "muted small endings" }, words),
  };
}

/** @param {Run} run */
function folded({ sign, lines }) {
  const middle = sign === " " ? lines.slice(CONTEXT_LINES, -CONTEXT_LINES) : [];
  if (middle.length <= CONTEXT_LINES) return block({ sign, lines });
  return [
    block({ sign, lines: lines.slice(0, CONTEXT_LINES) }),
    disclosure(counted(middle.length, "unchanged line"), () => block({ sign, lines: middle }), "fold"),
    block({ sign, lines: lines.slice(-CONTEXT_LINES) }),
  ];
}

/**
 * @param {string} before
 * @param {string} after
 */
export function diff(before, after) {
  const { texts, remark } = withoutEndings(before, after);
  const runs = runsOf(texts[0], texts[1]);
  const [removed, added] = ["-", "+"].map((sign) => runs.flatMap((run) => (run.sign === sign ? run.lines : [])).length);
  const words = runs.length === 0 ? "It is empty." : `${counted(removed, "line")} removed, ${added} added.`;
  const size = (runs.length === 0 || removed > LINES_AT_A_GLANCE) && h("p", { class: "muted small endings" }, words);
  return h("div", { class: "diff" }, size, remark, runs.map(folded));
}

/**
 * A patch is a diff already, and is only coloured.
 * @param {string} text
 */
export function patch(text) {
  /** @type {Run[]} */
  const runs = [];
  const { texts, remark } = withoutEndings(text);
  for (const line of texts[0].split("\n")) extend(runs, line[0] === "+" || line[0] === "-" ? line[0] : " ", line);
  return h(
    "div",
    { class: "diff" },
    remark,
    runs.map(({ sign, lines }) => linesOf(sign, lines)),
  );
}
