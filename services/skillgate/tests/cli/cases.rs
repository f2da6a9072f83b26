//! The engine's cases, replayed through both commands.

use serde_json::Value;

use crate::{ALLOW, ASK, DENY, Scratch};

const CASES: [&str; 2] = [
    concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../libs/engine/tests/cases/rules.jsonl"
    ),
    concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../libs/engine/tests/cases/programs.jsonl"
    ),
];

fn cases() -> Vec<Value> {
    let text = CASES
        .map(|file| std::fs::read_to_string(file).unwrap())
        .concat();
    let cases: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn every_case_passes_through_test() {
    let ran = Scratch::new().run(&["test", CASES[0], CASES[1]]);
    assert_eq!(
        ran.exits(0).out,
        format!("{} passed, 0 failed\n", cases().len())
    );
}

#[test]
fn every_case_passes_through_check() {
    let scratch = Scratch::new();
    let mut failures = Vec::new();
    for case in cases() {
        let input = case["input"].to_string();
        let mut args = vec![
            "--json",
            "--workspace",
            "/ws/app",
            "--home",
            "/ws/home",
            "--input",
            &input,
        ];
        args.extend([
            "--tool",
            case["tool"].as_str().unwrap(),
            "--mode",
            case["mode"].as_str().unwrap_or("default"),
        ]);
        args.push(if case["allow_reads"] == true {
            "--allow-reads"
        } else {
            "--no-allow-reads"
        });
        for (list, flag) in [("allow", "--allow"), ("ask", "--ask"), ("deny", "--deny")] {
            args.extend(
                case[list]
                    .as_array()
                    .unwrap()
                    .iter()
                    .flat_map(|rule| [flag, rule.as_str().unwrap()]),
            );
        }
        if let Some(grants) = case.get("skill_allow") {
            let manifest =
                format!("---\nname: case\ndescription: Grants.\nallowed-tools: {grants}\n---\n");
            scratch
                .write("skills/case/SKILL.md", manifest)
                .write("gate.yaml", "skills: { folders: [skills] }");
            args.extend(["--config", "../gate.yaml", "--skill", "case"]);
        }
        let ran = scratch.check(&args);
        let decision = ran.json()["decision"].clone();
        let is_consistent = [("allow", ALLOW), ("ask", ASK), ("deny", DENY)]
            .contains(&(decision.as_str().unwrap(), ran.status));
        if !is_consistent || !case["expect"].as_array().unwrap().contains(&decision) {
            failures.push(format!("{}: exit {}: {}", case["id"], ran.status, ran.out));
        }
    }
    assert!(failures.is_empty(), "{}", failures.concat());
}
