//! One word: its quotes, variables and substitutions.

use super::{Lexer, eat, take};
use crate::{
    mask::{Cell, EXPANSION, bytes, is_blank, is_operator, span, starts_with},
    text::{is_name_byte, tail},
};

/// It keeps the work linear.
const LOOK_AHEAD: usize = 256;

impl Lexer<'_> {
    /// Reads a word, without its quotes.
    pub(super) fn next_word(&mut self, rest: &mut &[Cell]) -> Vec<Cell> {
        take(rest, span(rest, is_blank));
        let mut word = Vec::new();
        // The opening quote, or `$` for `$'`, and where in the word it is.
        let mut quote: Option<(u8, usize)> = None;
        while let Some(&cell) = rest.first() {
            let (within, quoted_from) = quote.unzip();
            if within.is_none() && (is_blank(cell.byte) || is_operator(cell.byte)) {
                break;
            }
            if within.is_none() && eat(rest, "$'") {
                quote = Some((b'$', word.len()));
                continue;
            }
            if matches!(within, None | Some(b'"')) && self.expansion(rest) {
                word.push(Cell {
                    byte: EXPANSION,
                    quoted_from,
                    ..cell
                });
                continue;
            }
            take(rest, 1);
            match (within, cell.byte) {
                (None, b'\'' | b'"') => quote = Some((cell.byte, word.len())),
                (Some(b'\'' | b'$'), b'\'') | (Some(b'"'), b'"') => quote = None,
                (None | Some(b'"'), b'\\') if eat(rest, "\n") => {}
                (None | Some(b'$' | b'"'), b'\\')
                    if within.is_none()
                        || bytes(rest).take(1).any(|byte| b"\"'\\$`".contains(&byte)) =>
                {
                    let quoted_from = quoted_from.or(Some(word.len()));
                    word.extend(take(rest, 1).iter().map(|escaped| Cell {
                        quoted_from,
                        ..*escaped
                    }));
                }
                (_, byte) => {
                    match (within, byte) {
                        (None, b'[') => self.open_brackets += 1,
                        (None, b']' | b'}') => {
                            self.open_brackets = self.open_brackets.saturating_sub(1)
                        }
                        _ => {}
                    }
                    word.push(Cell {
                        quoted_from,
                        ..cell
                    });
                }
            }
        }
        word
    }

    /// Passes over a variable, or reads a substitution, if one comes next.
    pub(super) fn expansion(&mut self, rest: &mut &[Cell]) -> bool {
        let name = |cells: &[Cell]| span(cells, is_name_byte);
        let at = rest.first().map_or(0, |cell| cell.at);
        if eat(rest, "$(") {
            let printed = self.nested(rest, true).printed.into_words();
            self.substitutions.push((at, printed));
        } else if eat(rest, "`") {
            let script = self.read(take(rest, span(rest, |byte| byte != b'`')));
            self.substitutions.push((at, script.printed.into_words()));
            take(rest, 1);
        } else if eat(rest, "${") {
            take(rest, name(rest));
            self.open_brackets += usize::from(
                !eat(rest, "}")
                    && !bytes(rest)
                        .take(LOOK_AHEAD)
                        .take_while(|&byte| byte != b'<')
                        .any(|byte| byte == b'}'),
            );
        } else if starts_with(rest, "$") && name(tail(rest, 1)) > 0 {
            take(rest, 1 + name(tail(rest, 1)));
        } else {
            return false;
        }
        true
    }
}
