//! Matches a deny or ask rule against what a command means: its options in any place or spelling,
//! its subcommands past global options, and its files by any path.

use smallvec::SmallVec;

use super::positional::{self, Pattern};
use crate::{
    facts::{Command, Word, text_at},
    path::Anchors,
    programs::{Effect, Given, Invocation, Known, OptionId, read_option},
    text::{STAR, base_name, has_arbitrary, has_unknown, head, in_lowercase, is_unknown, tail},
    wildcard::{Fit, matches, overlaps},
};

pub struct Meaning {
    pub fit: Fit,
    /// Rule and command are fully understood, so `fit` overrides a text match.
    pub is_final: bool,
}

/// A rule's words after its program, read as the command's program would read them.
struct ReadRule<'r> {
    options: SmallVec<[Given; 3]>,
    patterns: SmallVec<[Pattern<'r>; 4]>,
}

/// `words` are the rule's, and the first of them has no wildcard.
pub fn fit(words: &[&[u8]], command: &Command, anchors: &Anchors) -> Meaning {
    let parsed;
    let invocation = match &command.invocation {
        _ if !words
            .first()
            .is_some_and(|program| is_same_program(program, command, anchors)) =>
        {
            return Meaning {
                fit: Fit::No,
                is_final: false,
            };
        }
        Some(invocation) => invocation,
        None => {
            parsed = Invocation::parse(Known::none(), &command.words);
            &parsed
        }
    };
    let mut rule = read_rule(words, invocation);
    let pair = Pair {
        rule: words,
        command,
        invocation,
        anchors,
    };
    let mut fit = Fit::Yes;
    for wanted in &rule.options {
        fit = fit.min(pair.option_fit(wanted));
        // After an option that the table lacks, the rule's next word may be that option's value.
        let value = rule
            .patterns
            .iter()
            .position(|it| wanted.id.is_none() && it.at == wanted.at + 1 && !it.is_any());
        if let Some(at) =
            value.filter(|_| wanted.value.is_none() && pair.has_next_word_as_value(wanted))
        {
            rule.patterns.remove(at);
        }
    }
    if fit > Fit::No {
        fit = fit.min(positional::fit(
            &rule.patterns,
            command,
            invocation,
            anchors,
        ));
    }
    // What an unquoted variable holds may be another subcommand.
    let leading = head(&command.words, invocation.after_subcommands());
    if leading.iter().any(Word::may_be_any_words) {
        fit = fit.max(Fit::Might);
    }
    let is_plain =
        |pattern: &Pattern| pattern.is_any() || positional::is_subcommand(pattern, invocation);
    let is_final = !rule.options.is_empty()
        && rule.options.iter().all(|given| {
            given.understood
                && given
                    .value_in(words)
                    .is_none_or(|it| it == [STAR] || !has_unknown(it))
        })
        && rule.patterns.iter().all(is_plain)
        && invocation.options.iter().all(|given| given.understood)
        && command.analysis.effect < Effect::Runs
        && command.started.is_empty();
    Meaning { fit, is_final }
}

fn is_same_program(ours: &[u8], command: &Command, anchors: &Anchors) -> bool {
    if ours.contains(&b'/') {
        return ours == command.program()
            || command
                .program_spellings(anchors, true)
                .iter()
                .any(|it| it == ours);
    }
    let names = command
        .invocation
        .iter()
        .flat_map(|invocation| &invocation.program.names);
    ours == base_name(command.program()) || names.map(String::as_bytes).any(|name| name == ours)
}

fn read_rule<'r>(words: &[&'r [u8]], invocation: &Invocation) -> ReadRule<'r> {
    let mut rule = ReadRule {
        options: SmallVec::new(),
        patterns: SmallVec::new(),
    };
    // If an operand ends the command's options, the same one ends the rule's.
    let own_operands = invocation
        .operands
        .iter()
        .filter(|operand| operand.at < invocation.options_end)
        .count();
    let ends_early = invocation.dashes.is_none() && invocation.operands.len() > own_operands;
    let last_positional = if ends_early {
        invocation.subcommands.len() + own_operands
    } else {
        usize::MAX
    };
    let mut at = 1;
    let mut has_ended = false;
    while let Some(&word) = words.get(at) {
        let has_any = rule.patterns.iter().any(Pattern::is_any);
        let form = invocation
            .forms()
            .nth(rule.patterns.len())
            .filter(|_| !has_any)
            .unwrap_or_else(|| invocation.form());
        has_ended |= word == b"--" || (!has_any && rule.patterns.len() >= last_positional.max(1));
        let mut take = |given: Given| rule.options.push(given);
        let next = (!has_ended)
            .then(|| read_option(&invocation.program, form, words, at, &mut take))
            .flatten();
        if next.is_none() {
            rule.patterns.extend(
                invocation
                    .operand_parts(word)
                    .map(|text| Pattern { text, at }),
            );
        }
        let values = rule
            .options
            .last()
            .and_then(|given| invocation.spec(given))
            .map(|option| &option.values);
        has_ended |= values.is_some_and(|values| values.iter().any(|kind| kind.takes_the_rest()));
        at = next.unwrap_or(at + 1);
    }
    // A rule's option is never an abbreviation.
    rule.options.retain(|given| {
        given.understood || given.id.is_none() || !is_abbreviation(given, words, invocation)
    });
    rule
}

fn is_abbreviation(given: &Given, words: &[&[u8]], invocation: &Invocation) -> bool {
    let name = given.name_in(words);
    name.len() > 1
        && invocation
            .spec(given)
            .is_some_and(|it| !it.spellings.iter().any(|it| it.as_bytes().ends_with(name)))
}

