//! `find`, whose arguments are an expression and may hold commands.

use std::rc::Rc;

use super::{
    usage::{Usage, Value},
    wrappers::{Body, Inner, UNKNOWN_WORD, replace_marker},
};
use crate::{
    Filter, NameFilter, ToolKind,
    facts::{Command, Purpose, Traversal, Word, text_at},
    limits,
    path::written_path,
    programs::{Effect, Kind, OptionSpec, Program},
    text::{FIELDS, TEXT, head, is_unknown, listed, show, tail},
};

/// How `{}` is shown.
pub const MARKER: &str = "'{}'";

enum Term<'w> {
    /// A starting point, by its position.
    Start(usize),
    /// `!`, a parenthesis or a comma.
    Operator,
    /// A test or an action. Its values follow it. `None` if the table does not list it.
    Option(usize, Option<&'w OptionSpec>),
    Run {
        at: usize,
        words: &'w [Word],
        batched: bool,
        elsewhere: bool,
    },
    Unknown,
}

pub struct Found {
    /// Identifies `{}` words by pointer, which no script text can forge.
    marker: Rc<str>,
    starts: Vec<Word>,
    filter: Filter,
    has_test: bool,
}

impl Found {
    fn new(words: &[Word], terms: &[Term]) -> Self {
        let start = |term: &Term| match term {
            Term::Start(at) => words.get(*at).cloned(),
            _ => None,
        };
        let mut starts: Vec<Word> = terms.iter().filter_map(start).collect();
        if starts.is_empty() {
            starts.push(Word::literal(b"."));
        }
        let text = |at: usize| text_at(words, at);
        let has_choice = words.iter().any(|word| listed("-o -or , (", &word.text));
        let mut filter = Filter::default();
        let mut has_test = false;
        let mut finds_only_files = false;
        let is_negated = |at: usize| listed("! -not", text(at.saturating_sub(1)));
        let mut excluded = Vec::new();
        // Only a test that every file must pass before the first action narrows what the actions
        // get.
        for term in terms {
            match term {
                Term::Run { .. } | Term::Unknown | Term::Option(_, None) => break,
                Term::Option(_, Some(option)) if option.effect.is_some() => break,
                Term::Option(at, Some(option)) => {
                    has_test |= !option.values.is_empty()
                        && !listed("-mindepth -maxdepth -type", text(*at));
                    has_test |= text(*at) == b"-empty";
                    let value = words.get(at + 1).filter(|word| word.is_literal());
                    match (text(*at), value.map(|word| word.text.as_slice())) {
                        _ if has_choice => {}
                        (b"-name", Some(glob))
                            if is_negated(*at) && !is_negated(at - 1) && !glob.contains(&b'[') =>
                        {
                            excluded.push(NameFilter::Exclude(show(glob)));
                        }
                        _ if is_negated(*at) => {}
                        (b"-name", Some(glob))
                            if !glob.contains(&b'[') && filter.names.len() < limits::FILTERS =>
                        {
                            filter.names.push(NameFilter::Only(show(glob)));
                        }
                        (b"-type", Some(b"f")) => finds_only_files = true,
                        _ => {}
                    }
                }
                Term::Start(_) | Term::Operator => {}
            }
        }
        // A folder that is found still holds the files that `! -name` leaves out.
        if finds_only_files {
            filter
                .names
                .extend(excluded.into_iter().take(limits::FILTERS));
        }
        filter.follows_links =
            !finds_only_files || words.iter().any(|word| listed("-L -follow", &word.text));
        Self {
            marker: MARKER.into(),
            starts,
            filter,
            has_test,
        }
    }

    pub fn is(&self, word: &Word) -> bool {
        word.source
            .as_ref()
            .is_some_and(|source| Rc::ptr_eq(source, &self.marker))
    }
}

/// Whether an unknown word could be, or could split into, an option, an operator or the end of a
/// command.
fn could_be_syntax(word: &Word) -> bool {
    let open_start = word
        .text
        .first()
        .is_some_and(|&byte| is_unknown(byte) || b"-;+{".contains(&byte));
    !word.is_literal() && (open_start || word.text.contains(&FIELDS))
}

