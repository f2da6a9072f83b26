//! Takes secrets and file contents out of a text, and leaves the rest of what ran.
//!
//! A text is split into words as a shell would split it, and only the literal bytes of one word are
//! hidden at a time. So an operator or a substitution is never under a mask. A quoted word may be a
//! script, and is split again.

mod clues;
mod command;
mod input;
mod lexer;
mod names;
#[cfg(test)]
mod tests;
mod word;

use std::borrow::Cow;

use lexer::Lexer;

/// Starts every credential that is made for one session.
pub const SESSION_TOKEN_PREFIX: &str = "sgs_";
/// Text past this limit is dropped.
const SCANNED_BYTES: usize = 32 << 10;
/// Ends a text that was cut, here or by the engine.
pub const CUT: &str = "…";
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

/// One for each byte of the text.
struct Marks(Vec<Mark>);

impl Marks {
    fn set(&mut self, cells: &[Cell], mark: Mark) {
        for cell in cells.iter().filter(|cell| cell.byte != EXPANSION) {
            if let Some(slot) = self.0.get_mut(cell.at).filter(|slot| **slot < mark) {
                *slot = mark;
            }
        }
    }

    fn apply(&self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut previous = Mark::Kept;
        for (at, character) in text.char_indices() {
            let mark = self.0.get(at).copied().unwrap_or(Mark::Unread);
            match mark {
                Mark::Unread => return shown + CUT,
                Mark::Kept => shown.push(character),
                _ if text.get(at..).is_some_and(|rest| rest.starts_with(CUT)) => {
                    shown.push(character)
                }
                _ if mark == previous => {}
                Mark::Secret => shown.push_str("***"),
                Mark::Contents => shown.push_str(OMITTED),
            }
            previous = mark;
        }
        shown
    }
}

/// A command line, or a sentence that may quote one.
pub fn script(text: &str) -> Cow<'_, str> {
    masked(text, |cells, marks| Lexer::new(cells, marks).read(cells))
}

/// A URL, path or name, with no shell syntax.
pub fn word(text: &str) -> Cow<'_, str> {
    masked(text, |cells, marks| {
        word::Word {
            cells,
            may_run: false,
        }
        .hide_secrets(marks)
    })
}

/// A rule, such as `Bash(curl -u ana:secret *)`.
pub fn rule(text: &str) -> Cow<'_, str> {
    let Some((tool, specifier)) = text.strip_suffix(')').and_then(|open| open.split_once('('))
    else {
        return script(text);
    };
    match script(specifier) {
        Cow::Borrowed(_) => text.into(),
        Cow::Owned(specifier) => format!("{tool}({specifier})").into(),
    }
}

/// Borrows the text if, and only if, it stays as it is.
fn masked(whole: &str, scan: impl FnOnce(&[Cell], &mut Marks)) -> Cow<'_, str> {
    let text = cut(whole.into(), SCANNED_BYTES);
    if !clues::are_in(&text) {
        return text;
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
    let mut marks = Marks(vec![Mark::Kept; cells.len()]);
    scan(&cells, &mut marks);
    if marks.0.iter().all(|mark| *mark == Mark::Kept) {
        text
    } else {
        marks.apply(&text).into()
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
