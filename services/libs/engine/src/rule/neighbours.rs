//! Deny and ask patterns that hold operators, such as `curl * | sh` and `*>.env*`.

use std::ops::Range;

use super::{
    CallView,
    command::Prefix,
    tokens::Token,
    views::{flatten, spellings},
};
use crate::{
    facts::{Direction, Facts},
    text::{STAR, has_unknown},
    wildcard::{Fit, matches, might_match},
};

pub enum CompoundPattern {
    Stages(Vec<Stage>),
    /// A pattern that is not a chain of commands is compared with the text as written, blanks
    /// aside.
    Written(Vec<u8>),
}

pub struct Stage {
    /// Whether a pipe, rather than a separator, joins it to the stage before.
    piped: bool,
    command: Option<Prefix>,
    /// Each target is followed by a space.
    redirects: Vec<(Direction, Vec<u8>)>,
}

fn without_blanks(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !byte.is_ascii_whitespace())
}

impl CompoundPattern {
    pub fn list_bytes(&self) -> usize {
        if let Self::Stages(stages) = self {
            stages.capacity() * size_of::<Stage>()
        } else {
            0
        }
    }

    pub fn new(text: &str, tokens: &[Token]) -> Self {
        stages(tokens).map(Self::Stages).unwrap_or_else(|| {
            Self::Written(
                without_blanks(text)
                    .map(|byte| if byte == b'*' { STAR } else { byte })
                    .chain([STAR])
                    .collect(),
            )
        })
    }

    /// The pattern is matched against the whole call once, and the answer for each command is kept.
    pub fn fit(&self, scene: &CallView, index: usize) -> Fit {
        let mut known = scene.neighbour_fits.borrow_mut();
        let fits = known
            .get_or_insert_default()
            .entry(std::ptr::from_ref(self).addr())
            .or_insert_with(|| match self {
                Self::Stages(stages) => stages
                    .iter()
                    .fold(None, |before, stage| Some(stage.fits(scene.facts, before)))
                    .unwrap_or_default(),
                Self::Written(pattern) => written_fits(pattern, scene.facts),
            });
        fits.get(index).copied().unwrap_or(Fit::No)
    }
}

fn stages(tokens: &[Token]) -> Option<Vec<Stage>> {
    let mut stages = Vec::new();
    let mut piped = false;
    let mut tokens = tokens.iter();
    loop {
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        let joint = loop {
            match tokens.next() {
                Some(Token::Word(word)) => words.push(word.as_slice()),
                Some(Token::Redirect(direction)) => {
                    let Some(Token::Word(target)) = tokens.next() else {
                        return None;
                    };
                    redirects.push((*direction, target_text(target)));
                }
                Some(Token::Grouping) => return None,
                joint => break joint,
            }
        };
        if words.is_empty() && redirects.is_empty() {
            return None;
        }
        stages.push(Stage {
            piped,
            command: (!words.is_empty()).then(|| Prefix::new(&words)),
            redirects,
        });
        match joint {
            Some(joint) => piped = *joint == Token::Pipe,
            None => return Some(stages),
        }
    }
}

fn target_text(target: &[u8]) -> Vec<u8> {
    flatten([target.strip_prefix(b"./").unwrap_or(target), b" "].concat())
}

fn written_fits(pattern: &[u8], facts: &Facts) -> Vec<Fit> {
    let fit = |text: &str| Fit::yes_if(matches(pattern, &without_blanks(text).collect::<Vec<_>>()));
    let mut fits: Vec<Fit> = (0..facts.len())
        .map(|at| {
            facts
                .command(at)
                .map_or(Fit::No, |command| fit(&command.text()))
        })
        .collect();
    for (line, range) in &facts.lines {
        if let Some(first) = range
            .clone()
            .find(|&at| facts.command(at).is_some())
            .and_then(|at| fits.get_mut(at))
        {
            *first = fit(line).max(*first);
        }
    }
    fits
}

impl Stage {
    /// For each fact, how well the pattern fits if this stage ends there.
    fn fits(&self, facts: &Facts, before: Option<Vec<Fit>>) -> Vec<Fit> {
        let before = before.map(|fits| PrefixSums::new(&fits));
        let redirects: Vec<_> = self
            .redirects
            .iter()
            .map(|(direction, target)| redirect_fits(facts, *direction, target))
            .collect();
        let fit = |at: usize| {
            let command = facts.command(at)?;
            let earlier = if self.piped {
                &command.piped_from
            } else {
                &command.follows
            };
            let around = redirects.iter().filter_map(|fits| fits.get(at).copied());
            let around = around
                .chain(before.as_ref().map(|tally| tally.best(earlier)))
                .min()
                .unwrap_or(Fit::Yes);
            let own = || {
                self.command
                    .as_ref()
                    .map_or(Fit::Yes, |prefix| prefix.fit(command, &facts.anchors))
            };
            (around > Fit::No).then(|| around.min(own()))
        };
        (0..facts.len())
            .map(|at| fit(at).unwrap_or(Fit::No))
            .collect()
    }
}

/// For each fact, how well one of the redirects around it fits.
fn redirect_fits(facts: &Facts, direction: Direction, pattern: &[u8]) -> Vec<Fit> {
    let mut fits = vec![Fit::No; facts.len()];
    let matched = facts
        .redirections
        .iter()
        .filter(|redirect| redirect.direction == direction)
        .map(|redirect| {
            let fit = spellings([redirect.target.as_slice()].into_iter(), &facts.anchors)
                .into_iter()
                .map(|target| match target_text(&target) {
                    target if matches(pattern, &target) => Fit::Yes,
                    target => Fit::might_if(has_unknown(&target) && might_match(pattern, &target)),
                });
            (fit.max().unwrap_or(Fit::No), &redirect.commands)
        });
    // A command's redirects are adjacent, so its facts are updated once for all of them.
    for same in matched
        .collect::<Vec<_>>()
        .chunk_by(|one, next| one.1 == next.1)
    {
        if let Some((fit, commands)) = same.iter().max_by_key(|(fit, _)| *fit) {
            fits.get_mut((*commands).clone())
                .into_iter()
                .flatten()
                .for_each(|slot| *slot = (*slot).max(*fit));
        }
    }
    fits
}

/// Prefix sums of possible and certain matches, for constant-time range queries.
struct PrefixSums(Vec<(u32, u32)>);

impl PrefixSums {
    fn new(fits: &[Fit]) -> Self {
        let counts = fits.iter().scan((0, 0), |counts, &fit| {
            *counts = (
                counts.0 + u32::from(fit > Fit::No),
                counts.1 + u32::from(fit == Fit::Yes),
            );
            Some(*counts)
        });
        Self([(0, 0)].into_iter().chain(counts).collect())
    }

    fn best(&self, range: &Range<usize>) -> Fit {
        match self.0.get(range.start).zip(self.0.get(range.end)) {
            Some((start, end)) if end.1 > start.1 => Fit::Yes,
            Some((start, end)) => Fit::might_if(end.0 > start.0),
            None => Fit::No,
        }
    }
}
