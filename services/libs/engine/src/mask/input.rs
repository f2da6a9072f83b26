//! Whether a command executes its stdin, which makes a heredoc a script rather than file contents.

use crate::text::last_name;

pub const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh"];
/// Unversioned names. They run stdin unless an operand names a script.
const INTERPRETERS: &[&str] = &["python", "node", "ruby", "perl", "php", "source", "."];
/// These act on their input whatever their operands are.
const CLIENTS: &[&str] = &[
    "psql",
    "mysql",
    "mariadb",
    "sqlite",
    "duckdb",
    "redis-cli",
    "mongosh",
    "xargs",
];
/// Any word after one of these may be a program.
const WRAPPERS: &[&str] = &[
    "env", "exec", "run", "time", "timeout", "nice", "nohup", "command", "do", "then",
];
/// These only copy stdin, even if the target file is named like a program.
const COPIERS: &[&str] = &["cat", "tee", "dd"];

#[derive(Clone, Copy, Default, PartialEq)]
enum Reader {
    #[default]
    Unknown,
    Other,
    Copier,
    Shell,
    Interpreter,
    Client,
    /// Before its host.
    Ssh,
    /// `sudo`, `su` with its user or `ssh` with its host: a shell, unless a command follows.
    Login,
    /// Before its user.
    Su,
    /// Told to run stdin, as by `sh -s`. Later words are the script's arguments.
    Told,
}

/// What the words of one simple command have shown so far.
#[derive(Default)]
pub struct Input {
    reader: Reader,
    is_wrapped: bool,
    value_follows: bool,
    script_follows: bool,
}

impl Input {
    pub fn is_script(&self) -> bool {
        !matches!(
            self.reader,
            Reader::Unknown | Reader::Other | Reader::Copier
        )
    }

    /// As after `eval` or `bash -c`.
    pub fn next_word_runs(&self) -> bool {
        self.script_follows
    }

    pub fn take(&mut self, word: &str) {
        self.script_follows = word == "eval";
        if std::mem::take(&mut self.value_follows)
            || matches!(self.reader, Reader::Copier | Reader::Told)
        {
            return;
        }
        if self.reader == Reader::Login && word.contains(' ') {
            return word
                .split(' ')
                .filter(|piece| !piece.is_empty())
                .for_each(|piece| self.take(piece));
        }
        match (word.strip_prefix('-'), self.reader) {
            (Some(""), Reader::Shell | Reader::Interpreter) => self.reader = Reader::Told,
            (None, Reader::Shell | Reader::Interpreter) if word == "/dev/stdin" => {
                self.reader = Reader::Told
            }
            (Some(letters), _) if letters.starts_with('-') => {}
            (Some(letters), _) => self.take_flags(letters),
            (None, _) => self.take_operand(word),
        }
    }

    fn take_flags(&mut self, letters: &str) {
        let gives_a_script = match self.reader {
            Reader::Shell | Reader::Su => letters.contains('c'),
            Reader::Interpreter | Reader::Client | Reader::Login => matches!(letters, "c" | "e"),
            _ => false,
        };
        match self.reader {
            _ if gives_a_script => (self.reader, self.script_follows) = (Reader::Other, true),
            Reader::Shell if letters.contains('s') => self.reader = Reader::Told,
            Reader::Shell => self.value_follows = letters.ends_with(['o', 'O']),
            Reader::Ssh | Reader::Login => {
                self.value_follows =
                    matches!(letters, "p" | "o" | "l" | "u" | "F" | "J" | "L" | "R")
                        || (self.reader == Reader::Ssh && letters == "i");
            }
            _ => {}
        }
    }

    fn take_operand(&mut self, word: &str) {
        let name = last_name(word);
        let unversioned =
            name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let program = if unversioned.is_empty() {
            name
        } else {
            unversioned
        };
        let is_first = self.reader == Reader::Unknown;
        let may_be_program = is_first || (self.is_wrapped && program != ".");
        self.reader = match self.reader {
            Reader::Ssh => Reader::Login,
            _ if word.contains('=') && !word.contains(' ') => self.reader,
            _ if COPIERS.contains(&name) => Reader::Copier,
            _ if SHELLS.contains(&name) => Reader::Shell,
            _ if may_be_program && INTERPRETERS.contains(&program) => Reader::Interpreter,
            _ if may_be_program && CLIENTS.contains(&program) => Reader::Client,
            _ if name == "ssh" => Reader::Ssh,
            _ if may_be_program && name == "su" => Reader::Su,
            _ if may_be_program && name == "sudo" => Reader::Login,
            Reader::Su => Reader::Login,
            Reader::Client => Reader::Client,
            _ => Reader::Other,
        };
        self.is_wrapped |= self.reader == Reader::Login || WRAPPERS.contains(&name);
    }
}
