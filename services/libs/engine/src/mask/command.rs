//! One simple command, and the secrets that an earlier word gives away: flag and header values.

use super::{
    Cell, Marks, files,
    flow::Sink,
    input::{Input, SHELLS},
    keyword_of, names,
    streams::Streams,
    word::{Argument, Word},
};
use crate::{
    Programs,
    text::{last_name, tail},
};

/// Their operands are patterns and files, whatever they look like.
const SEARCHERS: &[&str] = &["grep", "egrep", "fgrep", "rg", "ag"];
/// A command can follow one of these.
const KEYWORDS: &[&str] = &[
    "{", "!", "if", "then", "elif", "else", "while", "until", "do",
];
/// curl's flags that take no value, so they can lead a cluster such as `-su`.
const SWITCHES: [char; 11] = ['s', 'S', 'f', 'L', 'k', 'v', 'i', 'I', 'O', 'N', 'g'];
/// These hand their arguments to a shell.
const SHELL_EVALUATORS: &[&str] = &["eval", "ssh", "watch", "su", "trap", "alias", "parallel"];
const SCHEMES: &[&str] = &[
    "bearer",
    "basic",
    "token",
    "digest",
    "negotiate",
    "bot",
    "apikey",
];

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Anything,
    Secret,
    Header,
    /// What follows `Name:`.
    Value,
    /// A secret if it is quoted, as after SQL's `PASSWORD`.
    Literal,
    /// The last word would name a secret if `=` came next.
    Equals,
}

/// What has been read of one simple command.
#[derive(Default)]
pub struct Command {
    pub input: Input,
    words: Vec<Argument>,
    expected: Expected,
    rereads: bool,
    searches: bool,
    /// The last word that is not a flag.
    last: String,
    streams: Streams,
}

impl Command {
    /// Whether the next word could be a keyword of the shell.
    pub fn is_at_start(&self) -> bool {
        self.words.last().is_none_or(is_keyword)
    }

    pub fn redirect_to(&mut self, file: &[Cell]) {
        self.streams.writes_secrets |= files::is_named_by(file);
    }

    /// Takes what one of its words does if it is a script.
    pub fn take_script(&mut self, reads: Option<Sink>, printed: Vec<Vec<Cell>>) {
        if self.rereads {
            self.streams.input = self.streams.input.max(reads);
            self.streams.printed.extend(printed);
        }
    }

    /// Hides what the program table places.
    pub fn finish(mut self, programs: &Programs, in_quotes: bool, marks: &mut Marks) -> Streams {
        let is_prefix = |word: &&Argument| word.text.contains('=') || is_keyword(word);
        let words = tail(&self.words, self.words.iter().take_while(is_prefix).count());
        let first = words.first().map_or("", Argument::name);
        if !SEARCHERS.contains(&first) {
            self.streams.follow(words, programs, in_quotes, marks);
        }
        if self.input.is_script() {
            self.streams.run_input(words);
        }
        self.streams
    }

    pub fn take(&mut self, word: Word<'_>, in_quotes: bool, marks: &mut Marks) {
        let word = Word {
            may_run: word.may_run || self.rereads,
            ..word
        };
        let text = keyword_of(word.cells);
        let end = word.cells.len();
        let is_quoted = |at: usize| {
            word.cells
                .get(at)
                .is_some_and(|cell| cell.quoted_from.is_some())
        };
        let is_flag = text.starts_with("--") || (text.starts_with('-') && end == "-x".len());
        word.hide_secrets(marks);
        self.input.take(&text);
        match std::mem::take(&mut self.expected) {
            Expected::Value if is_scheme(&text) => self.expected = Expected::Value,
            Expected::Value => _ = word.hide_value(0, marks),
            Expected::Secret if text == "-" => self.streams.input = Some(Sink::Password),
            Expected::Secret if !is_flag => _ = word.hide(0, end, marks),
            Expected::Literal | Expected::Equals if text == "=" => self.expected = Expected::Value,
            Expected::Literal if in_quotes && is_quoted(0) => _ = word.hide(0, end, marks),
            Expected::Header => hide_header(word, &text, marks),
            _ if !self.searches
                && !is_quoted(end.saturating_sub(1))
                && introduces_a_secret(word, &text) =>
            {
                self.expected = Expected::Value
            }
            _ if text.starts_with('-') => self.take_flag(word, &text, marks),
            _ => self.take_operand(word, &text),
        }
        self.words.push(Argument {
            cells: word.cells.to_vec(),
            text,
            may_run: word.may_run,
        });
    }

