//! A single-pass bash parser that never backtracks over a nested construct.
//!
//! It does not return errors. A form that is not plain is noted as a doubt and parsed as well as it
//! can be; a syntax error is a doubt that also ends the input. Either way the commands already seen
//! stay in the tree, so that a deny rule still finds them.

mod compound;
mod condition;
mod dollar;
mod lists;
mod redirect;
mod word;

use super::syntax::{Doubt, List, Script};
use crate::{
    limits,
    scan::{ByteSet, any_byte},
    text::{head, quotation, tail},
};

const SYNTAX_ERROR: &str = "it is not valid shell syntax";
/// One doubt decides the verdict; the rest are only for the reader.
const MAX_DOUBTS: usize = 8;

/// Which shell's grammar a script may use.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Bash,
    Posix,
}

impl Dialect {
    pub fn of(shell: &str) -> Self {
        if shell == "sh" {
            Self::Posix
        } else {
            Self::Bash
        }
    }
}

/// Parses a script that is already `depth` levels deep, until its tree takes `room` bytes.
pub fn parse(input: &[u8], dialect: Dialect, depth: usize, room: usize) -> Script {
    let mut shared = Shared {
        script: Script::default(),
        dialect,
        room,
    };
    // Bash uses these two bytes as its own quoting marks, and its parser reads `$`, one of them and
    // `(` as `$(`.
    if any_byte(input, |byte| (byte == 0x01) | (byte == 0x7F)) {
        let text = quotation(input);
        shared.script.doubts.push(Doubt {
            text,
            why: "it holds a control character that bash can misread",
        });
    }
    shared.script.list = Parser::new(input, depth, &mut shared).script();
    shared.script
}

/// What a parser shares with those it starts for backticks and heredoc bodies.
struct Shared {
    script: Script,
    dialect: Dialect,
    room: usize,
}

struct Parser<'a> {
    input: &'a [u8],
    at: usize,
    depth: usize,
    failed: bool,
    in_substitution: bool,
    /// Where the innermost substitution's first heredoc is, once it has one.
    substituted_heredoc: Option<usize>,
    /// Whether the word being read nests quotes or braces in a way that bash's brace expansion does
    /// not follow.
    misleads_braces: bool,
    /// Heredocs whose bodies start at the next newline.
    pending: Vec<redirect::PendingHeredoc>,
    shared: &'a mut Shared,
}

const WORD_ENDS: &[u8] = b" \t\n;&|()<>";

fn ends_word(byte: u8) -> bool {
    static ENDS: ByteSet = ByteSet::EMPTY.with(WORD_ENDS);
    ENDS.has(byte)
}

impl<'a> Parser<'a> {
    fn new(input: &'a [u8], depth: usize, shared: &'a mut Shared) -> Self {
        // The words are copies of the text, and so is the input of an inner parser.
        shared.script.bytes += input.len();
        Self {
            input,
            at: 0,
            depth,
            failed: false,
            in_substitution: false,
            substituted_heredoc: None,
            misleads_braces: false,
            pending: Vec::new(),
            shared,
        }
    }

    fn script(&mut self) -> List {
        let list = self.list();
        if self.peek().is_some() {
            self.fail(SYNTAX_ERROR);
        }
        self.expect_no_pending_heredoc();
        list
    }

    fn rest(&self) -> &'a [u8] {
        tail(self.input, self.at)
    }

    fn since(&self, start: usize) -> &'a [u8] {
        tail(head(self.input, self.at), start)
    }

    /// The next byte. Backslash-newline is dropped here because bash drops it even inside operators
    /// and keywords.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        match self.input.get(self.at) {
            Some(b'\\') => self.peek_past_continuations(),
            next => next.copied(),
        }
    }

    #[cold]
    fn peek_past_continuations(&mut self) -> Option<u8> {
        loop {
            match self.rest() {
                [b'\\', b'\n', ..] => self.at += 2,
                rest => return rest.first().copied(),
            }
        }
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    /// The next byte even if it starts a backslash-newline.
    fn next_raw(&mut self) -> Option<u8> {
        self.rest().first().copied().inspect(|_| self.at += 1)
    }

    fn next_if(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.peek()
            .filter(|&byte| wanted(byte))
            .inspect(|_| self.at += 1)
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> Vec<u8> {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    /// Most attempts fail on the first byte, so only that comparison is inlined.
    #[inline]
    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token.bytes().next() && self.eat_whole(token)
    }

    #[inline(never)]
    fn eat_whole(&mut self, token: &str) -> bool {
        let start = self.at;
        let found = token.bytes().all(|byte| self.next() == Some(byte));
        if !found {
            self.at = start;
        }
        found
    }

    fn sees(&mut self, token: &str) -> bool {
        let start = self.at;
        let found = self.eat(token);
        self.at = start;
        found
    }

    fn sees_process_substitution(&mut self) -> bool {
        matches!(self.peek(), Some(b'<' | b'>')) && (self.sees("<(") || self.sees(">("))
    }

    fn sees_word(&mut self) -> bool {
        match self.peek() {
            Some(b'<' | b'>') => self.sees_process_substitution(),
            next => next.is_some_and(|byte| !ends_word(byte)),
        }
    }

    /// Consumes `word` if it stands alone and unquoted.
    #[inline]
    fn eat_word(&mut self, word: &str) -> bool {
        let start = self.at;
        let found = self.eat(word) && !self.sees_word();
        if !found {
            self.at = start;
        }
        found
    }

    fn expect(&mut self, token: &str) {
        if !self.eat(token) {
            self.fail(SYNTAX_ERROR);
        }
    }

    fn expect_word(&mut self, word: &str) {
        if !self.eat_word(word) {
            self.fail(SYNTAX_ERROR);
        }
    }

    /// Skips blanks and a comment, up to the end of the line.
    fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => {
                    return self.at +=
                        memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len());
                }
                _ => return,
            }
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.next_if(|byte| byte == b'\n').is_some() {
            self.read_heredocs();
            self.skip_blanks();
        }
    }

    /// Counts memory that the tree takes.
    fn grow(&mut self, bytes: usize) {
        self.shared.script.bytes += bytes;
        if self.shared.script.bytes > self.shared.room {
            self.fail("it has more parts than can be analysed");
        }
    }

    fn nested<T: Default>(&mut self, parse: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= limits::DEPTH {
            self.fail("it is nested too deeply");
            return T::default();
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Notes that the text from `start` to here is not plain.
    fn doubt(&mut self, start: usize, why: &'static str) {
        if !self.failed && self.shared.script.doubts.len() < MAX_DOUBTS {
            let text = quotation(self.since(start));
            self.shared.script.doubts.push(Doubt { text, why });
        }
    }

    fn bash_only(&mut self, start: usize) {
        if self.shared.dialect == Dialect::Posix {
            self.doubt(
                start,
                "it is not POSIX syntax, so what `sh` makes of it varies",
            );
        }
    }

    /// Gives up on the rest of the input.
    fn fail(&mut self, why: &'static str) {
        if !self.failed {
            let line = memchr::memrchr(
                b'\n',
                head(self.input, self.at.min(self.input.len().saturating_sub(1))),
            );
            self.at = self.input.len();
            self.doubt(line.map_or(0, |at| at + 1), why);
            self.failed = true;
        }
        self.at = self.input.len();
    }
}
