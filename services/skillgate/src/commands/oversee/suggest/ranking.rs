//! Works out from the log which allow rules would have spared prompts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;
use skillgate_api::{APPROVED, REFUSED, Record};

/// One approval may have been an exception.
pub const LEAST_PROMPTS: usize = 2;

#[derive(Debug, PartialEq, Serialize)]
pub struct Suggestion {
    pub rule: String,
    /// How many of the spared prompts needed it.
    pub prompts: usize,
    /// The newest of those calls.
    pub example: String,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Ranking {
    /// The most useful first.
    pub suggestions: Vec<Suggestion>,
    pub prompts: usize,
    pub spared: usize,
}

/// `records` are newest first. `fits` says whether a rule may be offered for that record.
pub fn rank(records: &[Record], fits: impl Fn(&str, &Record) -> bool) -> Ranking {
    let chosen = |choice| {
        records
            .iter()
            .filter(move |it| it.choice.as_deref() == Some(choice))
    };
    let refused: BTreeSet<_> = chosen(REFUSED).flat_map(candidates).flatten().collect();
    let mut spared = Vec::new();
    for record in chosen(APPROVED) {
        let may_offer = |rule: &String| !refused.contains(rule) && fits(rule, record);
        let rules = candidates(record).find(|rules| rules.iter().all(may_offer));
        spared.extend(rules.map(|rules| (record, rules)));
    }
    // A prompt is spared only if all of its rules are added, so dropping one can drop others.
    let by_rule = loop {
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for &(record, rules) in &spared {
            for rule in rules {
                by_rule.entry(rule).or_default().push(record);
            }
        }
        let is_frequent = |rule| {
            by_rule
                .get(rule)
                .is_some_and(|it| it.len() >= LEAST_PROMPTS)
        };
        let before = spared.len();
        spared.retain(|&(_, rules)| rules.iter().all(is_frequent));
        if spared.len() == before {
            break by_rule;
        }
    };
    let suggestion = |(rule, records): (&String, Vec<&Record>)| Suggestion {
        rule: rule.clone(),
        prompts: records.len(),
        example: records
            .first()
            .and_then(|it| it.call.clone())
            .unwrap_or_default(),
    };
    let mut suggestions: Vec<_> = by_rule.into_iter().map(suggestion).collect();
    suggestions.sort_by_key(|it| Reverse(it.prompts));
    Ranking {
        suggestions,
        prompts: chosen(APPROVED).chain(chosen(REFUSED)).count(),
        spared: spared.len(),
    }
}

/// The sets of rules of which each would allow the call, the wider one first.
fn candidates(record: &Record) -> impl Iterator<Item = &Vec<String>> {
    let lists = [&record.wider_suggestions, &record.suggestions];
    lists
        .into_iter()
        .flatten()
        .filter(|rules| !rules.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_that_spare_repeated_approvals_are_offered() {
        let records = [
            (Some(APPROVED), "build"),
            (Some(APPROVED), "build lint"),
            (Some(APPROVED), "build"),
            (Some(APPROVED), "lint once"),
            (Some(APPROVED), "push"),
            (Some(APPROVED), "push"),
            (Some(REFUSED), "push"),
            (Some(APPROVED), "unfit"),
            (Some(APPROVED), "unfit"),
            (None, "unprompted"),
            (None, "unprompted"),
        ];
        let records = records.map(|(choice, rules)| Record {
            choice: choice.map(Into::into),
            call: Some(rules.to_owned()),
            suggestions: Some(rules.split(' ').map(Into::into).collect()),
            wider_suggestions: Some(vec!["unfit".into()]),
            ..Record::default()
        });
        let build = Suggestion {
            rule: "build".into(),
            prompts: 2,
            example: "build".into(),
        };
        assert_eq!(
            rank(&records, |rule, _| rule != "unfit"),
            Ranking {
                suggestions: vec![build],
                prompts: 9,
                spared: 2
            }
        );
    }
}
