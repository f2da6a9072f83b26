//! A first line to use as a command, a path, a URL and a tool's name, then rules to parse, lint and
//! match against it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use skillgate_engine::{Decision, Rule, RuleSet, lint, unescape_claude_rule};
use skillgate_fuzz::{decide, entry, seed_corpus};

const MOST_RULES: usize = 4;

fn seed(case: &Value) -> Option<String> {
    let subject = case["input"]
        .as_object()?
        .values()
        .find_map(Value::as_str)?
        .lines()
        .next()?;
    let rules = ["deny", "ask", "allow"]
        .into_iter()
        .filter_map(|list| case[list].as_array())
        .flatten();
    Some(
        [subject]
            .into_iter()
            .chain(rules.filter_map(Value::as_str))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

fuzz_target!(init: seed_corpus("rules", seed), |text: &str| {
    let (subject, rules) = text.split_once('\n').unwrap_or(("a", text));
    let mut entries = Vec::new();
    for line in rules.splitn(MOST_RULES, '\n') {
        let parsed = if line.contains("${") {
            Rule::parse_with(line, &[("CLAUDE_SKILL_DIR", subject)])
        } else {
            Rule::parse(line).or_else(|_| Rule::parse(&unescape_claude_rule(line)))
        };
        if let Ok(rule) = parsed {
            // Rules are stored as their text.
            assert_eq!(Rule::parse(rule.text()).unwrap().is_broad(), rule.is_broad());
            entries.extend([entry(Decision::Allow, rule.clone()), entry(Decision::Deny, rule)]);
        }
    }
    lint(&entries);
    let input = json!({ "command": subject, "file_path": subject, "url": subject, "skill": subject });
    for list in [Decision::Allow, Decision::Deny] {
        let rules = RuleSet::new(entries.iter().filter(|entry| entry.decision == list).cloned());
        for tool in ["Bash", "Edit", "WebFetch", "Skill", subject] {
            decide(&rules, tool, &input);
        }
    }
});
