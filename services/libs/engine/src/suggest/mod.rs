//! Allow rules that would turn an ask into an allow. Each is tried before it is offered.

mod narrow;
mod wider;

use std::borrow::Cow;

use crate::{
    Cause, Decision, Mode, Rule,
    judge::{Grounds, Judge, Ruling},
    limits, mask,
    scan::is_printable_ascii,
};

/// The narrowest rules, and those that a person would write to stop prompts of the same kind.
pub fn suggestions(judge: &Judge, rulings: &[Ruling]) -> (Vec<String>, Vec<String>) {
    let asking = rulings
        .iter()
        .enumerate()
        .filter(|(_, ruling)| ruling.grounds.decision() == Decision::Ask);
    // Plan mode would still ask about a change of Skillgate's own rights, whatever rule allowed it.
    let is_planning = judge.policy.context.mode == Mode::Plan;
    let is_uncovered = |(_, ruling): (usize, &Ruling)| {
        matches!(ruling.grounds, Grounds::Uncovered { .. })
            && !(is_planning && ruling.grounds.cause() == Cause::OwnRights)
    };
    if !judge.scene.facts.is_determined() || !asking.clone().all(is_uncovered) {
        return (Vec::new(), Vec::new());
    }
    let asking = asking.map(|(index, _)| index);
    let mut narrow = Some(Vec::new());
    let mut wider = Some(Vec::new());
    for index in asking.clone() {
        let mut narrowest = None;
        let mut narrowest = || {
            narrowest
                .get_or_insert_with(|| narrow::rule(judge, index))
                .clone()
                .map(|rule| vec![rule])
        };
        add(judge, &mut narrow, index, &mut narrowest);
        add(judge, &mut wider, index, &mut || {
            wider::rules(judge, index).or_else(&mut narrowest)
        });
    }
    // `Bash(echo secret)` shows no secret by itself, if the pipe after it is what tells.
    let line = mask::command_line(judge.call.input);
    let line = mask::Line::new(&line, &judge.policy.context.programs);
    let shows_no_secret = |rules: &Vec<Rule>| {
        let stays = |rule: &Rule| matches!(line.rule(rule.text()), Cow::Borrowed(_));
        line.is_clean() || rules.iter().all(stays)
    };
    // A later rule, such as one for the whole line, can make the others redundant.
    let texts = |rules: Option<Vec<Rule>>| {
        let rules = rules.filter(shows_no_secret).unwrap_or_default();
        let is_enough = |rule: &&Rule| {
            asking
                .clone()
                .all(|index| judge.would_accept(std::slice::from_ref(rule), index))
        };
        let whole = rules
            .iter()
            .skip(1)
            .find(is_enough)
            .map(std::slice::from_ref);
        whole
            .unwrap_or(&rules)
            .iter()
            .map(|rule| rule.text().to_owned())
            .collect()
    };
    (texts(narrow), texts(wider))
}

/// Extends the list to cover one more fact, or sets it to `None`.
fn add(
    judge: &Judge,
    list: &mut Option<Vec<Rule>>,
    index: usize,
    more: &mut dyn FnMut() -> Option<Vec<Rule>>,
) {
    let Some(rules) = list
        .as_mut()
        .filter(|rules| rules.is_empty() || !judge.would_accept(rules, index))
    else {
        return;
    };
    let Some(more) = more() else {
        return *list = None;
    };
    if rules.is_empty() && more.len() == 1 {
        return *rules = more;
    }
    for rule in more {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    if rules.len() > limits::SUGGESTIONS {
        *list = None;
    }
}

fn scoped(tool: &str, specifier: &str) -> String {
    let mut rule = String::with_capacity(tool.len() + specifier.len() + 2);
    rule.extend([tool, "(", specifier, ")"]);
    rule
}

/// The text as a rule, unless it is unwieldy or holds a secret.
fn parse_suggestion(text: &str) -> Option<Rule> {
    let is_plain = text.len() <= limits::ACTION_BYTES
        && (is_printable_ascii(text) || !text.contains(char::is_control));
    (is_plain && matches!(mask::rule(text), Cow::Borrowed(_)))
        .then(|| Rule::parse(text).ok())
        .flatten()
}
