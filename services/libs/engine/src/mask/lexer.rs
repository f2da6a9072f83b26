//! Splits a text into commands and words, and leaves out here-documents. It takes any text, also
//! one that was cut.

use super::{
    CUT, Cell, EXPANSION, Mark, Marks, bytes, command::Command, ends_with, input::SHELLS, is_blank,
    is_operator, part, span, starts_with, word::Word,
};
use crate::text::{is_name_byte, tail};

/// The nesting limit for substitutions and quotes.
const MAX_DEPTH: usize = 24;
/// These two keep the work linear.
const LOOK_AHEAD: usize = 256;
const MAX_SHIFTS: usize = 32;
const REDIRECTIONS: &[&str] = &[">&", "<&", "&>", ">|", ">", "<"];

pub struct Lexer<'a> {
    marks: &'a mut Marks,
    /// The text pipes something into a shell, so that any word of it may run.
    feeds_a_shell: bool,
    /// Within a substitution whose output is a script, as in `eval "$(…)"`.
    output_runs: bool,
    depth: usize,
    /// Within a quoted word or a script, which may be in any language.
    in_quotes: bool,
    /// Inside brackets, `<<` is a bit shift.
    open_brackets: usize,
    /// How often `<<` turned out to begin no here-document.
    shifts: usize,
}

struct Heredoc {
    delimiter: Vec<u8>,
    expands: bool,
    strips_tabs: bool,
    is_script: bool,
}

