//! Takes secrets and file contents out of a text, and leaves the rest of what ran.
//!
//! A text is split into words as a shell would split it, and only the literal bytes of one word are
//! hidden at a time. So an operator or a substitution is never under a mask. A quoted word may be a
//! script, and is split again.

mod clues;
mod command;
mod files;
mod flow;
mod input;
mod lexer;
mod line;
mod names;
mod places;
mod sealed;
mod streams;
#[cfg(test)]
mod tests;
mod word;

use std::{borrow::Cow, collections::BTreeSet, ops::Range};

use flow::Sink;
use lexer::Lexer;
pub use line::{ActionTexts, Line, command_line};
pub use sealed::{SealedEntry, is_sealed, seal, secrets_in, without_digests};

use crate::Programs;

/// Starts every credential that is made for one session.
pub const SESSION_TOKEN_PREFIX: &str = "sgs_";
/// Text past this limit is dropped.
const SCANNED_BYTES: usize = 32 << 10;
/// How much of a call is kept once it has been answered.
pub const CALL_BYTES: usize = 4_096;
/// Ends a text that was cut, here or by the engine.
pub const CUT: &str = "…";
const SECRET: &str = "***";
pub const OMITTED: &str = "[omitted]";

/// A byte of the text, as one level of unquoting sees it.
#[derive(Clone, Copy)]
struct Cell {
    byte: u8,
    /// Its offset in the text.
    at: usize,
    /// Where in its word the quotes around it began.
    quoted_from: Option<usize>,
}

/// No flag, program or file name that is looked for is longer.
const MAX_KEYWORD_BYTES: usize = 128;

/// Stands in a word for a variable or a substitution.
const EXPANSION: u8 = 0;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Mark {
    Kept,
    Secret,
    Contents,
    /// Nested too deeply to be read, so the text ends here.
    Unread,
}

#[derive(Default)]
struct Marks {
    /// One for each byte of the text.
    each: Vec<Mark>,
    /// Where the substitutions start whose output is secret.
    secret_outputs: BTreeSet<usize>,
    /// The strictest reason for which printed text was hidden.
    fed: Option<Sink>,
}

impl Marks {
    fn set(&mut self, cells: &[Cell], mark: Mark) {
        for cell in cells {
            if cell.byte == EXPANSION {
                self.secret_outputs
                    .extend((mark == Mark::Secret).then_some(cell.at));
            } else if let Some(slot) = self.each.get_mut(cell.at).filter(|slot| **slot < mark) {
                *slot = mark;
            }
        }
    }

    fn apply(&self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut previous = Mark::Kept;
        for (at, character) in text.char_indices() {
            let mark = self.each.get(at).copied().unwrap_or(Mark::Unread);
            match mark {
                Mark::Unread => return shown + CUT,
                Mark::Kept => shown.push(character),
                _ if text.get(at..).is_some_and(|rest| rest.starts_with(CUT)) => {
                    shown.push(character)
                }
                _ if mark == previous => {}
                Mark::Secret => shown.push_str(SECRET),
                Mark::Contents => shown.push_str(OMITTED),
            }
            previous = mark;
        }
        shown
    }
}

/// A text, and what was found in it.
struct Scan<'t> {
    text: Cow<'t, str>,
    /// `None` if nothing is hidden.
    marks: Option<Marks>,
}

impl<'t> Scan<'t> {
    /// `output` is where all that the script prints goes.
    fn of_script(whole: &'t str, programs: &Programs, output: Option<Sink>) -> Self {
        // The end, which says where the output goes, is not read.
        let output = output.or((whole.len() > SCANNED_BYTES).then_some(Sink::File));
        let has_clues = |text: &str| output.is_some() || clues::are_in_script(text, programs);
        Self::new(whole, has_clues, |cells, marks| {
            Lexer::new(cells, programs, marks).read_all(cells, output)
        })
    }

