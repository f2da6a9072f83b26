//! Secrets that are recognised by an earlier word: flag and header values.

use super::{
    Marks, bytes,
    input::{Input, SHELLS},
    names, span,
    word::Word,
};
use crate::text::{last_name, tail};

/// How a program takes a password, where the flag's name does not say so.
#[derive(Clone, Copy, PartialEq)]
pub enum Flag {
    /// `-p secret` or `-psecret`.
    Short(char),
    /// Only `-psecret`.
    Joined(char),
    /// `-u user:secret`.
    User(char),
}

pub const PASSWORD_FLAGS: &[(&[&str], Flag)] = &[
    (&["curl", "wget"], Flag::User('u')),
    (&["http", "https"], Flag::User('a')),
    (
        &[
            "mysql",
            "mysqldump",
            "mysqladmin",
            "mariadb",
            "mariadb-dump",
            "7za",
            "unrar",
        ],
        Flag::Joined('p'),
    ),
    (
        &[
            "login",
            "sshpass",
            "mongo",
            "mongosh",
            "mongodump",
            "mongorestore",
            "cqlsh",
            "twine",
        ],
        Flag::Short('p'),
    ),
    (&["redis-cli", "valkey-cli"], Flag::Short('a')),
    (
        &["zip", "unzip", "sqlcmd", "mosquitto_pub", "mosquitto_sub"],
        Flag::Short('P'),
    ),
    (&["ldapsearch", "ldapmodify", "ldapadd"], Flag::Short('w')),
    (&["ssh-keygen"], Flag::Short('N')),
    (&["secret"], Flag::Short('b')),
];

/// Their operands are patterns and files, whatever they look like.
const SEARCHERS: &[&str] = &["grep", "egrep", "fgrep", "rg", "ag"];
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
/// No flag or program that is looked for is longer.
const MAX_KEYWORD_BYTES: usize = 128;

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Anything,
    Secret,
    UserAndPassword,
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
    flag: Option<Flag>,
    expected: Expected,
    rereads: bool,
    searches: bool,
    /// The last word that is not a flag.
    last: String,
}

impl Command {
    pub fn take(&mut self, word: Word<'_>, in_quotes: bool, marks: &mut Marks) {
        let word = Word {
            may_run: word.may_run || self.rereads,
            ..word
        };
        let text: String = bytes(word.cells)
            .take(MAX_KEYWORD_BYTES)
            .map(char::from)
            .collect();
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
            Expected::Secret if !is_flag => _ = word.hide(0, end, marks),
            Expected::Literal | Expected::Equals if text == "=" => self.expected = Expected::Value,
            Expected::Literal if in_quotes && is_quoted(0) => _ = word.hide(0, end, marks),
            Expected::UserAndPassword => hide_password(word, marks),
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
    }

    fn take_flag(&mut self, word: Word<'_>, text: &str, marks: &mut Marks) {
        let is_curl = self.flag == Some(Flag::User('u'));
        let (name, value) = text
            .split_once('=')
            .map_or((text, None), |(name, value)| (name, Some(value)));
        let stores_a_secret =
            self.flag == Some(Flag::Short('b')) && matches!(name, "--body" | "--value");
        let is_name = name.bytes().all(names::is_name_byte);
        if is_curl && matches!(name, "--user" | "--proxy-user" | "-U") {
            self.user_follows(value.is_some(), word, marks);
        } else if is_curl
            && (text == "--header"
                || text
                    .strip_prefix('-')
                    .is_some_and(|it| it.trim_start_matches(SWITCHES) == "H"))
        {
            self.expected = Expected::Header;
        } else if is_name
            && (names::ends_as_a_secret(name) || stores_a_secret || (is_curl && name == "-b"))
        {
            match value {
                Some(_) => _ = word.hide(name.len() + 1, word.cells.len(), marks),
                None => self.expected = Expected::Secret,
            }
        } else if let Some(letters) = text
            .strip_prefix('-')
            .filter(|letters| !letters.starts_with('-'))
        {
            match self.flag {
                Some(Flag::Short(letter)) if letters.strip_prefix(letter) == Some("") => {
                    // In `sshpass -p secret scp -p file`, the second one is another program's.
                    self.expected = Expected::Secret;
                    self.flag = None;
                }
                Some(Flag::Short(letter) | Flag::Joined(letter)) if letters.starts_with(letter) => {
                    word.hide("-p".len(), word.cells.len(), marks);
                    self.flag = None;
                }
                Some(Flag::User(letter)) => {
                    if let Some(user) = letters.trim_start_matches(SWITCHES).strip_prefix(letter) {
                        self.user_follows(!user.is_empty(), word, marks);
                    }
                }
                _ => {}
            }
        }
    }

    fn user_follows(&mut self, is_joined: bool, word: Word<'_>, marks: &mut Marks) {
        if is_joined {
            hide_password(word, marks)
        } else {
            self.expected = Expected::UserAndPassword
        }
    }

    fn take_operand(&mut self, word: Word<'_>, text: &str) {
        // Any word may be the program, as in `docker exec db mysql`.
        let program = last_name(text);
        self.rereads |= SHELLS.contains(&program) || SHELL_EVALUATORS.contains(&program);
        self.searches |= SEARCHERS.contains(&program);
        let known = PASSWORD_FLAGS
            .iter()
            .find(|(programs, _)| programs.contains(&program));
        // These also occur in URLs and file names, as in `curl $HOST/login -u ana:secret`.
        let is_a_subcommand = matches!(program, "login" | "secret");
        if !text.contains("://") && (!is_a_subcommand || self.flag.is_none()) {
            self.flag = known
                .map(|(_, flag)| *flag)
                .or(self.flag.filter(|_| program != "ssh"));
        }

        let last = std::mem::replace(&mut self.last, program.to_owned());
        let name = word.name_before(word.cells.len()).0;
        let is_secret_name = !text.contains('=') && names::ends_as_a_secret(&name);
        // `kubectl config set-credentials ana` is no setting.
        let is_set =
            last == "set" || (last == "config" && (name.contains('.') || name.ends_with("token")));
        let is = |keyword: &str| text.eq_ignore_ascii_case(keyword);
        self.expected = match is_secret_name {
            _ if self.searches => Expected::Anything,
            true if is_set || (is("auth") && self.flag == Some(Flag::Short('a'))) => {
                Expected::Secret
            }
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

/// With no password, as in `-u KEY:`, the user is the secret.
fn hide_password(word: Word<'_>, marks: &mut Marks) {
    let colon = span(word.cells, |byte| byte != b':');
    let end = word.cells.len();
    if colon + 1 == end {
        word.hide(0, colon, marks)
    } else {
        word.hide(colon + 1, end, marks)
    };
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