/// A line's heredocs and here-strings. The end of their pipeline shows whether they are scripts.
#[derive(Default)]
struct PendingInput {
    heredocs: Vec<Heredoc>,
    /// How many of them belong to earlier pipelines.
    settled: usize,
    strings: Vec<Vec<Cell>>,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &[Cell], marks: &'a mut Marks) -> Self {
        Self {
            marks,
            feeds_a_shell: pipes_into_a_shell(text),
            output_runs: false,
            depth: 0,
            in_quotes: false,
            open_brackets: 0,
            shifts: 0,
        }
    }

    pub fn read(&mut self, mut text: &[Cell]) {
        self.nested(&mut text, false);
    }

    fn read_script(&mut self, text: &[Cell]) {
        let outer = (self.in_quotes, self.output_runs);
        self.in_quotes = true;
        self.output_runs = false;
        self.read(text);
        (self.in_quotes, self.output_runs) = outer;
    }

    fn nested(&mut self, rest: &mut &[Cell], until_parenthesis: bool) {
        if self.depth == MAX_DEPTH {
            return self.marks.set(std::mem::take(rest), Mark::Unread);
        }
        let outer_brackets = std::mem::take(&mut self.open_brackets);
        self.depth += 1;
        self.commands(rest, until_parenthesis);
        self.depth -= 1;
        self.open_brackets = outer_brackets;
    }

    fn commands(&mut self, rest: &mut &[Cell], until_parenthesis: bool) {
        let mut command = Command::default();
        let mut fed = PendingInput::default();
        let mut parentheses = 0;
        let mut target_follows = false;
        // How many parentheses were open when arithmetic began.
        let mut arithmetic = (until_parenthesis && starts_with(rest, "(")).then_some(0);
        while let Some(&Cell { byte, .. }) = rest.first() {
            if eat(rest, "<<<") {
                fed.strings.push(self.next_word(rest));
            } else if arithmetic.is_none() && self.open_brackets == 0 && eat(rest, "<<") {
                let strips_tabs = eat(rest, "-");
                let word = self.next_word(rest);
                let expands = word.iter().all(|cell| cell.quoted_from.is_none());
                fed.heredocs.push(Heredoc {
                    delimiter: bytes(&word).collect(),
                    expands,
                    strips_tabs,
                    is_script: false,
                });
            } else if matches!(byte, b'<' | b'>' | b'&')
                && REDIRECTIONS.iter().any(|operator| eat(rest, operator))
            {
                target_follows = true;
            } else if eat(rest, "\\\n") {
            } else if eat(rest, "#") {
                let comment = take(rest, span(rest, |byte| byte != b'\n'));
                self.read(tail(
                    comment,
                    span(comment, |byte| byte == b'#' || is_blank(byte)),
                ));
            } else if is_blank(byte) {
                take(rest, 1);
            } else if is_operator(byte) {
                take(rest, 1);
                let pipes_on = matches!(byte, b'(' | b')') || (byte == b'|' && !eat(rest, "|"));
                self.settle(&mut fed, &std::mem::take(&mut command), pipes_on);
                target_follows = false;
                match byte {
                    b'\n' => std::mem::take(&mut fed)
                        .heredocs
                        .iter()
                        .for_each(|heredoc| self.body(rest, heredoc)),
                    b'(' => {
                        arithmetic = arithmetic.or(starts_with(rest, "(").then_some(parentheses));
                        parentheses += 1;
                    }
                    b')' if parentheses > 0 => {
                        parentheses -= 1;
                        arithmetic = arithmetic.filter(|&outside| outside < parentheses);
                    }
                    b')' if until_parenthesis => break,
                    _ => {}
                }
            } else {
                let outer =
                    std::mem::replace(&mut self.output_runs, command.input.next_word_runs());
                let cells = self.next_word(rest);
                self.output_runs = outer;
                let word = Word {
                    cells: &cells,
                    may_run: self.feeds_a_shell,
                };
                let is_descriptor = starts_with(rest, ">")
                    && matches!(cells.as_slice(), [only] if only.byte.is_ascii_digit());
                if std::mem::take(&mut target_follows) || is_descriptor {
                    word.hide_secrets(self.marks);
                } else {
                    command.take(word, self.in_quotes, self.marks);
                }
                if bytes(&cells)
                    .any(|byte| is_blank(byte) || is_operator(byte) || matches!(byte, b'\'' | b'"'))
                {
                    self.read_script(&cells);
                }
            }
        }
        self.settle(&mut fed, &command, false);
    }

    /// Ends a command, and decides whether its pipeline's input is a script or data.
    fn settle(&mut self, fed: &mut PendingInput, command: &Command, pipes_on: bool) {
        let runs = self.output_runs || command.input.is_script();
        if pipes_on && !runs {
            return;
        }
        fed.heredocs
            .iter_mut()
            .skip(fed.settled)
            .for_each(|heredoc| heredoc.is_script = runs);
        fed.settled = fed.heredocs.len();
        for string in fed.strings.drain(..) {
            if runs {
                self.read_script(&string)
            } else {
                self.marks.set(&string, Mark::Contents)
            }
        }
    }

    fn body(&mut self, rest: &mut &[Cell], heredoc: &Heredoc) {
        if self.shifts == MAX_SHIFTS {
            return;
        }
        let mut length = 0;
        let mut closing = None;
        for line in rest.split(|cell| cell.byte == b'\n') {
            let bare = tail(
                line,
                if heredoc.strips_tabs {
                    span(line, |byte| byte == b'\t')
                } else {
                    0
                },
            );
            // Within a substitution, bash also ends it at `EOF)`.
            if bytes(bare)
                .take_while(|&byte| byte != b')')
                .eq(heredoc.delimiter.iter().copied())
            {
                closing = Some(line.len() - bare.len() + heredoc.delimiter.len());
                break;
            }
            length += line.len() + 1;
        }
        let is_named = heredoc.delimiter.iter().any(u8::is_ascii_alphabetic);
        if closing.is_none() && (!is_named || (self.in_quotes && !ends_with(rest, CUT))) {
            self.shifts += 1;
            return;
        }
        let body = take(rest, length);
        take(rest, closing.unwrap_or_default());
        eat(rest, "\n");
        let mut body = part(body, 0..length.saturating_sub(1));
        if heredoc.is_script {
            return self.read_script(body);
        }
        while !body.is_empty() {
            let substitutes = starts_with(body, "$(") || starts_with(body, "`");
            if heredoc.expands && substitutes {
                self.expansion(&mut body);
            } else {
                let length = if starts_with(body, "\\") { 2 } else { 1 };
                self.marks.set(take(&mut body, length), Mark::Contents);
            }
        }
    }

    /// Reads a word, without its quotes.
    fn next_word(&mut self, rest: &mut &[Cell]) -> Vec<Cell> {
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
    fn expansion(&mut self, rest: &mut &[Cell]) -> bool {
        let name = |cells: &[Cell]| span(cells, is_name_byte);
        if eat(rest, "$(") {
            self.nested(rest, true);
        } else if eat(rest, "`") {
            self.read(take(rest, span(rest, |byte| byte != b'`')));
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

fn pipes_into_a_shell(text: &[Cell]) -> bool {
    text.split(|cell| cell.byte == b'|').skip(1).any(|stage| {
        let mut words = stage.split(|cell| is_blank(cell.byte) || is_operator(cell.byte));
        let program = words
            .find(|word| !word.is_empty() && !starts_with(word, "sudo"))
            .unwrap_or_default();
        let name = program
            .rsplit(|cell| cell.byte == b'/')
            .next()
            .unwrap_or_default();
        SHELLS.iter().any(|shell| bytes(name).eq(shell.bytes()))
    })
}

fn take<'a>(rest: &mut &'a [Cell], count: usize) -> &'a [Cell] {
    let taken = part(rest, 0..count);
    *rest = tail(rest, count);
    taken
}

fn eat(rest: &mut &[Cell], start: &str) -> bool {
    starts_with(rest, start) && !take(rest, start.len()).is_empty()
}
