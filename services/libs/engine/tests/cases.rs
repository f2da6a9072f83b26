//! Cases kept as data, and the examples in the manual.

mod support;

use serde_json::json;
use skillgate_engine::{Decision, Rule};
use support::Case;

fn failures(cases: &[Case]) -> Vec<String> {
    let failed =
        cases.iter().map(|case| (case, case.decide())).filter(|(case, got)| !case.expect.contains(&got.decision));
    failed.map(|(case, got)| format!("{} {}: {}, {}", case.id, case.input, got.decision, got.reason)).collect()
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
            assert!(suggestions.iter().all(|text| !Rule::parse(text).unwrap().is_broad()), "{suggestions:?}");
            case.allow.extend(suggestions);
            assert_eq!(case.decide().decision, Decision::Allow, "{case:?}");
            tried += 1;
        }
    }
    assert!(tried > 100, "only {tried} cases had suggestions");
}

#[test]
fn the_examples_in_the_manual_hold() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/rules.md")).unwrap();
    let mut cases = Vec::new();
    for block in page.replace('\r', "").split("```rules\n").skip(1) {
        let mut policy = Case::default();
        for line in block.lines().take_while(|line| *line != "```").filter(|line| !line.is_empty()) {
            let (key, value) = line.split_once(' ').map(|(key, value)| (key, value.trim())).unwrap();
            match key {
                "allow:" => policy.allow.push(value.to_owned()),
                "deny:" => policy.deny.push(value.to_owned()),
                "mode:" => policy.mode = value.parse().unwrap(),
                "allow_reads:" => policy.allow_reads = value.parse().unwrap(),
                _ => {
                    let call = value.split_once(' ').filter(|(_, input)| input.starts_with('{'));
                    let (tool, input) = match call {
                        Some((tool, input)) => (tool, serde_json::from_str(input).unwrap()),
                        None => ("Bash", json!({ "command": value })),
                    };
                    let expect = vec![key.parse().unwrap()];
                    cases.push(Case { tool: tool.to_owned(), input, expect, ..policy.clone() });
                }
            }
        }
    }
    assert!(cases.len() > 40, "only {} examples were found", cases.len());
    assert_eq!(failures(&cases), Vec::<String>::new());
}
