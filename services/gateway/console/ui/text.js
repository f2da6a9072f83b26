// Makes every character of a text visible.

/**
 * Controls, format characters (the bidirectional ones among them), blanks other than space, tab and newline, and all
 * else that draws nothing. Marks that pile up over their neighbours count from the third on.
 */
const UNSEEN = /(?:(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\uFFFC]|(?<=\p{M}{2})\p{M}){1,256}/u;

/** The joiners and selectors within a standard emoji draw a part of it. The lookahead is for speed. */
const EMOJI = /\p{Emoji_Presentation}\uFE0F(?!\u200D)|(?=\p{Emoji}\P{ASCII})\p{RGI_Emoji}/v;
const EMOJI_OR_UNSEEN = new RegExp(`${EMOJI.source}|(${UNSEEN.source})`, "gv");

/** Past this many, escapes are still spelt out, but get no element of their own. */
const HIGHLIGHTS = 1000;

/**
 * @param {string} text
 * @returns {string[]} Ordinary text and unseen runs, in turn.
 */
function split(text) {
  const pieces = [];
  let start = 0;
  for (const { 1: run, index } of UNSEEN.test(text) ? text.matchAll(EMOJI_OR_UNSEEN) : []) {
    if (!run) continue;
    pieces.push(text.slice(start, index), run);
    start = index + run.length;
  }
  return [...pieces, text.slice(start)];
}

/** @param {string} run */
function spell(run) {
  const code = (/** @type {string} */ character) => (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return Array.from(run, (character) => `\\u{${code(character)}}`).join("");
}

/**
 * For where no element can go, such as an attribute or an option.
 * @param {string} text
 */
export function plain(text) {
  return spellOdd(split(text));
}

/** @param {string[]} pieces Ordinary text and unseen runs, in turn. */
function spellOdd(pieces) {
  return pieces.map((piece, at) => (at % 2 ? spell(piece) : piece)).join("");
}

/** @param {string} text */
export const hasUnseen = (text) => split(text).length > 1;

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
export function visible(text) {
  const pieces = split(text);
  const rest = spellOdd(pieces.splice(2 * HIGHLIGHTS));
  const shown = pieces.map((piece, at) => {
    if (at % 2 === 0) return piece;
    const escape = document.createElement("span");
    escape.className = "escape";
    escape.textContent = spell(piece);
    return escape;
  });
  return [...shown, rest].filter((piece) => piece !== "");
}
