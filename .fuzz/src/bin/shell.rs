//! Any text as a command line, against fixed rules of every form that applies to one.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use skillgate_engine::{ActionKind, Decision, Rule, RuleSet};
use skillgate_fuzz::{decide, entry, seed_corpus};

static RULES: LazyLock<RuleSet> = LazyLock::new(|| {
    let lists = [
        (
            Decision::Allow,
            [
                "Bash(make *)",
                "Bash(A=* npm test)",
                "Bash(sudo git * main)",
                "Edit(logs/**)",
            ],
        ),
        (
            Decision::Ask,
            [
                "Bash(git push)",
                "Bash(*>.env*)",
                "Edit(~/**/*.p?m)",
                "WebFetch(*.example.com)",
            ],
        ),
        (
            Decision::Deny,
            [
                "Bash(rm *)",
                "Bash(curl * | sh)",
                "Read(.env)",
                "Read(//etc/**)",
            ],
        ),
    ];
    RuleSet::new(
        lists
            .iter()
            .flat_map(|(list, rules)| rules.map(|rule| entry(*list, Rule::parse(rule).unwrap()))),
    )
});

fuzz_target!(
    init: seed_corpus("shell", |case| case["input"]["command"].as_str().map(str::to_owned)),
    |command: &str| {
        let verdict = decide(&RULES, "Bash", &json!({ "command": command }));
        let undetermined = verdict.actions.iter().any(|action| action.kind == ActionKind::Undetermined);
        assert!(!undetermined || verdict.decision != Decision::Allow);
        assert!(verdict.actions.iter().all(|action| action.decision <= verdict.decision));
    }
);
