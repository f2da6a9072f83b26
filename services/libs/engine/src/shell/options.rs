//! Reads a program's arguments as `getopt` would, against a table of its options.
//!
//! A table lists options separated by spaces. The last character says what follows an option:
//!
//! | | |
//! |---|---|
//! | none | nothing |
//! | `=` | a value, attached or as the next word |
//! | `?` | a value only if attached |
//! | `!` | a value that must be attached, because versions of the program differ otherwise |
//! | `_` | a value that must be the next word, because the program reads attached letters as more options |
//! | `<`, `>` | as `=`, and the value is a file that is read, or written |
//!
//! `-#` stands for a number used as an option, as in `head -5`.

use crate::facts::Word;
use crate::text::{head, is_number, is_unknown, split_once, tail};

pub(super) fn has_option(table: &'static str, name: &str) -> bool {
    look_up(table, name.as_bytes()).is_some()
}

fn look_up(table: &'static str, wanted: &[u8]) -> Option<(&'static str, Takes)> {
    let mut start = 0;
    for entry in table.as_bytes().split(|&byte| byte == b' ') {
        let (name, takes) = match entry {
            [name @ .., b'='] => (name, Takes::Value),
            [name @ .., b'?'] => (name, Takes::AttachedValue),
            [name @ .., b'!'] => (name, Takes::RequiredAttachedValue),
            [name @ .., b'_'] => (name, Takes::SeparateValue),
            [name @ .., b'<'] => (name, Takes::FileRead),
            [name @ .., b'>'] => (name, Takes::FileWritten),
            name => (name, Takes::Nothing),
        };
        if name.last() == wanted.last() && name == wanted {
            return Some((table.get(start..start + name.len())?, takes));
        }
        start += entry.len() + 1;
    }
    None
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    Value,
    AttachedValue,
    RequiredAttachedValue,
    SeparateValue,
    FileRead,
    FileWritten,
}

#[derive(Debug)]
pub(super) enum Argument<'w> {
    Operand(&'w Word),
    Option {
        name: &'static str,
        takes: Takes,
        value: Option<Word>,
    },
    /// An option that is not in the table, or that lacks its value.
    Unlisted(&'w Word),
}

pub(super) struct Arguments<'w> {
    words: &'w [Word],
    tables: [&'static str; 2],
    /// The index of the next word.
    pub position: usize,
    /// Whether `--` has been passed.
    pub options_ended: bool,
    /// The word being read as a cluster of short options, and its letters still to read.
    cluster: Option<(&'w Word, &'w [u8])>,
}

impl<'w> Arguments<'w> {
    pub fn new(words: &'w [Word], tables: [&'static str; 2]) -> Self {
        Self { words, tables, position: 0, options_ended: false, cluster: None }
    }

    fn look_up(&self, wanted: &[u8]) -> Option<(&'static str, Takes)> {
        self.tables.iter().find_map(|table| look_up(table, wanted))
    }

    /// Whether the value just read was a word of its own.
    pub fn is_separate(&self, value: &Word) -> bool {
        head(self.words, self.position).last().is_some_and(|word| word.text == value.text)
    }

    fn next_word(&mut self) -> Option<&'w Word> {
        self.words.get(self.position).inspect(|_| self.position += 1)
    }

    fn option(
        &mut self,
        word: &'w Word,
        found: Option<(&'static str, Takes)>,
        attached: Option<&[u8]>,
    ) -> Argument<'w> {
        let Some((name, takes)) = found else { return Argument::Unlisted(word) };
        let value = match (takes, attached) {
            (Takes::Nothing | Takes::SeparateValue, Some(_)) | (Takes::RequiredAttachedValue, None) => {
                return Argument::Unlisted(word);
            }
            (_, Some(text)) => Some(Word { text: text.to_vec(), splits: word.splits, source: None }),
            (Takes::Nothing | Takes::AttachedValue, None) => None,
            (_, None) => match self.next_word() {
                Some(value) => Some(value.clone()),
                None => return Argument::Unlisted(word),
            },
        };
        Argument::Option { name, takes, value }
    }

    fn short_option(&mut self, word: &'w Word, letters: &'w [u8]) -> Argument<'w> {
        let (letter, rest) = (letters.first().copied().unwrap_or_default(), tail(letters, 1));
        let found = self.look_up(&[b'-', letter]).filter(|_| letter != b'#');
        match found {
            Some((_, Takes::Nothing)) => {
                self.cluster = (!rest.is_empty()).then_some((word, rest));
                self.option(word, found, None)
            }
            // If the attached text turns out empty, the next word becomes the value.
            Some(_) if !rest.is_empty() && rest.iter().copied().all(is_unknown) && !is_number(rest) => {
                Argument::Unlisted(word)
            }
            _ => self.option(word, found, (!rest.is_empty()).then_some(rest)),
        }
    }
}

impl<'w> Iterator for Arguments<'w> {
    type Item = Argument<'w>;

    fn next(&mut self) -> Option<Argument<'w>> {
        if let Some((word, letters)) = self.cluster.take() {
            return Some(self.short_option(word, letters));
        }
        let word = self.next_word()?;
        Some(match word.text.as_slice() {
            _ if self.options_ended => Argument::Operand(word),
            b"--" => {
                self.options_ended = true;
                return self.next();
            }
            text @ [b'-', b'-', ..] => {
                let value = split_once(text, b'=').map(|(_, value)| value);
                let name = head(text, text.len() - value.map_or(0, |value| value.len() + 1));
                self.option(word, self.look_up(name), value)
            }
            text @ [b'-', _, ..] if is_number(text) && self.look_up(b"-#").is_some() => {
                Argument::Option { name: "-#", takes: Takes::Nothing, value: None }
            }
            [b'-', letters @ ..] if !letters.is_empty() => self.short_option(word, letters),
            _ => Argument::Operand(word),
        })
    }
}
