//! Marked text: UTF-8 in which bytes that UTF-8 never uses stand for word breaks, wildcards and
//! unknown values.
//!
//! No input can forge a mark, so words, paths and patterns are all plain byte strings that compare
//! and index cheaply.

use std::borrow::Cow;

use crate::scan::{ByteSet, any_byte};

/// The boundary between two words.
pub const BREAK: u8 = 0xFF;
/// A rule's wildcard, or the `*` of a glob.
pub const STAR: u8 = 0xFE;
/// A glob's `?` or `[…]`.
pub const ONE: u8 = 0xFD;
/// Unknown text that stays within its word.
pub const TEXT: u8 = 0xFC;
/// Unknown text that may become any number of words.
pub const FIELDS: u8 = 0xFB;
/// What a double-quoted `$(…)` prints.
pub const OUTPUT: u8 = 0xFA;
/// An unknown integer.
pub const NUMBER: u8 = 0xF9;
/// The name of a process substitution's pipe: once for `<(…)`, twice for `>(…)`.
pub const PIPE: u8 = 0xF8;
/// The home directory.
pub const HOME: u8 = 0xF7;
/// Stands on both sides of the name of a double-quoted variable, until expansion.
pub const VARIABLE: u8 = 0xF6;
/// Turns quoting on or off, until expansion.
pub const QUOTE: u8 = 0xF5;

pub fn is_mark(byte: u8) -> bool {
    byte >= QUOTE
}

pub fn is_unknown(byte: u8) -> bool {
    (PIPE..=STAR).contains(&byte)
}

pub fn is_glob(byte: u8) -> bool {
    matches!(byte, STAR | ONE)
}

/// Whether the mark could be any text at all, slashes included.
pub fn is_arbitrary(byte: u8) -> bool {
    matches!(byte, TEXT | FIELDS | OUTPUT)
}

pub fn has_unknown(text: &[u8]) -> bool {
    any_byte(text, is_unknown)
}

/// The text before its first unknown part.
pub fn known_prefix(text: &[u8]) -> &[u8] {
    if has_unknown(text) {
        text.split(|&byte| is_unknown(byte))
            .next()
            .unwrap_or_default()
    } else {
        text
    }
}

pub fn has_arbitrary(text: &[u8]) -> bool {
    text.iter().copied().any(is_arbitrary)
}

pub fn has_glob(text: &[u8]) -> bool {
    text.iter().copied().any(is_glob)
}

pub fn globs_as_text(text: &[u8]) -> Vec<u8> {
    let widen = |&byte: &u8| if is_glob(byte) { TEXT } else { byte };
    text.iter().map(widen).collect()
}

pub fn without_quotes(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|&byte| byte != QUOTE).collect()
}

/// A pattern in lower case, with each `*` as a wildcard.
pub fn starred(text: &str) -> Vec<u8> {
    let mark = |byte| if byte == b'*' { STAR } else { byte };
    text.bytes()
        .map(|byte| mark(byte.to_ascii_lowercase()))
        .collect()
}

pub fn first_word(words: &[u8]) -> &[u8] {
    words.split(|&byte| byte == BREAK).next().unwrap_or(words)
}

pub fn head<T>(items: &[T], end: usize) -> &[T] {
    items.get(..end).unwrap_or(items)
}

pub fn tail<T>(items: &[T], start: usize) -> &[T] {
    items.get(start..).unwrap_or_default()
}

pub fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (head(text, at), tail(text, at + 1)))
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn without_final_slashes(path: &[u8]) -> &[u8] {
    head(
        path,
        path.len() - path.iter().rev().take_while(|&&byte| byte == b'/').count(),
    )
}

/// Whether the last name in the path ends as a file's would: in a dot and a few letters or digits.
pub fn has_extension(path: &[u8]) -> bool {
    let name = tail(base_name(path), 1);
    let extension = memchr::memrchr(b'.', name).map_or(&[][..], |at| tail(name, at + 1));
    !extension.is_empty() && extension != b"d" && extension.iter().all(u8::is_ascii_alphanumeric)
}

pub fn is_name_byte(byte: u8) -> bool {
    static NAME: ByteSet = ByteSet::ALPHANUMERIC.with(b"_");
    NAME.has(byte)
}

