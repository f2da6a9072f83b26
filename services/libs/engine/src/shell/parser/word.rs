use std::{mem, rc::Rc};

use super::{Parser, SYNTAX_ERROR, WORD_ENDS, dollar::Quoting};
use crate::{
    scan::ByteSet,
    shell::syntax::{List, RawWord},
    text::{FIELDS, PIPE, QUOTE, TEXT, contains, head, quotation, tail},
};

const UNCLOSED_QUOTE: &str = "a quote is not closed";

fn stands_for_itself(byte: u8) -> bool {
    static SPECIAL: ByteSet = ByteSet::EMPTY.with(WORD_ENDS).with(b"\\'\"$`*?[{~");
    !SPECIAL.has(byte)
}

/// Whether the text as written has a `{` that is not part of a `${`, and after it a `,` or `..`.
fn may_hold_braces(source: &[u8]) -> bool {
    let opens =
        |&at: &usize| !head(source, at).ends_with(b"$") || head(source, at).ends_with(b"\\$");
    let open = memchr::memchr_iter(b'{', source).find(opens);
    open.is_some_and(|at| tail(source, at).contains(&b',') || contains(tail(source, at), b".."))
}

impl Parser<'_> {
    pub fn source(&self, start: usize) -> Rc<str> {
        quotation(self.since(start)).into()
    }

    pub fn required_word(&mut self) -> RawWord {
        self.skip_blanks();
        if !self.sees_word() {
            self.fail(SYNTAX_ERROR);
        }
        self.word()
    }

    /// Consumes bytes as they are written, backslash-newline included.
    fn raw_while(&mut self, wanted: impl Fn(u8) -> bool) -> &[u8] {
        let rest = self.rest();
        let length = rest
            .iter()
            .position(|&byte| !wanted(byte))
            .unwrap_or(rest.len());
        self.at += length;
        head(rest, length)
    }

    fn copy_while(&mut self, word: &mut RawWord, wanted: impl Fn(u8) -> bool) {
        word.text.extend_from_slice(self.raw_while(wanted));
    }

    pub fn word(&mut self) -> RawWord {
        let start = self.at;
        let mut word = RawWord {
            text: self.raw_while(stands_for_itself).to_vec(),
            ..RawWord::default()
        };
        let mut special = false;
        let outer_misleads = mem::take(&mut self.misleads_braces);
        while self.sees_word() {
            let Some(byte) = self.next() else { break };
            special |= !stands_for_itself(byte);
            match byte {
                b'\\' => self.escaped(&mut word),
                b'\'' => self.single_quoted(&mut word),
                b'"' => self.double_quoted(&mut word, Quoting::Double),
                b'$' => self.dollar(&mut word, Quoting::None),
                b'`' => self.backticks(&mut word, Quoting::None),
                b'<' | b'>' => self.process_substitution(&mut word, byte),
                _ => word.text.push(byte),
            }
            self.copy_while(&mut word, stands_for_itself);
        }
        if mem::replace(&mut self.misleads_braces, outer_misleads)
            && may_hold_braces(self.since(start))
        {
            self.doubt(
                start,
                "bash may expand these braces before it reads the quotes and \
                 expansions around them",
            );
        }
        if self.failed {
            word.text.push(FIELDS);
        }
        if special || self.failed {
            word.source = Some(self.source(start));
        }
        self.grow(2 * size_of::<RawWord>());
        word
    }

    fn escaped(&mut self, word: &mut RawWord) {
        let Some(byte) = self.next_raw() else {
            return self.fail(SYNTAX_ERROR);
        };
        word.text.extend([QUOTE, byte]);
        self.copy_while(word, |byte| byte & 0xC0 == 0x80);
        word.text.push(QUOTE);
    }

    pub fn single_quoted(&mut self, word: &mut RawWord) {
        word.text.push(QUOTE);
        self.copy_while(word, |byte| byte != b'\'');
        word.text.push(QUOTE);
        if self.next_raw().is_none() {
            self.fail(UNCLOSED_QUOTE);
        }
    }

    pub fn double_quoted(&mut self, word: &mut RawWord, quoting: Quoting) {
        word.text.push(QUOTE);
        loop {
            self.copy_while(word, |byte| !matches!(byte, b'"' | b'\\' | b'$' | b'`'));
            match self.next() {
                None => break self.fail(UNCLOSED_QUOTE),
                Some(b'"') => break,
                Some(b'$') => self.dollar(word, quoting),
                Some(b'`') => self.backticks(word, quoting),
                Some(b'\\') => match self.next_raw() {
                    Some(byte @ (b'$' | b'`' | b'"' | b'\\')) => word.text.push(byte),
                    other => word.text.extend([b'\\'].into_iter().chain(other)),
                },
                Some(byte) => word.text.push(byte),
            }
        }
        word.text.push(QUOTE);
    }

    /// The text of a `$'…'`. An escape whose meaning depends on the shell or the locale makes the
    /// rest unknown.
    pub fn ansi_quoted(&mut self, word: &mut RawWord) {
        word.text.push(QUOTE);
        let mut known = true;
        loop {
            let decoded = match self.next_raw() {
                None => break self.fail(UNCLOSED_QUOTE),
                Some(b'\'') => break,
                Some(b'\\') => self.ansi_escape(),
                byte => byte,
            };
            if known {
                word.text.push(decoded.unwrap_or(TEXT));
                known = decoded.is_some();
            }
        }
        word.text.push(QUOTE);
    }

    fn ansi_escape(&mut self) -> Option<u8> {
        match self.next_raw()? {
            b'a' => Some(0x07),
            b'b' => Some(0x08),
            b'e' | b'E' => Some(0x1B),
            b'f' => Some(0x0C),
            b'n' => Some(b'\n'),
            b'r' => Some(b'\r'),
            b't' => Some(b'\t'),
            b'v' => Some(0x0B),
            byte @ (b'\\' | b'\'' | b'"' | b'?') => Some(byte),
            b'x' => self.ascii_code(16, 2),
            b'u' => self.ascii_code(16, 4),
            b'U' => self.ascii_code(16, 8),
            b'0'..=b'7' => {
                self.at -= 1;
                self.ascii_code(8, 3)
            }
            _ => None,
        }
    }

    fn ascii_code(&mut self, radix: u32, most: usize) -> Option<u8> {
        let digits = self
            .rest()
            .iter()
            .take(most)
            .map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, code) = digits.fold((0, 0), |(count, code), digit| {
            (count + 1, code * radix + digit)
        });
        self.at += count;
        u8::try_from(code)
            .ok()
            .filter(|code| (1..0x80).contains(code))
    }

    /// `<(…)` or `>(…)`, after its first byte.
    pub fn process_substitution(&mut self, word: &mut RawWord, direction: u8) {
        let start = self.at - 1;
        self.expect("(");
        if self.sees("(") {
            self.doubt(start, "bash reads `((` here without parsing it");
        }
        word.nested.push(self.substitution());
        word.text.extend(if direction == b'<' {
            &[PIPE][..]
        } else {
            &[PIPE, PIPE]
        });
        self.bash_only(start);
    }

    /// The commands of a substitution, and its closing parenthesis.
    pub fn substitution(&mut self) -> List {
        let start = self.at;
        let outer_heredocs = mem::take(&mut self.pending);
        let outer = mem::replace(&mut self.in_substitution, true);
        let outer_substituted = self.substituted_heredoc.take();
        let list = self.list();
        self.expect(")");
        self.expect_no_pending_heredoc();
        if !outer_heredocs.is_empty() && self.since(start).contains(&b'\n') {
            self.doubt(
                start,
                "shells disagree on where the heredoc before it starts",
            );
        }
        self.pending = outer_heredocs;
        self.in_substitution = outer;
        self.substituted_heredoc = outer_substituted;
        list
    }

    /// A backtick substitution, after its first backtick.
    pub fn backticks(&mut self, word: &mut RawWord, quoting: Quoting) {
        let start = self.at - 1;
        let mut script = Vec::new();
        loop {
            match self.next() {
                None => break self.fail(UNCLOSED_QUOTE),
                Some(b'`') => break,
                Some(b'\\') => match self.next_raw() {
                    Some(byte @ (b'$' | b'`' | b'\\')) => script.push(byte),
                    Some(b'"') if quoting == Quoting::Double => script.push(b'"'),
                    other => {
                        if other == Some(b'"') && quoting != Quoting::None {
                            self.doubt(start, "shells disagree on what `\\\"` means here");
                        }
                        script.extend([b'\\'].into_iter().chain(other));
                    }
                },
                Some(byte) => script.push(byte),
            }
        }
        self.misleads_braces |= !quoting.splits() && self.since(start).contains(&b'"');
        word.nested
            .push(Parser::new(&script, self.depth, self.shared).script());
        word.text.push(quoting.output());
    }
}
