//! Which variants of a form apply to a command, and so what each of its words is.

use smallvec::SmallVec;

use super::{
    invocation::{Invocation, Operand},
    model::{Effect, Form, Kind, Operands, OptionId, Skips, Variant},
    options::Given,
};
use crate::{
    facts::Word,
    text::{globs_as_text, has_unknown, head, in_lowercase, tail},
    wildcard::{Fit, matches, overlaps},
};

/// A form, as one of its variants changes it.
#[derive(Clone, Copy)]
pub struct Reading<'p> {
    form: &'p Form,
    variant: Option<&'p Variant>,
}

/// How a word, which may be partly unknown, fits one of some patterns.
fn fit(patterns: &[Vec<u8>], word: &[u8]) -> Fit {
    let word = in_lowercase(word);
    let may_match = |pattern: &Vec<u8>| {
        // A glob can also match nothing, and stay as it is written.
        overlaps(pattern, &globs_as_text(&word))
    };
    if patterns.iter().any(|pattern| matches(pattern, &word)) {
        Fit::Yes
    } else {
        Fit::might_if(has_unknown(&word) && patterns.iter().any(may_match))
    }
}

impl Invocation {
    fn holds(&self, variant: &Variant, words: &[Word]) -> Fit {
        let given = |ids: &[OptionId]| ids.iter().any(|&id| self.occurrences(id).next().is_some());
        if (!variant.option.is_empty() && !given(&variant.option)) || given(&variant.without) {
            return Fit::No;
        }
        let operands = || {
            self.operands
                .iter()
                .filter_map(|operand| words.get(operand.at))
        };
        let mut holds = Fit::Yes;
        if !variant.value.is_empty() {
            let occurrences = variant.option.iter().flat_map(|&id| self.occurrences(id));
            let fits = occurrences
                .map(|given| fit(&variant.value, given.value_in(words).unwrap_or_default()));
            // Programs differ on which of several values counts.
            holds = fits
                .reduce(|all, next| if all == next { all } else { Fit::Might })
                .unwrap_or(Fit::No);
        }
        let fits = |patterns| operands().map(move |word| fit(patterns, &word.text));
        if !variant.operand.is_empty() {
            holds = holds.min(fits(&variant.operand).max().unwrap_or(Fit::No));
        }
        if !variant.first_operand.is_empty() {
            holds = holds.min(fits(&variant.first_operand).next().unwrap_or(Fit::No));
        }
        if !variant.every_operand.is_empty() {
            holds = holds.min(fits(&variant.every_operand).min().unwrap_or(Fit::Yes));
        }
        if let Some(most) = variant.at_most {
            let single = operands().filter(|word| !word.splits).count();
            holds = holds.min(if single < self.operands.len() {
                Fit::might_if(single <= most)
            } else {
                Fit::yes_if(single <= most)
            });
        }
        holds
    }

    /// The ways in which the command may be read. There are several only if that depends on an
    /// unknown value.
    pub fn readings(&self, words: &[Word]) -> SmallVec<[Reading<'_>; 1]> {
        let form = self.form();
        let mut readings = SmallVec::new();
        for variant in form
            .variants
            .iter()
            .filter(|variant| variant.changes_form())
        {
            let fit = self.holds(variant, words);
            if fit > Fit::No {
                readings.push(Reading {
                    form,
                    variant: Some(variant),
                });
            }
            if fit == Fit::Yes {
                return readings;
            }
        }
        readings.push(Reading {
            form,
            variant: None,
        });
        readings
    }

    /// How surely an operand stands for the option, as `+main` does for `--force`.
    pub fn implies(&self, id: OptionId, words: &[Word]) -> Fit {
        let variants = self
            .form()
            .variants
            .iter()
            .filter(|variant| variant.means.contains(&id));
        variants
            .map(|variant| self.holds(variant, words))
            .max()
            .unwrap_or(Fit::No)
    }
}

impl Variant {
    fn changes_form(&self) -> bool {
        self.effect.is_some()
            || self.operands.is_some()
            || self.default_operand.is_some()
            || self.skips.is_some()
            || !self.values.is_empty()
    }
}

impl<'p> Reading<'p> {
    pub fn effect(&self, invocation: &Invocation) -> Effect {
        let is_unlisted_subcommand = !self.form.commands.is_empty()
            && self.operands().is_none()
            && !invocation.operands.is_empty();
        let own = self
            .variant
            .and_then(|variant| variant.effect)
            .unwrap_or(self.form.effect);
        if is_unlisted_subcommand {
            own.max(Effect::Runs)
        } else {
            own
        }
    }

    pub fn operands(&self) -> Option<&'p Operands> {
        self.variant
            .and_then(|variant| variant.operands.as_ref())
            .or(self.form.operands.as_ref())
    }

    pub fn first_kinds(&self) -> &'p [Kind] {
        self.operands().map_or(&[], |operands| &operands.first)
    }

    pub fn default_operand(&self) -> Option<&'p str> {
        self.variant
            .and_then(|variant| variant.default_operand.as_deref())
            .or(self.form.default_operand.as_deref())
    }

    pub fn skips(&self) -> Skips {
        self.variant
            .and_then(|variant| variant.skips)
            .unwrap_or(self.form.skips)
    }

    pub fn value_kind(&self, invocation: &Invocation, given: &Given) -> Option<Kind> {
        let changed = self
            .variant
            .iter()
            .flat_map(|variant| &variant.values)
            .find(|(id, _)| Some(*id) == given.id);
        changed
            .map(|(_, kind)| *kind)
            .or_else(|| invocation.spec(given)?.values.first().copied())
    }

    /// The operands that are the program's own, and the one that starts another command, with its
    /// kind.
    pub fn split<'i>(
        &self,
        invocation: &'i Invocation,
    ) -> (&'i [Operand], Option<(Kind, &'i [Operand])>) {
        let all = invocation.operands.as_slice();
        let start = self.operands().and_then(|operands| {
            let starts = |kind: &Kind| kind.takes_the_rest();
            let mut first = operands.first.iter().copied().zip(0..);
            let after_dashes = || {
                operands
                    .last
                    .iter()
                    .copied()
                    .find(starts)
                    .zip(invocation.dashes)
            };
            first.find(|(kind, _)| starts(kind)).or_else(after_dashes)
        });
        match start {
            Some((kind, at)) => (head(all, at), Some((kind, tail(all, at)))),
            None => (all, None),
        }
    }
}
