//! The examples in `docs/rules.md`. Those with a `files:` line have a real disk, and the others
//! none.

#![expect(
    clippy::unwrap_used,
    reason = "an example that cannot be read fails the test"
)]

mod support;

use serde_json::json;
use skillgate_engine::{Call, Context, Policy, decide};
use support::Scratch;

/// Returns how many examples the block has.
fn check_block(block: &str) -> usize {
    let lines = block
        .lines()
        .take_while(|line| *line != "```")
        .filter_map(|line| line.split_once(' '));
    let (policy, examples): (Vec<_>, Vec<_>) = lines.partition(|(key, _)| key.ends_with(':'));
    let values = |wanted| {
        Vec::from_iter(
            policy
                .iter()
                .filter(|(key, _)| *key == wanted)
                .map(|(_, value)| value.trim()),
        )
    };
    let mut disk = Scratch::new(&values("allow:"), &values("deny:"));
    let files = values("files:").join(" ");
    files
        .split_whitespace()
        .for_each(|file| _ = disk.write(file, ""));
    if files.is_empty() {
        disk.context = Context::new("/ws/app");
        disk.context.home = Some("/ws/home".to_owned());
    }
    disk.context.mode = values("mode:")
        .first()
        .map(|mode| mode.parse().unwrap())
        .unwrap_or_default();
    disk.context.allow_reads = values("allow_reads:") == ["true"];
    for (expected, call) in &examples {
        let (tool, input) = match call
            .trim()
            .split_once(' ')
            .filter(|(_, input)| input.starts_with('{'))
        {
            Some((tool, input)) => (tool, serde_json::from_str(input).unwrap()),
            None => ("Bash", json!({ "command": call.trim() })),
        };
        let policy = Policy {
            context: &disk.context,
            rules: &[&disk.rules],
            ceilings: &[],
        };
        let verdict = if files.is_empty() {
            decide(&policy, &Call::new(tool, &input))
        } else {
            disk.decide(tool, &input)
        };
        assert_eq!(
            verdict.decision.as_str(),
            *expected,
            "{call}: {}",
            verdict.reason
        );
    }
    examples.len()
}

#[test]
fn the_examples_in_the_manual_hold() {
    let page = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../docs/rules.md"
    ))
    .unwrap();
    let count: usize = page
        .replace('\r', "")
        .split("```rules\n")
        .skip(1)
        .map(check_block)
        .sum();
    assert!(count > 70, "only {count} examples were found");
}