    fn take_flag(&mut self, word: Word<'_>, text: &str, marks: &mut Marks) {
        let (name, value) = text
            .split_once('=')
            .map_or((text, None), |(name, value)| (name, Some(value)));
        let is_name = name.bytes().all(names::is_name_byte);
        let letters = text.strip_prefix('-').unwrap_or_default();
        if text == "--header" || letters.trim_start_matches(SWITCHES) == "H" {
            self.expected = Expected::Header;
        } else if is_name && names::ends_as_a_secret(name) {
            match value {
                Some("-") => self.streams.input = Some(Sink::Password),
                Some(_) => _ = word.hide(name.len() + 1, word.cells.len(), marks),
                None => self.expected = Expected::Secret,
            }
        } else if is_name && names::says_where_a_secret_is_read(name) {
            self.streams.input = Some(Sink::Password);
        }
    }

    fn take_operand(&mut self, word: Word<'_>, text: &str) {
        // Any word may be the program, as in `docker exec db mysql`.
        let program = last_name(text);
        self.rereads |= SHELLS.contains(&program) || SHELL_EVALUATORS.contains(&program);
        self.searches |= SEARCHERS.contains(&program);
        let last = std::mem::replace(&mut self.last, program.to_owned());
        let name = word.name_before(word.cells.len()).0;
        let is_secret_name = !text.contains('=') && names::ends_as_a_secret(&name);
        // `kubectl config set-credentials ana` is no setting.
        let is_set =
            last == "set" || (last == "config" && (name.contains('.') || name.ends_with("token")));
        let is = |keyword: &str| text.eq_ignore_ascii_case(keyword);
        self.expected = match is_secret_name {
            _ if self.searches => Expected::Anything,
            true if is_set => Expected::Secret,
            _ if is("password") || (is("by") && last.eq_ignore_ascii_case("identified")) => {
                Expected::Literal
            }
            true => Expected::Equals,
            false => Expected::Anything,
        };
    }
}

/// A word such as `"token":` or `--header=Authorization:`. After `NAME=token:`, the next word would
/// be a program.
fn introduces_a_secret(word: Word<'_>, text: &str) -> bool {
    let assigns = text
        .split_once('=')
        .is_some_and(|(name, _)| name.contains('[') || !name.contains(['-', '.']));
    let Some((name, rest)) = text.rsplit_once(':').filter(|_| !assigns) else {
        return false;
    };
    // A bare `auth:` is usually a commit subject's prefix.
    let is_a_topic = text == "auth:" && word.cells.iter().all(|cell| cell.quoted_from.is_none());
    !is_a_topic
        && (rest.is_empty() || is_scheme(rest))
        && names::ends_as_a_secret(&word.name_before(name.chars().count()).0)
}

fn is_scheme(text: &str) -> bool {
    SCHEMES
        .iter()
        .any(|scheme| scheme.eq_ignore_ascii_case(text))
}

fn is_keyword(word: &Argument) -> bool {
    KEYWORDS.contains(&word.text.as_str())
}

fn hide_header(word: Word<'_>, text: &str, marks: &mut Marks) {
    let Some((_, value)) = text
        .split_once(':')
        .filter(|(name, _)| names::names_a_secret(name))
    else {
        return;
    };
    let value = value.trim_start_matches(' ');
    let secret = value
        .split_once(' ')
        .filter(|(scheme, _)| is_scheme(scheme))
        .map_or(value, |(_, secret)| secret);
    let mut start = text.chars().count() - secret.chars().count();
    // Semicolons separate cookies.
    loop {
        start = word.hide(start, word.cells.len(), marks);
        if word.may_run || !super::starts_with(tail(word.cells, start), "; ") {
            return;
        }
        start += "; ".len();
    }
}
