//! Finds rules that do nothing, or more than their author may think.

use crate::{
    Decision, Entry,
    index::{KeySpace, PrefixIndex},
    rule_set::is_exception_to,
    text::{head, tail},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FindingKind {
    /// A rule that can match no call.
    Dead,
    /// Another rule, at least as strict, matches all that this one does.
    Shadowed,
    /// An allow rule that lets an agent run code of its choice.
    Broad,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The rule's position among the entries given.
    pub entry: usize,
    pub kind: FindingKind,
    pub message: String,
}

pub fn lint(entries: &[Entry]) -> Vec<Finding> {
    let index = PrefixIndex::new(
        entries
            .iter()
            .map(|entry| (KeySpace::Names, entry.rule.inclusion_key()))
            .zip(0..)
            .collect(),
    );
    let mut findings = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let mut report = |kind, message| {
            findings.push(Finding {
                entry: at,
                kind,
                message,
            })
        };
        let allows = entry.decision == Decision::Allow;
        if let Some(why) = entry.rule.why_dead().filter(|_| allows) {
            report(FindingKind::Dead, format!("it covers nothing: {why}"));
            continue;
        }
        if entry.rule.is_exception() {
            if let Some(why) = why_idle(entry, head(entries, at)) {
                report(FindingKind::Dead, why.to_owned());
            }
            continue;
        }
        if let Some(other) = shadowing(entries, &index, at, entry) {
            let effect = if other.decision == entry.decision {
                "already matches"
            } else {
                "overrides it for"
            };
            let message = format!(
                "the {} rule `{}` {effect} every call that it matches",
                other.decision, other.rule
            );
            report(FindingKind::Shadowed, message);
        }
        if allows && entry.rule.is_broad() {
            report(
                FindingKind::Broad,
                "it lets an agent run code of its choice, so auto mode withholds it".to_owned(),
            );
        }
        if !entry.rule.names_known_tool() && (entry.rule.is_unscoped() || !allows) {
            report(
                FindingKind::Warning,
                "no built-in tool has this name; it matches only a tool of that name".to_owned(),
            );
        }
        for warning in entry.rule.warnings() {
            report(FindingKind::Warning, warning);
        }
    }
    findings
}

/// Why an exception does nothing after these rules.
pub fn why_idle(entry: &Entry, before: &[Entry]) -> Option<&'static str> {
    let is_exception = entry.decision != Decision::Allow && entry.rule.is_exception();
    (is_exception
        && !before
            .iter()
            .rev()
            .any(|earlier| is_exception_to(entry, earlier)))
    .then_some("it is an exception to nothing: no rule of its kind comes before it in its list")
}

fn includes(one: &Entry, other: &Entry) -> bool {
    // Auto mode withholds a broad rule, and the narrow one then matters.
    let withheld = one.decision == Decision::Allow && one.rule.is_broad() && !other.rule.is_broad();
    one.decision >= other.decision
        && !withheld
        && one.rule.includes(
            one.decision != Decision::Allow,
            &other.rule,
            other.decision != Decision::Allow,
        )
}

/// The strictest rule that makes `entry` needless. Of two that mean the same, the later is the
/// needless one.
fn shadowing<'e>(
    entries: &'e [Entry],
    index: &PrefixIndex,
    at: usize,
    entry: &Entry,
) -> Option<&'e Entry> {
    let mut found = Vec::new();
    index.prefixes_of(KeySpace::Names, &entry.rule.inclusion_key(), &mut |other| {
        found.push(other)
    });
    let others = found
        .into_iter()
        .filter(|&other| other != at)
        .filter_map(|at| Some((at, entries.get(at)?)));
    let has_exception = |at: usize, other: &Entry| {
        other.rule.path_pattern().is_some()
            && tail(entries, at)
                .iter()
                .any(|later| later.rule.is_exception() && is_exception_to(later, other))
    };
    let shadows = others.filter(|(other_at, other)| {
        includes(other, entry)
            && (*other_at < at || !includes(entry, other))
            && !has_exception(*other_at, other)
    });
    shadows
        .min_by_key(|(at, other)| (std::cmp::Reverse(other.decision), *at))
        .map(|(_, other)| other)
}
