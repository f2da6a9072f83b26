//! Follows what `echo` and `printf` print, which is secret if it ends up where secrets go.

use super::{Cell, Marks, bytes, names, part, span, starts_with, word::Word};
use crate::text::{is_name_byte, tail};

/// What makes a text secret.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sink {
    /// A file of secrets, whose variables' names are still shown.
    File,
    /// A shell or the like reads it once a password has been taken from its start.
    FirstWord,
    Password,
}

/// The words that the commands of one script print.
#[derive(Default)]
pub struct Printed {
    words: Vec<Vec<Cell>>,
    /// Where those of the current pipeline start.
    start: usize,
    /// For each open group: where its pipeline starts, where it starts, and what reads it.
    groups: Vec<(usize, usize, Option<Sink>)>,
}

impl Printed {
    pub fn add(&mut self, words: Vec<Vec<Cell>>) {
        self.words.extend(words);
    }

    pub fn end_pipeline(&mut self) {
        self.start = self.words.len();
    }

    /// Removes what the current pipeline has printed so far.
    pub fn take(&mut self) -> Vec<Vec<Cell>> {
        self.words.split_off(self.start.min(self.words.len()))
    }

    /// `reader` is that of a process substitution.
    pub fn open_group(&mut self, reader: Option<Sink>) {
        self.groups.push((self.start, self.words.len(), reader));
        self.end_pipeline();
    }

    /// The group's output becomes that of its pipeline.
    pub fn close_group(&mut self, marks: &mut Marks) {
        if let Some((outer, own, reader)) = self.groups.pop() {
            if let Some(sink) = reader {
                self.start = own;
                hide(&self.take(), sink, marks);
            }
            self.start = outer;
        }
    }

    /// For a text that was cut inside a group.
    pub fn close_all(&mut self, marks: &mut Marks) {
        while !self.groups.is_empty() {
            self.close_group(marks);
        }
    }

    pub fn into_words(self) -> Vec<Vec<Cell>> {
        self.words
    }
}

pub fn hide(words: &[Vec<Cell>], sink: Sink, marks: &mut Marks) {
    for mut rest in words.iter().map(Vec::as_slice) {
        marks.fed = marks.fed.max(Some(sink));
        while !rest.is_empty() {
            let (line, after) = first_line(rest);
            rest = after;
            let start = if sink == Sink::File { name_of(line) } else { 0 };
            if is_format(tail(line, start)) {
                continue;
            }
            let word = Word {
                cells: line,
                may_run: sink == Sink::FirstWord,
            };
            word.hide(start, line.len(), marks);
            if sink == Sink::FirstWord {
                return;
            }
        }
    }
}

/// Splits at a newline, or at the `\n` that prints one.
fn first_line(text: &[Cell]) -> (&[Cell], &[Cell]) {
    let ending = |at: usize| {
        let found = ["\n", "\\n"]
            .into_iter()
            .find(|ending| starts_with(tail(text, at), ending))?;
        Some((part(text, 0..at), tail(text, at + found.len())))
    };
    (0..text.len()).find_map(ending).unwrap_or((text, &[]))
}

/// The length of `NAME=`, `export NAME=` or `name = ` at the start of a line.
fn name_of(line: &[Cell]) -> usize {
    let start = usize::from(starts_with(line, "export ")) * "export ".len();
    let name = span(tail(line, start), names::is_name_byte);
    if starts_with(tail(line, start + name), " = ") {
        return start + name + " = ".len();
    }
    let rest = tail(line, start + name);
    // Base64 ends in `=` too.
    let has_value = bytes(rest).any(|byte| byte != b'=');
    let is_variable = bytes(part(line, start..start + name)).all(|byte| !byte.is_ascii_lowercase());
    if starts_with(rest, "=") && (has_value || is_variable) {
        start + name + 1
    } else {
        0
    }
}

/// Whether it has only `printf`'s placeholders and punctuation, as `%s:%s` does.
fn is_format(text: &[Cell]) -> bool {
    let before = [0].into_iter().chain(bytes(text));
    bytes(text).any(|byte| byte == b'%')
        && bytes(text)
            .zip(before)
            .all(|(byte, before)| !is_name_byte(byte) || before == b'%')
}

/// Hides the new value in a script such as `s/^NAME=.*/NAME=value/`.
pub fn hide_replacement(script: &[Cell], marks: &mut Marks) {
    let (true, Some(delimiter)) = (starts_with(script, "s"), script.get(1)) else {
        return;
    };
    if let Some(replacement) = script.split(|cell| cell.byte == delimiter.byte).nth(2) {
        let word = Word {
            cells: replacement,
            may_run: false,
        };
        word.hide(name_of(replacement), replacement.len(), marks);
    }
}