struct Pair<'p> {
    rule: &'p [&'p [u8]],
    command: &'p Command,
    invocation: &'p Invocation,
    anchors: &'p Anchors<'p>,
}

impl Pair<'_> {
    fn rule_word(&self, wanted: &Given) -> &[u8] {
        self.rule.get(wanted.at).copied().unwrap_or_default()
    }

    fn option_fit(&self, wanted: &Given) -> Fit {
        let program = &*self.invocation.program;
        let form = self.invocation.form();
        let word = self.rule_word(wanted);
        let name = wanted.name_in(self.rule);
        if name.is_empty() && wanted.id.is_none() {
            return Fit::Yes;
        }
        let spelling = if name.len() == 1 {
            [b"-", name].concat()
        } else {
            head(word, wanted.name.end).to_vec()
        };
        let listed = program
            .spellings(form)
            .filter(|(listed, _)| matches(&spelling, listed.as_bytes()));
        let mut ids: SmallVec<[OptionId; 2]> = wanted.id.into_iter().collect();
        if ids.is_empty() {
            ids.extend(listed.map(|(_, id)| *id));
        }
        let by_id = ids.iter().map(|&id| {
            let meant = self
                .invocation
                .meant_by(id)
                .map(|meant| self.id_fit(meant, wanted))
                .min();
            self.id_fit(id, wanted).max(meant.unwrap_or(Fit::No))
        });
        let by_name = self
            .invocation
            .options
            .iter()
            .filter(|given| wanted.id.is_none() || given.id.is_none());
        let by_name = by_name.map(|given| {
            self.name_fit(wanted, given)
                .min(self.value_fit(wanted, given))
        });
        let fit = by_id.chain(by_name).max().unwrap_or(Fit::No);
        fit.max(Fit::might_if(
            fit == Fit::No && self.may_hide(&spelling, &ids),
        ))
    }

    fn id_fit(&self, id: OptionId, wanted: &Given) -> Fit {
        let given = self
            .invocation
            .occurrences(id)
            .map(|given| self.value_fit(wanted, given))
            .max();
        given
            .unwrap_or(Fit::No)
            .max(self.invocation.implies(id, &self.command.words))
    }

    fn name_fit(&self, wanted: &Given, given: &Given) -> Fit {
        let words = &self.command.words;
        let ours = self.rule_word(wanted);
        let theirs = text_at(words, given.at);
        if !matches(wanted.name_in(self.rule), given.name_in(words)) {
            return Fit::No;
        }
        // For an unknown program, `-fr` may be two options or one.
        let is_whole = given.name.start != 1 && theirs.starts_with(b"--") || theirs.len() == 2;
        if is_whole || self.invocation.is_known() || matches(ours, theirs) {
            Fit::Yes
        } else {
            Fit::Might
        }
    }

    fn value_fit(&self, wanted: &Given, given: &Given) -> Fit {
        let Some(pattern) = wanted
            .value_in(self.rule)
            .filter(|pattern| *pattern != [STAR])
        else {
            return Fit::Yes;
        };
        let next_word = given.id.is_none().then_some((given.at + 1, 0));
        let Some((at, from)) = given.value.or(next_word) else {
            return Fit::No;
        };
        let value = tail(text_at(&self.command.words, at), from);
        // `-X delete` is `-X DELETE` to most programs.
        if matches(&in_lowercase(pattern), &in_lowercase(value)) {
            return Fit::Yes;
        }
        positional::word_fit(pattern, self.command, (at, from), self.anchors)
    }

    /// Whether the command gives an unlisted option the rule's next word as its value.
    fn has_next_word_as_value(&self, wanted: &Given) -> bool {
        let with_value = Given {
            value: Some((wanted.at + 1, 0)),
            ..wanted.clone()
        };
        let mut same = self
            .invocation
            .options
            .iter()
            .filter(|given| self.name_fit(wanted, given) > Fit::No);
        same.any(|given| self.value_fit(&with_value, given) == Fit::Yes)
    }

    /// Whether a word that is not known could turn out to be the option.
    fn may_hide(&self, spelling: &[u8], ids: &[OptionId]) -> bool {
        let invocation = self.invocation;
        let words = &self.command.words;
        let options = ids.iter().filter_map(|&id| invocation.program.option(id));
        let could_be_it = |word: &Word| {
            let takes_value = options.clone().any(|option| !option.values.is_empty());
            let spellings = options
                .clone()
                .flat_map(|option| &option.spellings)
                .map(String::as_bytes);
            let ending: &[u8] = if takes_value { &[STAR] } else { &[] };
            let is_open_cluster = matches!(*word.text, [b'-', second, ..] if second != b'-')
                && has_arbitrary(&word.text);
            is_open_cluster
                || spellings
                    .chain([spelling])
                    .any(|it| overlaps(&[it, ending].concat(), &word.text))
        };
        let operands = invocation
            .operands
            .iter()
            .map(|operand| operand.at)
            .filter(|at| *at < invocation.options_end);
        let unnamed = invocation
            .options
            .iter()
            .filter(|given| given.name_in(words).iter().copied().any(is_unknown));
        let mut open = operands
            .chain(unnamed.map(|given| given.at))
            .filter_map(|at| words.get(at));
        head(words, invocation.options_end)
            .iter()
            .any(|word| word.may_be_any_words() && !word.is_found_path())
            || open
                .any(|word| has_unknown(&word.text) && !word.is_found_path() && could_be_it(word))
    }
}
