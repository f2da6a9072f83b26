//! Splits a text into commands and words, and leaves out here-documents. It takes any text, also
//! one that was cut.

mod words;

use super::{
    CUT, Cell, Mark, Marks, bytes,
    command::Command,
    ends_with,
    flow::{self, Printed, Sink},
    input::SHELLS,
    is_blank, is_operator, keyword_of, part, span, starts_with,
    word::Word,
};
use crate::{Programs, text::tail};

/// The nesting limit for substitutions and quotes.
const MAX_DEPTH: usize = 24;
/// It keeps the work linear.
const MAX_SHIFTS: usize = 32;
const REDIRECTIONS: &[&str] = &[">&", "<&", "&>", ">|", ">", "<"];

pub struct Lexer<'a> {
    marks: &'a mut Marks,
    programs: &'a Programs,
    /// Where each substitution starts, and what it prints. Inner ones come first.
    substitutions: Vec<(usize, Vec<Vec<Cell>>)>,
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
    starts_with_a_secret: bool,
}

/// A line's heredocs and here-strings. The end of their pipeline shows whether they are scripts.
#[derive(Default)]
struct PendingInput {
    heredocs: Vec<Heredoc>,
    /// How many of them belong to earlier pipelines.
    settled: usize,
    strings: Vec<Vec<Cell>>,
}

/// What a script does with its standard streams.
#[derive(Default)]
struct Script {
    reads: Option<Sink>,
    printed: Printed,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &[Cell], programs: &'a Programs, marks: &'a mut Marks) -> Self {
        Self {
            marks,
            programs,
            substitutions: Vec::new(),
            feeds_a_shell: pipes_into_a_shell(text),
            output_runs: false,
            depth: 0,
            in_quotes: false,
            open_brackets: 0,
            shifts: 0,
        }
    }

    /// `output` is where all that the text prints goes.
    pub fn read_all(mut self, text: &[Cell], output: Option<Sink>) {
        let printed = self.read(text).printed.into_words();
        if let Some(sink) = output {
            flow::hide(&printed, sink, self.marks);
        }
        for (at, printed) in self.substitutions.iter().rev() {
            // A sentence quotes a command in backticks.
            let is_secret = self.marks.secret_outputs.contains(at);
            if let Some(sink) = is_secret.then_some(Sink::Password).or(output) {
                flow::hide(printed, sink, self.marks);
            }
        }
    }

    fn read(&mut self, mut text: &[Cell]) -> Script {
        self.nested(&mut text, false)
    }

    fn read_script(&mut self, text: &[Cell]) -> Script {
        let outer = (self.in_quotes, self.output_runs);
        self.in_quotes = true;
        self.output_runs = false;
        let script = self.read(text);
        (self.in_quotes, self.output_runs) = outer;
        script
    }

    fn nested(&mut self, rest: &mut &[Cell], until_parenthesis: bool) -> Script {
        if self.depth == MAX_DEPTH {
            self.marks.set(std::mem::take(rest), Mark::Unread);
            return Script::default();
        }
        let outer_brackets = std::mem::take(&mut self.open_brackets);
        self.depth += 1;
        let script = self.commands(rest, until_parenthesis);
        self.depth -= 1;
        self.open_brackets = outer_brackets;
        script
    }

    fn commands(&mut self, rest: &mut &[Cell], until_parenthesis: bool) -> Script {
        let mut script = Script::default();
        let mut command = Command::default();
        let mut fed = PendingInput::default();
        let mut parentheses = 0;
        // The first byte of a redirection whose target comes next.
        let mut redirection = None;
        let mut follows_a_pipe = false;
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
                    starts_with_a_secret: false,
                });
            } else if matches!(byte, b'<' | b'>' | b'&')
                && REDIRECTIONS.iter().any(|operator| eat(rest, operator))
            {
                redirection = Some(byte);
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
                let pipes = byte == b'|' && !eat(rest, "|");
                let pipes_on = pipes || matches!(byte, b'(' | b')');
                let finished = std::mem::take(&mut command);
                let input = self.settle(&mut script, &mut fed, finished, pipes_on);
                let is_read = redirection.take() == Some(b'<');
                match byte {
                    b'(' => script.printed.open_group(input.filter(|_| is_read)),
                    b')' => script.printed.close_group(self.marks),
                    // A pipeline goes on past a newline, and `|&` is a pipe too.
                    _ if pipes => _ = take(rest, usize::from(starts_with(rest, "&"))),
                    _ if follows_a_pipe && byte == b'\n' => {}
                    _ => script.printed.end_pipeline(),
                }
                follows_a_pipe = pipes || (follows_a_pipe && byte == b'\n');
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
                follows_a_pipe = false;
                if let Some(operator) = redirection.take() {
                    word.hide_secrets(self.marks);
                    if operator != b'<' {
                        command.redirect_to(&cells);
                    }
                } else if !is_descriptor {
                    if command.is_at_start() {
                        match keyword_of(&cells).as_str() {
                            "{" | "if" | "do" => script.printed.open_group(None),
                            "}" | "fi" | "done" => script.printed.close_group(self.marks),
                            _ => {}
                        }
                    }
                    command.take(word, self.in_quotes, self.marks);
                }
                if bytes(&cells)
                    .any(|byte| is_blank(byte) || is_operator(byte) || matches!(byte, b'\'' | b'"'))
                {
                    let inner = self.read_script(&cells);
                    command.take_script(inner.reads, inner.printed.into_words());
                }
            }
        }
        self.settle(&mut script, &mut fed, command, false);
        script.printed.close_all(self.marks);
        script
    }

    /// Ends a command, and decides whether its pipeline's input is a script, a secret or other
    /// data. Returns what makes the command's input secret.
    fn settle(
        &mut self,
        script: &mut Script,
        fed: &mut PendingInput,
        command: Command,
        pipes_on: bool,
    ) -> Option<Sink> {
        let streams = command.finish(self.programs, self.in_quotes, self.marks);
        let may_run = self.feeds_a_shell || self.output_runs;
        let file = (streams.writes_secrets && !may_run).then_some(Sink::File);
        script.reads = script.reads.max(streams.input).max(file);
        match streams.input {
            Some(sink) => flow::hide(&script.printed.take(), sink, self.marks),
            // What is run stays visible, wherever its output goes.
            None if streams.is_script => drop(script.printed.take()),
            None => {}
        }
        script.printed.add(streams.printed);
        if let Some(sink) = file {
            flow::hide(&script.printed.take(), sink, self.marks);
        }

        let runs = self.output_runs || streams.is_script;
        if pipes_on && !runs {
            return streams.input;
        }
        let starts_with_a_secret = streams.input == Some(Sink::FirstWord);
        for heredoc in fed.heredocs.iter_mut().skip(fed.settled) {
            heredoc.is_script = runs;
            heredoc.starts_with_a_secret = starts_with_a_secret;
        }
        fed.settled = fed.heredocs.len();
        for string in fed.strings.drain(..) {
            if runs {
                self.read_input(&string, starts_with_a_secret)
            } else {
                self.marks.set(&string, Mark::Contents)
            }
        }
        streams.input
    }

    /// Reads a script that a command gets as its input.
    fn read_input(&mut self, text: &[Cell], starts_with_a_secret: bool) {
        if starts_with_a_secret {
            flow::hide(&[text.to_vec()], Sink::FirstWord, self.marks);
        }
        self.read_script(text);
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
            return self.read_input(body, heredoc.starts_with_a_secret);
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
