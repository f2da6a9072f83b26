//! The index must find every rule that trying them all would.

use serde_json::{Value, json};

use super::{Entry, KeySpace, PrefixIndex, RuleSet};
use crate::{Call, Context, Decision, Policy, Rule, Source, decide};

/// A set that offers every rule for every action.
fn unindexed(entries: &[Entry]) -> RuleSet {
    let shelves = |wide: bool| {
        let chosen = entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| (entry.decision != Decision::Allow) == wide);
        PrefixIndex::new(
            chosen
                .map(|(at, _)| ((KeySpace::Tools, Vec::new()), at))
                .collect(),
        )
    };
    RuleSet {
        allowing: shelves(false),
        restricting: shelves(true),
        ..RuleSet::new(entries.to_vec())
    }
}

#[test]
fn the_index_agrees_with_trying_every_rule() {
    let text = [
        include_str!("../../tests/cases/rules.jsonl"),
        include_str!("../../tests/cases/language.jsonl"),
        include_str!("../../tests/cases/programs.jsonl"),
        include_str!("../../tests/cases/meaning.jsonl"),
    ]
    .concat();
    let cases: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for case in cases.iter().cycle().take(cases.len() * 6) {
        let donors = [
            case,
            random.choice(&cases).unwrap(),
            random.choice(&cases).unwrap(),
        ];
        let texts = donors
            .into_iter()
            .flat_map(|case| ["allow", "ask", "deny"].map(|list| case[list].as_array().unwrap()));
        let entries = texts.flatten().map(|text| Entry {
            decision: random
                .choice([
                    Decision::Allow,
                    Decision::Allow,
                    Decision::Ask,
                    Decision::Deny,
                ])
                .unwrap(),
            rule: Rule::parse(text.as_str().unwrap()).unwrap(),
            source: Source::Config,
        });
        let indexed = RuleSet::new(entries);
        let mut context = Context::new("/ws/app");
        context.home = random.bool().then(|| "/ws/home".to_owned());
        context.case_insensitive_paths = random.bool();
        let call = Call::new(case["tool"].as_str().unwrap(), &case["input"]);
        let verdict = |set: &RuleSet| {
            decide(
                &Policy {
                    context: &context,
                    rules: &[set],
                    ceilings: &[],
                },
                &call,
            )
        };
        assert_eq!(
            verdict(&indexed),
            verdict(&unindexed(indexed.entries())),
            "{case} {:?}",
            indexed.entries()
        );
    }
}

#[test]
fn the_index_finds_path_rules_from_every_anchor_and_in_any_letter_case() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
    // `İ` is longer in lower case.
    let names = ["a", "A", "ab", "İ", "i\u{307}", ".."];
    let mut decided = 0;
    for _ in 0..5000 {
        let mut path = |starts: &[&'static str], ends: &[&'static str]| {
            [pick(starts), pick(&names), pick(ends)].concat()
        };
        let rule = path(
            &["", "./", "/", "//", "~/", "**/", "/**/", "*/"],
            &["", "/", "/**", "/a", "/İ/*"],
        );
        let input =
            json!({ "path": path(&["", "/", "~/", "/a/", "/A/", "/İ/a/"], &["", "/a", "/İ/ab"]) });
        let Ok(rule) = Rule::parse(&format!("Read({rule})")) else {
            continue;
        };
        let mut context = Context::new(pick(&["/", "/a", "/İ"]));
        context.cwd = pick(&["/", "/a", "/a/A", "/İ/a"]).to_owned();
        context.home = Some(pick(&["", "/", "/a"]).to_owned()).filter(|home| !home.is_empty());
        for (decision, folds) in [
            (Decision::Allow, false),
            (Decision::Deny, false),
            (Decision::Deny, true),
        ] {
            context.case_insensitive_paths = folds;
            let entries = [Entry {
                decision,
                rule: rule.clone(),
                source: Source::Config,
            }];
            let verdict = |set: RuleSet| {
                decide(
                    &Policy {
                        context: &context,
                        rules: &[&set],
                        ceilings: &[],
                    },
                    &Call::new("Read", &input),
                )
            };
            let expected = verdict(unindexed(&entries));
            assert_eq!(
                verdict(RuleSet::new(entries)),
                expected,
                "{} {input} {context:?}",
                rule.text()
            );
            decided += usize::from(expected.actions[0].rule.is_some());
        }
    }
    assert!(decided > 1000, "the rule decided only {decided} calls");
}
