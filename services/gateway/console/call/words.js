// Splits a shell line far enough to point at its parts. The engine judges it; nothing here decides anything.

/** @typedef {{ start: number, end: number, value: string, isTarget: boolean }} Word A target follows `<` or `>`. */

const SEPARATOR = /[;&|()`\n]/;
const PIECE =
  /[ \t]+|#[^\n]*|\d*(?:<<|[<>]&|&>>?|>[>|]?|<)|[;&|()`\n]|(?:[^ \t;&|()`\n<>'"\\]|'[^']*'|"(?:[^"\\]|\\.)*"|\\.)+/sy;

/** @param {string} word */
function unquote(word) {
  return word.replace(/'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/gs, (_, single, double, escaped) => {
    return single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped;
  });
}

/**
 * The words of each simple command. It stops where quoting follows other rules, as in a here-document.
 * @param {string} line
 * @returns {Word[][]}
 */
export function commandsOf(line) {
  /** @type {Word[][]} */
  const commands = [[]];
  let isTarget = false;
  PIECE.lastIndex = 0;
  for (let found; (found = PIECE.exec(line));) {
    const [text] = found;
    if (/^\d*<<$/.test(text) || text.includes("$'")) break;
    if (text.length === 1 && SEPARATOR.test(text)) commands.push([]);
    else if (/^[\d&]*[<>]/.test(text)) isTarget = true;
    else if (!/^[ \t#]/.test(text)) {
      commands.at(-1)?.push({ start: found.index, end: PIECE.lastIndex, value: unquote(text), isTarget });
      isTarget = false;
    }
  }
  return commands.filter((words) => words.length > 0);
}
