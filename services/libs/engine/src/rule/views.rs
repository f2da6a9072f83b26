//! The spellings of one command that patterns are tried against. Each is built once, when a rule
//! first needs it.

use std::{borrow::Cow, cell::OnceCell};

use smallvec::SmallVec;

use crate::{
    facts::{Command, texts},
    path::{ANYWHERE, Anchors, below},
    scan::has_byte,
    text::{BREAK, HOME, TEXT, assigned_name, base_name, contains, split_once, tail},
};

/// With more assignments than this, a pattern that starts with one is tried against the first only.
const SEPARATE_ASSIGNMENTS: usize = 4;

/// Nearly always there is just one.
type Spellings = SmallVec<[Vec<u8>; 1]>;

#[derive(Default)]
pub struct Views {
    narrow: OnceCell<Spellings>,
    wide: OnceCell<Spellings>,
}

/// What follows the home directory in a word that starts with it.
fn under_home<'w>(word: &'w [u8], anchors: &Anchors) -> Option<&'w [u8]> {
    let starts = anchors.home.len() > 1 && word.starts_with(&anchors.home);
    starts.then(|| below(word, &anchors.home)).flatten()
}

/// A word such as `OUT=/home/me/opt` as a rule would spell it, `OUT=~/opt`, if its value names the
/// home directory.
fn with_tilde_in_value(word: &[u8], anchors: &Anchors) -> Option<Vec<u8>> {
    let (name, value) = assigned_name(word).and_then(|_| split_once(word, b'='))?;
    let parts = value.split(|&byte| byte == b':');
    parts.clone().find_map(|part| under_home(part, anchors))?;
    let parts = parts.map(|part| {
        under_home(part, anchors).map_or_else(|| part.to_vec(), |rest| [b"~", rest].concat())
    });
    Some([name, b"=", &parts.collect::<Vec<_>>().join(&b':')].concat())
}

/// A word with the home directory written as a rule would write it, if it names that directory.
fn with_home_marked(word: &[u8], anchors: &Anchors) -> Option<Vec<u8>> {
    under_home(word, anchors)
        .map(|rest| [&[HOME], rest].concat())
        .or_else(|| with_tilde_in_value(word, anchors))
}

/// Joins words with `BREAK`.
pub fn join<W: AsRef<[u8]>>(words: impl Iterator<Item = W>, capacity: usize) -> Vec<u8> {
    let mut joined = Vec::with_capacity(capacity);
    for word in words {
        joined.extend_from_slice(word.as_ref());
        joined.push(BREAK);
    }
    joined.pop();
    joined
}

/// The form that deny and ask rules compare: word breaks and `~` are plain text.
pub fn flatten(mut text: Vec<u8>) -> Vec<u8> {
    for byte in &mut text {
        *byte = match *byte {
            BREAK => b' ',
            HOME => b'~',
            other => other,
        };
    }
    text
}

/// The words as they are, and with `~` for the home directory if any starts with it.
pub fn spellings<'w>(
    words: impl Iterator<Item = &'w [u8]> + Clone,
    anchors: &Anchors,
) -> Spellings {
    let length = words.clone().map(|word| word.len() + 1).sum();
    let plain = join(words.clone(), length);
    let names_home = has_byte(&plain, b'/')
        && words
            .clone()
            .any(|word| with_home_marked(word, anchors).is_some());
    let mut spellings = Spellings::from_buf([plain]);
    if names_home {
        let marked =
            words.map(|word| with_home_marked(word, anchors).map_or(Cow::from(word), Cow::from));
        spellings.push(join(marked, length));
    }
    spellings
}

fn add_flattened(views: &mut Spellings, spellings: &[Vec<u8>], anchors: &Anchors) {
    for spelling in spellings {
        let mut view = Vec::with_capacity(spelling.len() + 1);
        view.extend_from_slice(spelling);
        view.push(BREAK);
        if !anchors.knows_home() && view.contains(&HOME) {
            views.push(flatten(
                view.iter()
                    .map(|&byte| if byte == HOME { TEXT } else { byte })
                    .collect(),
            ));
        }
        views.push(flatten(view));
    }
}

