//! The secrets that one word shows by itself: named values, a URL's user, and tokens of a known
//! shape.

use super::{
    CUT, Cell, Mark, Marks, bytes, ends_with, is_blank, is_operator, names, part, span, starts_with,
};
use crate::text::{last_name, tail};

const LONGEST_NAME: usize = 64;
const SHORTEST_TOKEN: usize = 12;
/// A URL's user that is this long is a token.
const LONG_USER: usize = 20;
const KEY_HEADING: &str = "PRIVATE KEY-----";
/// Values that turn something on or off, as in `SKIP_AUTH=true`, and the dash for standard input.
const SETTINGS: &[&str] = &[
    "true", "false", "0", "1", "on", "off", "yes", "no", "none", "null", "-",
];

#[derive(Clone, Copy)]
pub struct Word<'a> {
    /// Without the quotes.
    pub cells: &'a [Cell],
    /// Whether a shell may read it again, so that its blanks and operators count even though they
    /// are quoted.
    pub may_run: bool,
}

/// A word of a simple command.
pub struct Argument {
    pub cells: Vec<Cell>,
    /// Its start, one character for each byte.
    pub text: String,
    pub may_run: bool,
}

impl Argument {
    pub fn word(&self) -> Word<'_> {
        Word {
            cells: &self.cells,
            may_run: self.may_run,
        }
    }

    /// The program that it would name.
    pub fn name(&self) -> &str {
        last_name(&self.text)
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-') && self.cells.len() > 1
    }
}

