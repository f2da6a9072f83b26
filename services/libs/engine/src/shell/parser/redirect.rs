use std::mem;

use super::{Parser, dollar::Quoting};
use crate::{
    shell::syntax::{Descriptor, Operator, RawWord, Redirect},
    text::{contains, is_mark, is_name_byte, split_once, tail, without_quotes},
};

const UNCLOSED_HEREDOC: &str = "a heredoc is not closed";

/// Longer operators come before their prefixes. The flag marks those that POSIX has.
const OPERATORS: &[(&str, Operator, bool)] = &[
    ("<<<", Operator::HereString, false),
    ("<>", Operator::ReadWrite, true),
    ("<&", Operator::DuplicateInput, true),
    ("<", Operator::Read, true),
    (">&", Operator::DuplicateOutput, true),
    (">>", Operator::Write, true),
    (">|", Operator::Write, true),
    (">", Operator::Write, true),
    ("&>>", Operator::Write, false),
    ("&>", Operator::Write, false),
];

pub struct PendingHeredoc {
    delimiter: Vec<u8>,
    strips_tabs: bool,
    quoted: bool,
    body: usize,
}

impl<'a> Parser<'a> {
    #[inline]
    pub fn redirect(&mut self) -> Option<Redirect> {
        if matches!(self.peek()?, b'<' | b'>' | b'&' | b'{' | b'0'..=b'9') {
            self.try_redirect()
        } else {
            None
        }
    }

    fn try_redirect(&mut self) -> Option<Redirect> {
        let start = self.at;
        let redirect = self
            .descriptor(start)
            .and_then(|descriptor| self.operator_and_target(start, descriptor));
        if redirect.is_none() && !self.failed {
            self.at = start;
        }
        redirect
    }

    fn descriptor(&mut self, start: usize) -> Option<Descriptor> {
        let descriptor = if self.eat("{") {
            let named = !self.take_while(is_name_byte).is_empty();
            if named && self.sees("[") {
                self.doubt(
                    start,
                    "in a descriptor's name, a subscript is evaluated as code",
                );
            }
            (named && self.eat("}")).then_some(Descriptor::Other)?
        } else {
            match self.take_while(|byte| byte.is_ascii_digit()).as_slice() {
                [] => return Some(Descriptor::Default),
                [digit] => Descriptor::Digit(digit - b'0'),
                _ => Descriptor::Other,
            }
        };
        matches!(self.peek(), Some(b'<' | b'>')).then_some(descriptor)
    }

    fn operator_and_target(&mut self, start: usize, descriptor: Descriptor) -> Option<Redirect> {
        if self.sees_process_substitution() {
            return None;
        }
        if !self.sees("<<<") && self.eat("<<") {
            return Some(self.heredoc(descriptor));
        }
        let &(_, operator, posix) = OPERATORS.iter().find(|(token, ..)| self.eat(token))?;
        if !posix {
            self.bash_only(start);
        }
        self.skip_blanks();
        // Bash ends the word at this dash: `>&-rm x` closes the output and runs `rm`.
        let target = if matches!(
            operator,
            Operator::DuplicateInput | Operator::DuplicateOutput
        ) && self.eat("-")
        {
            if self.sees_word() {
                self.doubt(start, "shells disagree on what follows this dash");
            }
            RawWord {
                text: b"-".to_vec(),
                ..RawWord::default()
            }
        } else {
            self.required_word()
        };
        Some(Redirect {
            descriptor,
            operator,
            target,
        })
    }

    fn heredoc(&mut self, descriptor: Descriptor) -> Redirect {
        if self.in_substitution {
            self.substituted_heredoc.get_or_insert(self.at - "<<".len());
        }
        let strips_tabs = self.eat("-");
        let start = self.at;
        let target = self.required_word();
        let delimiter = without_quotes(&target.text);
        let quoted = delimiter.len() < target.text.len();
        // Bash uses 0x01 and 0x7F as internal quoting marks, and leaves them in when comparing
        // delimiters.
        let odd = delimiter
            .iter()
            .any(|&byte| is_mark(byte) || byte.is_ascii_control());
        if odd || contains(self.since(start), b"$") {
            self.fail("the heredoc's delimiter is not plain text");
        }
        let body = self.shared.script.heredocs.len();
        self.shared.script.heredocs.push(RawWord::default());
        self.pending.push(PendingHeredoc {
            delimiter,
            strips_tabs,
            quoted,
            body,
        });
        Redirect {
            descriptor,
            operator: Operator::Heredoc { body, quoted },
            target,
        }
    }