    fn new(
        whole: &'t str,
        has_clues: impl FnOnce(&str) -> bool,
        scan: impl FnOnce(&[Cell], &mut Marks),
    ) -> Self {
        let text = cut(whole.into(), SCANNED_BYTES);
        if !has_clues(&text) {
            return Self { text, marks: None };
        }
        let cells: Vec<_> = text
            .bytes()
            .enumerate()
            .map(|(at, byte)| Cell {
                byte,
                at,
                quoted_from: None,
            })
            .collect();
        let mut marks = Marks {
            each: vec![Mark::Kept; cells.len()],
            ..Marks::default()
        };
        scan(&cells, &mut marks);
        let marks = Some(marks).filter(|it| it.each.iter().any(|mark| *mark != Mark::Kept));
        Self { text, marks }
    }

    fn fed(&self) -> Option<Sink> {
        self.marks.as_ref()?.fed
    }

    fn hidden(&self) -> Vec<Range<usize>> {
        let each = self.marks.as_ref().map_or(&[][..], |marks| &marks.each);
        let mut end = 0;
        let range = |run: &[Mark]| {
            let start = end;
            end += run.len();
            (run.first() != Some(&Mark::Kept)).then_some(start..end)
        };
        each.chunk_by(|one, next| one == next)
            .filter_map(range)
            .collect()
    }

    /// Borrows the text if, and only if, it stays as it is.
    fn shown(self) -> Cow<'t, str> {
        match self.marks {
            Some(marks) => marks.apply(&self.text).into(),
            None => self.text,
        }
    }
}

/// A command line, or a sentence that may quote one. Only the built-in programs are known.
pub fn script(text: &str) -> Cow<'_, str> {
    Scan::of_script(text, &Programs::default(), None).shown()
}

/// A URL, path or name, with no shell syntax.
pub fn word(text: &str) -> Cow<'_, str> {
    let scan = |cells: &[Cell], marks: &mut Marks| {
        word::Word {
            cells,
            may_run: false,
        }
        .hide_secrets(marks)
    };
    Scan::new(text, clues::are_in_word, scan).shown()
}

/// A rule, such as `Bash(curl -u ana:secret *)`.
pub fn rule(text: &str) -> Cow<'_, str> {
    in_specifier(text, script)
}

/// A rule's tool and its specifier.
fn split_rule(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(')')?.split_once('(')
}

fn in_specifier<'t>(rule: &'t str, mask: impl Fn(&'t str) -> Cow<'t, str>) -> Cow<'t, str> {
    let Some((tool, specifier)) = split_rule(rule) else {
        return mask(rule);
    };
    match mask(specifier) {
        Cow::Borrowed(_) => rule.into(),
        Cow::Owned(specifier) => format!("{tool}({specifier})").into(),
    }
}

/// The part of a text that masking reads.
pub fn scanned(text: &str) -> &str {
    text.get(..text.floor_char_boundary(SCANNED_BYTES))
        .unwrap_or(text)
}

pub fn cut(text: Cow<'_, str>, bytes: usize) -> Cow<'_, str> {
    match text.split_at_checked(text.floor_char_boundary(bytes)) {
        Some((kept, rest)) if !rest.is_empty() => [kept, CUT].concat().into(),
        _ => text,
    }
}

fn bytes(cells: &[Cell]) -> impl DoubleEndedIterator<Item = u8> + ExactSizeIterator + Clone {
    cells.iter().map(|cell| cell.byte)
}

/// The start of a word, with one character for each byte.
fn keyword_of(cells: &[Cell]) -> String {
    bytes(cells)
        .take(MAX_KEYWORD_BYTES)
        .map(char::from)
        .collect()
}

fn starts_with(cells: &[Cell], start: &str) -> bool {
    bytes(cells).take(start.len()).eq(start.bytes())
}

fn ends_with(cells: &[Cell], end: &str) -> bool {
    bytes(cells).rev().take(end.len()).eq(end.bytes().rev())
}

fn part(cells: &[Cell], range: std::ops::Range<usize>) -> &[Cell] {
    cells
        .get(range.start..range.end.min(cells.len()))
        .unwrap_or_default()
}

/// How many cells at the start pass the test.
fn span(cells: &[Cell], test: impl Fn(u8) -> bool) -> usize {
    bytes(cells).take_while(|&byte| test(byte)).count()
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_operator(byte: u8) -> bool {
    matches!(byte, b';' | b'&' | b'|' | b'\n' | b'(' | b')' | b'<' | b'>')
}
