//! Cases kept as data.

mod support;

use skillgate_engine::{Decision, Rule};
use support::Case;

fn failures(cases: &[Case]) -> Vec<String> {
    let failed = cases
        .iter()
        .map(|case| (case, case.decide()))
        .filter(|(case, got)| !case.expect.contains(&got.decision));
    failed
        .map(|(case, got)| {
            format!(
                "{} {}: {}, {}",
                case.id, case.input, got.decision, got.reason
            )
        })
        .collect()
}

#[test]
fn every_case_gets_an_expected_answer() {
    let failures = failures(&support::cases());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn suggestions_turn_an_ask_into_an_allow_and_are_never_broad() {
    let mut tried = 0;
    for mut case in support::cases() {
        let suggestions = case.decide().suggestions;
        if !suggestions.is_empty() {
            assert!(
                suggestions
                    .iter()
                    .all(|text| !Rule::parse(text).unwrap().is_broad()),
                "{suggestions:?}"
            );
            case.allow.extend(suggestions);
            assert_eq!(case.decide().decision, Decision::Allow, "{case:?}");
            tried += 1;
        }
    }
    assert!(tried > 100, "only {tried} cases had suggestions");
}
