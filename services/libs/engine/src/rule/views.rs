//! The spellings of one command that patterns are tried against. Each is built once, when a rule first needs it.

use std::cell::OnceCell;

use crate::facts::Command;
use crate::path::{Anchors, below};
use crate::shell::subcommand_position;
use crate::text::{BREAK, HOME, TEXT, assigned_name, base_name, split_once, tail};

/// With more assignments than this, a pattern that starts with one is tried against the first only.
const SEPARATE_ASSIGNMENTS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Views {
    narrow: OnceCell<Vec<Vec<u8>>>,
    wide: OnceCell<Vec<Vec<u8>>>,
}

/// What follows the home directory in a word that starts with it.
fn under_home<'w>(word: &'w [u8], anchors: &Anchors) -> Option<&'w [u8]> {
    let starts = anchors.home.len() > 1 && word.starts_with(&anchors.home);
    starts.then(|| below(word, &anchors.home)).flatten()
}

/// A word such as `OUT=/home/me/opt` as a rule would spell it, `OUT=~/opt`, if its value names the home directory.
fn with_tilde_in_value(word: &[u8], anchors: &Anchors) -> Option<Vec<u8>> {
    let (name, value) = assigned_name(word).and_then(|_| split_once(word, b'='))?;
    let parts = value.split(|&byte| byte == b':');
    parts.clone().find_map(|part| under_home(part, anchors))?;
    let parts = parts.map(|part| under_home(part, anchors).map_or_else(|| part.to_vec(), |rest| [b"~", rest].concat()));
    Some([name, b"=", &parts.collect::<Vec<_>>().join(&b':')].concat())
}

/// Joins words with `BREAK`. With `anchors`, the home directory is written as its mark.
pub(super) fn join<'w>(words: impl Iterator<Item = &'w [u8]> + Clone, anchors: Option<&Anchors>) -> Vec<u8> {
    let mut joined = Vec::with_capacity(words.clone().map(|word| word.len() + 1).sum());
    for word in words {
        match anchors.and_then(|anchors| under_home(word, anchors)) {
            Some(rest) => joined.extend([HOME].iter().chain(rest)),
            None => {
                joined.extend(anchors.and_then(|anchors| with_tilde_in_value(word, anchors)).as_deref().unwrap_or(word))
            }
        }
        joined.push(BREAK);
    }
    joined.pop();
    joined
}

/// The form that deny and ask rules compare: word breaks and `~` are plain text.
pub(super) fn flatten(mut text: Vec<u8>) -> Vec<u8> {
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
pub(super) fn spellings<'w>(
    words: impl Iterator<Item = &'w [u8]> + Clone,
    anchors: &Anchors,
) -> impl Iterator<Item = Vec<u8>> {
    let names_home =
        words.clone().any(|word| under_home(word, anchors).is_some() || with_tilde_in_value(word, anchors).is_some());
    [join(words.clone(), None)].into_iter().chain(names_home.then(|| join(words, Some(anchors))))
}

impl Command {
    fn texts(&self, from: usize) -> impl Iterator<Item = &[u8]> + Clone {
        tail(&self.words, from).iter().map(|word| word.text.as_slice())
    }

    /// For allow rules: its words, without assignments.
    pub(crate) fn narrow_views(&self, anchors: &Anchors) -> &[Vec<u8>] {
        self.views.narrow.get_or_init(|| spellings(self.texts(0), anchors).collect())
    }

    /// For deny and ask rules: with and without assignments, by base name, and past git's global options.
    /// Every word is followed by a space.
    pub(crate) fn wide_views(&self, anchors: &Anchors) -> &[Vec<u8>] {
        self.views.wide.get_or_init(|| {
            let mut views = Vec::new();
            let mut add = |start: &[&[u8]], from: usize| {
                for mut view in spellings(start.iter().copied().chain(self.texts(from)), anchors) {
                    view.push(BREAK);
                    if view.contains(&HOME) && !anchors.knows_home() {
                        views.push(flatten(view.iter().map(|&byte| if byte == HOME { TEXT } else { byte }).collect()));
                    }
                    views.push(flatten(view));
                }
            };
            add(&[], 0);
            let (program, name) = (self.program(), base_name(self.program()));
            if name != program {
                add(&[name], 1);
                match program.strip_prefix(b"./") {
                    Some(relative) => add(&[relative], 1),
                    None => add(&[&[b"./", program].concat()], 1),
                }
            }
            if let Some(at) = (name == b"git").then(|| subcommand_position(&self.words)).filter(|&at| at > 1) {
                add(&[name], at);
            }
            let assignments: Vec<&[u8]> = self.assignments.iter().map(|set| set.word.text.as_slice()).collect();
            if !assignments.is_empty() {
                add(&assignments, 0);
            }
            if (2..=SEPARATE_ASSIGNMENTS).contains(&assignments.len()) {
                assignments.iter().for_each(|assignment| add(&[assignment], 0));
            }
            views
        })
    }
}