fn terms<'w>(program: &'w Program, words: &'w [Word]) -> Vec<Term<'w>> {
    let mut terms = Vec::new();
    let mut at = 1;
    while let Some(word) = words.get(at) {
        let name = word.text.as_slice();
        let option = program.spelled(&program.root, name);
        let values = head(
            tail(words, at + 1),
            option.map_or(0, |option| option.values.len()),
        );
        if could_be_syntax(word)
            || values
                .iter()
                .any(|value| value.splits && could_be_syntax(value))
        {
            terms.push(Term::Unknown);
        }
        let (term, length) = match name {
            b"-exec" | b"-execdir" | b"-ok" | b"-okdir" => command(words, at + 1, name),
            b"(" | b")" | b"!" | b"," => (Term::Operator, 0),
            [b'-', _, ..] => (Term::Option(at, option), values.len()),
            _ => (Term::Start(at), 0),
        };
        terms.push(term);
        at += 1 + length;
    }
    terms
}

/// Parses the command at `at`. The length includes its terminator.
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
    let run = Term::Run {
        at,
        words: inner,
        batched,
        elsewhere: action.ends_with(b"dir"),
    };
    (
        if hides_action || ends_early || inner.is_empty() {
            Term::Unknown
        } else {
            run
        },
        inner.len() + 1,
    )
}

/// The commands that `find` starts. The actions that a rule has to spell are noted on `find`
/// itself.
pub fn inner_commands(program: &Program, find: &mut Command) -> Result<Vec<Inner>, &'static str> {
    let terms = terms(program, &find.words);
    let mut inners = Vec::new();
    let mut found = None;
    for term in &terms {
        match *term {
            Term::Unknown => return Err(UNKNOWN_WORD),
            Term::Run { .. } if inners.len() == limits::WRAPPERS => {
                return Err("it starts too many commands");
            }
            Term::Run {
                at,
                words,
                batched,
                elsewhere,
            } => {
                let found = found.get_or_insert_with(|| Rc::new(Found::new(&find.words, &terms)));
                let replace = |word: &Word| {
                    let replaced = replace_marker(word, b"{}", if batched { FIELDS } else { TEXT });
                    let is_marker = word.text == b"{}" && !elsewhere;
                    if is_marker {
                        Word {
                            source: Some(Rc::clone(&found.marker)),
                            ..replaced
                        }
                    } else {
                        replaced
                    }
                };
                let inner = Inner::new(at, Body::Words(words.iter().map(replace).collect()));
                inners.push(Inner {
                    elsewhere,
                    found: Some(Rc::clone(found)),
                    ..inner
                });
            }
            Term::Option(at, option) if option.is_none_or(|option| option.effect.is_some()) => {
                find.must_spell
                    .extend(find.words.get(at).map(|action| action.text.clone()));
            }
            _ => {}
        }
    }
    Ok(inners)
}

impl Usage<'_, '_> {
    pub fn find(&mut self, program: &Program) {
        let terms = terms(program, self.words);
        let found = Found::new(self.words, &terms);
        if !terms.iter().any(|term| matches!(term, Term::Start(_))) {
            for here in &found.starts {
                self.file(Kind::List, Value::implied(here));
            }
        }
        for term in terms {
            match term {
                Term::Start(at) => self
                    .value(at, 0)
                    .into_iter()
                    .for_each(|start| self.file(Kind::List, start)),
                Term::Option(at, Some(option)) => {
                    self.require(!option.follows_links);
                    self.raise(option.effect.unwrap_or(Effect::Reads));
                    if option.effect == Some(Effect::Destroys) {
                        self.found_files(Kind::Remove, &found);
                    }
                    if let Some((kind, value)) = option.values.first().zip(self.value(at + 1, 0)) {
                        self.word(*kind, value);
                    }
                }
                Term::Option(_, None)
                | Term::Unknown
                | Term::Run {
                    elsewhere: true, ..
                } => self.require(false),
                Term::Run { .. } | Term::Operator => {}
            }
        }
    }

    /// Records that the files found are used as words of this kind.
    pub fn found_files(&mut self, kind: Kind, found: &Found) {
        let (access, purpose) = match kind {
            Kind::Name | Kind::List => return,
            Kind::Copy => (ToolKind::Read, Purpose::Copies),
            Kind::Remove | Kind::Move => (ToolKind::Write, Purpose::Removes),
            _ if kind.writes() => (ToolKind::Write, Purpose::Changes),
            _ => (ToolKind::Read, Purpose::Prints),
        };
        let follows_links = found.filter.follows_links && purpose != Purpose::Removes;
        let filter = Filter {
            follows_links,
            ..found.filter.clone()
        };
        let extent = Traversal {
            is_partial: found.has_test,
            ..Traversal::new(purpose, filter)
        }
        .into();
        for dir in self.report.dirs.clone().paths() {
            for start in &found.starts {
                if let Some(place) = self.place(dir, written_path(start), kind.writes()) {
                    self.touch(place, access, &extent);
                }
            }
        }
    }
}