impl Command {
    fn texts(&self, from: usize) -> impl Iterator<Item = &[u8]> + Clone {
        texts(tail(&self.words, from))
    }

    /// Other ways to write the path of its program. Deny and ask rules also see where links lead.
    pub fn program_spellings(&self, anchors: &Anchors, wide: bool) -> Vec<Vec<u8>> {
        let paths = match self.program_paths.as_slice() {
            paths if wide => paths,
            // With a link before it, `..` does not lead where it seems to.
            [_, _] if contains(self.program(), b"..") => &[],
            [only, ..] if self.dirs.as_ref().is_some_and(|dirs| dirs.len() == 1) => {
                std::slice::from_ref(only)
            }
            _ => &[],
        };
        let mut spellings = Vec::new();
        let known = paths.iter().filter(|path| *path != ANYWHERE);
        for path in known
            .flat_map(|path| [Some(path.clone()), anchors.original(path)])
            .flatten()
        {
            if let Some(rest) = below(&path, &anchors.cwd) {
                spellings.push([b".", rest].concat());
                // Without a slash it would be a program on the search path.
                spellings.extend(
                    Some(tail(rest, 1))
                        .filter(|it| wide || has_byte(it, b'/'))
                        .map(<[u8]>::to_vec),
                );
            }
            spellings.extend(under_home(&path, anchors).map(|rest| [&[HOME], rest].concat()));
            spellings.push(path);
        }
        spellings.retain(|spelling| spelling != self.program());
        spellings
    }

    /// For allow rules: no assignments, each spelling of the program, with and without inert
    /// options.
    pub fn narrow_views(&self, anchors: &Anchors) -> &[Vec<u8>] {
        self.views.narrow.get_or_init(|| {
            let mut views = spellings(self.texts(0), anchors);
            for program in self.program_spellings(anchors, false) {
                views.extend(spellings(
                    [program.as_slice()].into_iter().chain(self.texts(1)),
                    anchors,
                ));
            }
            let ignored_words = &self.analysis.ignored_words;
            if !ignored_words.is_empty() {
                let kept = self
                    .texts(0)
                    .enumerate()
                    .filter(|(at, _)| !ignored_words.contains(at));
                views.extend(spellings(kept.map(|(_, text)| text), anchors));
            }
            views
        })
    }

    /// For deny and ask rules: with and without assignments, by each name of its program, and past
    /// global options. Every word is followed by a space.
    pub fn wide_views(&self, anchors: &Anchors) -> &[Vec<u8>] {
        self.views.wide.get_or_init(|| {
            let mut views = Spellings::new();
            add_flattened(&mut views, self.narrow_views(anchors), anchors);
            let mut add = |start: &[&[u8]], from: usize| {
                add_flattened(
                    &mut views,
                    &spellings(start.iter().copied().chain(self.texts(from)), anchors),
                    anchors,
                );
            };
            let program = self.program();
            let name = base_name(program);
            if name.len() < program.len() {
                add(&[name], 1);
                match program.strip_prefix(b"./") {
                    Some(relative) => add(&[relative], 1),
                    None => add(&[&[b"./", program].concat()], 1),
                }
            }
            self.program_spellings(anchors, true)
                .iter()
                .for_each(|program| add(&[program], 1));
            if let Some(invocation) = &self.invocation
                && invocation.after_subcommands() > invocation.subcommands.len() + 1
            {
                let subcommands = invocation
                    .subcommands
                    .iter()
                    .filter_map(|(at, _)| self.words.get(*at));
                let start: Vec<&[u8]> = [name]
                    .into_iter()
                    .chain(subcommands.map(|word| word.text.as_slice()))
                    .collect();
                add(&start, invocation.after_subcommands());
            }
            if !self.assignments.is_empty() {
                let assignments: Vec<&[u8]> = self
                    .assignments
                    .iter()
                    .map(|set| set.word.text.as_slice())
                    .collect();
                add(&assignments, 0);
                if (2..=SEPARATE_ASSIGNMENTS).contains(&assignments.len()) {
                    assignments
                        .iter()
                        .for_each(|assignment| add(&[assignment], 0));
                }
            }
            views
        })
    }
}