impl Word<'_> {
    pub fn hide_secrets(self, marks: &mut Marks) {
        let mut at = 0;
        let mut follows_a_letter = false;
        while let Some(cell) = self.cells.get(at) {
            let end = match cell.byte {
                b':' if self.has_at(at, "://") => self.hide_user(at, marks),
                b'=' | b':' if self.has_secret_name_before(at) => self.hide_value(at + 1, marks),
                b'P' if !self.may_run && self.has_at(at, KEY_HEADING) => self.hide_key(at, marks),
                byte if byte.is_ascii_alphabetic() && !follows_a_letter => {
                    self.hide_token(at, marks)
                }
                _ => at,
            };
            follows_a_letter = cell.byte.is_ascii_alphanumeric();
            at = end.max(at + 1);
        }
    }

    /// Hides from `start` to `end`, short of anything that could be a command. Returns where it
    /// stopped.
    pub fn hide(self, start: usize, end: usize, marks: &mut Marks) -> usize {
        let value = part(self.cells, start..end);
        let is_a_phrase = bytes(value).any(|byte| is_blank(byte) || byte == b'\n');
        let stops = |(at, byte): (usize, u8)| match byte {
            b'`' => true,
            b'$' | b'<' | b'>' if self.has_at(start + at + 1, "(") => true,
            _ if self.may_run => is_blank(byte) || is_operator(byte),
            _ => is_a_phrase && matches!(byte, b';' | b'&' | b'|' | b'\n'),
        };
        let value = part(
            value,
            0..bytes(value)
                .enumerate()
                .position(stops)
                .unwrap_or(value.len()),
        );
        // A rule's wildcard is no secret.
        if bytes(value).any(|byte| byte != b'*') && !is_setting_or_path(value) {
            marks.set(value, Mark::Secret);
        }
        start + value.len()
    }

    /// Hides the value at `start`, up to the next delimiter that is outside the value's own quotes.
    pub fn hide_value(self, start: usize, marks: &mut Marks) -> usize {
        let is_member = !ends_with(part(self.cells, 0..start), "=");
        let belongs = |cell: &&Cell| match cell.byte {
            _ if cell.quoted_from.is_some_and(|opening| opening >= start) => true,
            b',' | b'}' => !is_member,
            byte => {
                !is_blank(byte)
                    && !is_operator(byte)
                    && !matches!(byte, b'\'' | b'"' | b'`' | b'\\')
            }
        };
        self.hide(
            start,
            start + tail(self.cells, start).iter().take_while(belongs).count(),
            marks,
        )
    }

    /// The name that ends at `end`, and the byte before it.
    pub fn name_before(self, end: usize) -> (String, Option<u8>) {
        let before = part(self.cells, 0..end);
        let length = bytes(before)
            .rev()
            .take(LONGEST_NAME)
            .take_while(|&byte| names::is_name_byte(byte))
            .count();
        (
            bytes(tail(before, end - length)).map(char::from).collect(),
            bytes(before).rev().nth(length),
        )
    }

    fn has_at(self, at: usize, text: &str) -> bool {
        starts_with(tail(self.cells, at), text)
    }

    fn has_secret_name_before(self, separator: usize) -> bool {
        let (name, before) = self.name_before(separator);
        let quotes = |at: usize| self.cells.get(at).and_then(|cell| cell.quoted_from);
        if self.has_at(separator, "=") {
            return names::names_a_secret(&name)
                || (name == "key" && matches!(before, Some(b'?' | b'&')));
        }
        // Colons also appear in `image:tag` and the like, so one counts only in JSON and headers.
        let is_member = quotes(separator).is_none()
            && quotes(separator.saturating_sub(1))
                .or(quotes(separator + 1))
                .is_some();
        let lower = name.to_ascii_lowercase();
        let is_header =
            lower.starts_with("x-") || lower.ends_with("authorization") || lower == "private-token";
        let is_openssl_source = name == "pass" && before.is_none();
        (is_member || is_header || is_openssl_source) && names::names_a_secret(&name)
    }

    fn hide_user(self, colon: usize, marks: &mut Marks) -> usize {
        let start = colon + "://".len();
        let rest = tail(self.cells, start);
        let until = |ends: &[u8]| {
            part(
                rest,
                0..span(rest, |byte| !ends.contains(&byte) && !is_blank(byte)),
            )
        };
        let authority = until(b"/?#\n");
        // Letters after the colon are not a port, so assume a password with an unescaped `/`, `?`
        // or `#`.
        let port = tail(authority, span(authority, |byte| byte != b':') + 1);
        let is_port =
            bytes(port).all(|byte| !byte.is_ascii_alphabetic()) || starts_with(authority, "[");
        let authority = if is_port || bytes(authority).any(|byte| byte == b'@') {
            authority
        } else {
            until(b"\n")
        };
        // The `@` may have been cut off.
        let cut_short = || ends_with(authority, CUT).then_some(authority.len());
        let Some(length) = bytes(authority)
            .rposition(|byte| byte == b'@')
            .or_else(cut_short)
        else {
            return colon;
        };
        let user = span(part(authority, 0..length), |byte| byte != b':');
        let is_web = self
            .name_before(colon)
            .0
            .to_ascii_lowercase()
            .starts_with("http");
        let has_password = user + 1 < length;
        if is_web && (user >= LONG_USER || (!has_password && length < authority.len())) {
            self.hide(start, start + user, marks);
        }
        if has_password {
            self.hide(start + user + 1, start + length, marks)
        } else {
            colon
        }
    }

    /// Hides a PEM key's lines, separated by newlines or a literal `\n`.
    fn hide_key(self, heading: usize, marks: &mut Marks) -> usize {
        let start = heading + KEY_HEADING.len();
        let rest = tail(self.cells, start);
        let length = span(rest, |byte| {
            byte.is_ascii_alphanumeric() || b"+/=\\\r\n".contains(&byte)
        });
        if starts_with(tail(rest, length), "-") || starts_with(tail(rest, length), CUT) {
            marks.set(part(rest, 0..length), Mark::Secret);
        }
        start + length
    }

    fn hide_token(self, start: usize, marks: &mut Marks) -> usize {
        let rest = tail(self.cells, start);
        let Some((prefix, is_common)) =
            names::token_prefixes().find(|(prefix, _)| starts_with(rest, prefix))
        else {
            return start;
        };
        let rest = tail(rest, prefix.len());
        let token = part(
            rest,
            0..span(rest, |byte| {
                names::is_name_byte(byte) || (byte == b'/' && prefix.ends_with('/'))
            }),
        );
        let looks_random = || {
            let mut pieces = token.split(|cell| !cell.byte.is_ascii_alphanumeric());
            pieces.any(|piece| {
                piece.len() >= SHORTEST_TOKEN && !bytes(piece).all(|byte| byte.is_ascii_lowercase())
            }) || token.len() >= 2 * SHORTEST_TOKEN
                && bytes(token).all(|byte| byte.is_ascii_alphanumeric())
        };
        let is_token = if is_common {
            looks_random()
        } else {
            token.len() >= SHORTEST_TOKEN
        };
        if is_token || starts_with(tail(rest, token.len()), CUT) {
            marks.set(token, Mark::Secret);
        }
        start + prefix.len() + token.len()
    }
}

/// Base64 can start with `/` too, so an absolute path must have a dot.
fn is_setting_or_path(value: &[Cell]) -> bool {
    let is_plain = || {
        bytes(value)
            .skip(1)
            .all(|byte| names::is_name_byte(byte) || byte == b'/')
    };
    let is_absolute = starts_with(value, "/") && bytes(value).any(|byte| byte == b'.');
    SETTINGS.iter().any(|setting| {
        bytes(value)
            .map(|byte| byte.to_ascii_lowercase())
            .eq(setting.bytes())
    }) || ((is_absolute
        || ["~/", "./", "../"]
            .iter()
            .any(|start| starts_with(value, start)))
        && is_plain())
}