/// The length of the shell identifier that `text` starts with.
pub fn name_length(text: &[u8]) -> usize {
    if text.first().is_some_and(u8::is_ascii_digit) {
        return 0;
    }
    text.iter().take_while(|&&byte| is_name_byte(byte)).count()
}

pub fn is_name(text: &[u8]) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

/// The name in `NAME=value` or `NAME+=value`.
pub fn assigned_name(word: &[u8]) -> Option<&[u8]> {
    let (name, rest) = word.split_at_checked(name_length(word))?;
    (!name.is_empty() && (rest.starts_with(b"=") || rest.starts_with(b"+="))).then_some(name)
}

pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Whether the text is an integer, known or not.
pub fn is_number(text: &[u8]) -> bool {
    let digits = text
        .strip_prefix(b"-")
        .or_else(|| text.strip_prefix(b"+"))
        .unwrap_or(text);
    !digits.is_empty()
        && digits
            .iter()
            .all(|&byte| byte.is_ascii_digit() || byte == NUMBER)
}

/// Whether `word` is in a table written as words separated by spaces.
pub fn listed(table: &str, word: &[u8]) -> bool {
    let table = table.as_bytes();
    let is_edge = |at: Option<usize>| {
        at.and_then(|at| table.get(at))
            .is_none_or(|byte| *byte == b' ')
    };
    let is_at = |at: usize| {
        is_edge(at.checked_sub(1))
            && is_edge(Some(at + word.len()))
            && tail(table, at).starts_with(word)
    };
    word.first()
        .is_some_and(|first| memchr::memchr_iter(*first, table).any(is_at) && !word.contains(&b' '))
}

/// As `lowercase`, without a copy if there is nothing to change.
pub fn in_lowercase(text: &[u8]) -> Cow<'_, [u8]> {
    if any_byte(text, |byte| !byte.is_ascii() | byte.is_ascii_uppercase()) {
        lowercase(text).into()
    } else {
        text.into()
    }
}

pub fn lowercase(text: &[u8]) -> Vec<u8> {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut lower = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        let letters = chunk.valid().chars().flat_map(char::to_lowercase);
        lower.extend(letters.collect::<String>().into_bytes());
        lower.extend_from_slice(chunk.invalid());
    }
    lower
}

/// Marked text as a person would read it.
pub fn show(text: &[u8]) -> String {
    if let Ok(plain) = str::from_utf8(text) {
        return plain.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        shown.push_str(chunk.valid());
        shown.extend(chunk.invalid().iter().map(|&byte| match byte {
            BREAK => ' ',
            STAR => '*',
            ONE => '?',
            HOME => '~',
            _ => '…',
        }));
    }
    shown
}

/// As `show`, without a copy if there is no mark.
pub fn into_shown(text: Vec<u8>) -> String {
    String::from_utf8(text).unwrap_or_else(|marked| show(marked.as_bytes()))
}

/// Cuts the text to about `limit` bytes, and marks the cut.
pub fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit));
        text.push('…');
    }
    text
}

/// As `show` then `clip`, without reading the part that is cut.
pub fn excerpt(text: &[u8], limit: usize) -> String {
    clip(show(head(text, limit + 4)), limit)
}

/// As much of the text as a reason quotes.
pub fn quotation(text: &[u8]) -> String {
    excerpt(text, crate::limits::QUOTED_BYTES)
}

/// Whether a shell, and a rule, read the byte as itself without quotes.
pub fn needs_no_quotes(byte: u8) -> bool {
    static BARE: ByteSet = ByteSet::ALPHANUMERIC.with(b"_-+=%@:,./");
    BARE.has(byte)
}

/// Appends known text, as UTF-8, so that a shell or a rule reads it back as one word.
pub fn push_quoted(line: &mut Vec<u8>, mut word: &[u8]) {
    if let Some(rest) = word.strip_prefix(&[HOME]) {
        line.extend_from_slice(if rest.is_empty() { b"~" } else { b"~/" });
        word = tail(rest, 1);
        if word.is_empty() {
            return;
        }
    }
    if (!word.is_empty() && word.iter().copied().all(needs_no_quotes))
        || matches!(word, b"[" | b"]")
    {
        return line.extend_from_slice(word);
    }
    line.push(b'\'');
    for part in show(word).as_bytes().split_inclusive(|&byte| byte == b'\'') {
        line.extend_from_slice(part);
        if part.ends_with(b"'") {
            line.extend_from_slice(br"\''");
        }
    }
    line.push(b'\'');
}
