//! `find`, whose arguments are an expression and may hold commands.

use super::operands::Usage;
use super::programs::{FIND_FILE_TESTS, FIND_FLAGS, FIND_OTHER_OPTIONS, FIND_TESTS, FIND_WRITES};
use super::wrappers::{Body, Inner, UNKNOWN_WORD, replace_marker};
use crate::ToolKind;
use crate::facts::{Command, Word};
use crate::limits;
use crate::text::{FIELDS, TEXT, head, is_unknown, listed, tail};

enum Term<'w> {
    /// A starting point, or a file that a test compares with.
    Start(&'w Word),
    Compared(&'w Word),
    /// A test, an operator or an action that only prints.
    Harmless,
    /// An option that is not an action but is not read-only either, such as `-L`.
    Other,
    /// An action that a rule has to spell, and the file that it writes.
    Action(&'w Word, Option<&'w Word>),
    Run {
        at: usize,
        words: &'w [Word],
        batched: bool,
        elsewhere: bool,
    },
    Unknown,
}

/// Whether an unknown word could be, or could split into, an option, an operator or the end of a command.
fn could_be_syntax(word: &Word) -> bool {
    let open_start = word.text.first().is_some_and(|&byte| is_unknown(byte) || b"-;+{".contains(&byte));
    !word.is_literal() && (open_start || word.text.contains(&FIELDS))
}

fn terms(words: &[Word]) -> Vec<Term<'_>> {
    let mut terms = Vec::new();
    let mut at = 1;
    while let Some(word) = words.get(at) {
        at += 1;
        let name = word.text.as_slice();
        let count = match name {
            b"-fprintf" => 2,
            _ => usize::from([FIND_TESTS, FIND_FILE_TESTS, FIND_WRITES].iter().any(|table| listed(table, name))),
        };
        let values = head(tail(words, at), count);
        at += count;
        if could_be_syntax(word) || values.iter().any(|value| value.splits && could_be_syntax(value)) {
            terms.push(Term::Unknown);
        }
        terms.push(match name {
            b"-exec" | b"-execdir" | b"-ok" | b"-okdir" => {
                let (run, length) = command(words, at, name);
                at += length + 1;
                run
            }
            _ if listed(FIND_FILE_TESTS, name) => values.first().map_or(Term::Harmless, Term::Compared),
            _ if listed(FIND_FLAGS, name) || listed(FIND_TESTS, name) => Term::Harmless,
            _ if listed(FIND_OTHER_OPTIONS, name) => Term::Other,
            [b'-', _, ..] => Term::Action(word, values.first()),
            _ => Term::Start(word),
        });
    }
    terms
}

/// The command that starts at `at`, and how many words it has.
fn command<'w>(words: &'w [Word], at: usize, action: &[u8]) -> (Term<'w>, usize) {
    let rest = tail(words, at);
    let mut previous: &[u8] = b"";
    let end = rest.iter().position(|word| {
        let batched = word.text == b"+" && previous == b"{}" && action.starts_with(b"-exec");
        previous = &word.text;
        batched || word.text == b";"
    });
    let inner = head(rest, end.unwrap_or(rest.len()));
    // An unknown word could be the `;`, which matters if what follows it could be an action.
    let mut after_unknown = inner.iter().skip_while(|word| !could_be_syntax(word));
    let hides_action = after_unknown.next().is_some_and(|word| word.splits)
        || after_unknown.any(|word| word.text.starts_with(b"-") || could_be_syntax(word));
    // Some versions also end at a `+` after a word that merely holds `{}`.
    let ends_early = inner.iter().any(|word| word.text == b"+");
    let batched = rest.get(inner.len()).is_some_and(|word| word.text == b"+");
    let run = Term::Run { at, words: inner, batched, elsewhere: action.ends_with(b"dir") };
    (if hides_action || ends_early || inner.is_empty() { Term::Unknown } else { run }, inner.len())
}

/// The commands that `find` starts. The actions that a rule has to spell are noted on `find` itself.
pub(super) fn inner_commands(find: &mut Command) -> Result<Vec<Inner>, &'static str> {
    let mut inners = Vec::new();
    for term in terms(&find.words) {
        match term {
            Term::Unknown => return Err(UNKNOWN_WORD),
            Term::Run { .. } if inners.len() == limits::WRAPPERS => return Err("it starts too many commands"),
            Term::Run { at, words, batched, elsewhere } => {
                let words = words.iter().map(|word| replace_marker(word, b"{}", if batched { FIELDS } else { TEXT }));
                inners.push(Inner { elsewhere, ..Inner::new(at, Body::Words(words.collect())) });
            }
            Term::Action(action, _) => find.must_spell.push(action.text.clone()),
            _ => {}
        }
    }
    Ok(inners)
}

pub(super) fn describe(words: &[Word], usage: &mut Usage) {
    let terms = terms(words);
    let deletes = terms.iter().any(|term| matches!(term, Term::Action(action, _) if action.text == b"-delete"));
    let access = if deletes { ToolKind::Write } else { ToolKind::Read };
    if !terms.iter().any(|term| matches!(term, Term::Start(_))) {
        usage.path(access, b".");
    }
    for term in terms {
        usage.read_only &= matches!(term, Term::Start(_) | Term::Compared(_) | Term::Harmless);
        match term {
            Term::Start(word) => usage.file(access, word),
            Term::Compared(word) => usage.file(ToolKind::Read, word),
            Term::Action(_, Some(word)) => usage.file(ToolKind::Write, word),
            _ => {}
        }
    }
}