    /// Bash 5.2 prints a substitution's tree and runs that text, in which a `;` after a heredoc is
    /// lost: `a; b` runs as `a b`. So a heredoc there may be followed only by the simple commands
    /// of its own chain.
    pub fn doubt_after_substituted_heredoc(&mut self) {
        if let Some(start) = self.substituted_heredoc.take() {
            self.doubt(
                start,
                "bash can misread what follows a heredoc in a substitution",
            );
        }
    }

    pub fn expect_no_pending_heredoc(&mut self) {
        if !self.pending.is_empty() {
            self.fail(UNCLOSED_HEREDOC);
        }
    }

    /// Reads the bodies that start after the newline just consumed.
    pub fn read_heredocs(&mut self) {
        for heredoc in mem::take(&mut self.pending) {
            let start = self.at;
            let text = self.heredoc_text(&heredoc);
            let body =
                Parser::new(&text, self.depth, self.shared).nested(Parser::heredoc_expansions);
            // Bash joins a body's lines first. Dash does not, inside a substitution's quotes and
            // comments.
            if !body.nested.is_empty() && contains(self.since(start), b"\\\n") {
                self.bash_only(start);
            }
            if let Some(slot) = self.shared.script.heredocs.get_mut(heredoc.body) {
                *slot = body;
            }
        }
    }

    fn raw_line(&mut self) -> &'a [u8] {
        let line = split_once(self.rest(), b'\n').map_or(self.rest(), |(line, _)| line);
        self.at = self.input.len().min(self.at + line.len() + 1);
        line
    }

    /// Consumes a body and its delimiter, and returns the text that the shell would expand.
    fn heredoc_text(&mut self, heredoc: &PendingHeredoc) -> Vec<u8> {
        let mut text = Vec::new();
        let mut joined = Vec::new();
        while !self.rest().is_empty() {
            let start = self.at;
            let mut line = self.raw_line();
            let continues =
                |line: &[u8]| line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
            let continued = !heredoc.quoted && continues(line);
            if continued {
                joined.clear();
                while continues(line) {
                    joined.extend(line.strip_suffix(b"\\").unwrap_or(line));
                    line = self.raw_line();
                }
                joined.extend(line);
                line = &joined;
            }
            if heredoc.strips_tabs {
                line = tail(line, line.iter().take_while(|&&byte| byte == b'\t').count());
            }
            let after = line.strip_prefix(heredoc.delimiter.as_slice());
            // Inside `$(…)`, bash also ends the body at a line such as `EOF)`.
            if after.is_some_and(|after| {
                (continued && after.is_empty()) || (self.in_substitution && after.contains(&b')'))
            }) {
                self.doubt(
                    start,
                    "shells disagree on whether this line ends the heredoc",
                );
            }
            if after.is_some_and(<[u8]>::is_empty) {
                return text;
            }
            if !heredoc.quoted {
                text.extend(line);
                text.push(b'\n');
            }
        }
        self.fail(UNCLOSED_HEREDOC);
        text
    }

    /// The expansions in an unquoted body. Its literal text is of no interest and is left out.
    fn heredoc_expansions(&mut self) -> RawWord {
        let mut body = RawWord::default();
        while let Some(byte) = self.next() {
            match byte {
                b'\\' => self.at = self.input.len().min(self.at + 1),
                b'$' => self.dollar(&mut body, Quoting::Heredoc),
                b'`' => self.backticks(&mut body, Quoting::Heredoc),
                _ => {}
            }
        }
        body
    }
}
