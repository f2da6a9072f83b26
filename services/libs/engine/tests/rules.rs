//! Reading rules, and linting them.

mod support;

use serde_json::json;
use skillgate_engine::{Decision, FindingKind, Mode, Rule, Source, lint, unescape_claude_rule};
use support::{entries, shell};

#[test]
fn malformed_rules_are_refused() {
    let malformed = [
        "",
        "Bash(",
        "Bash()",
        "Bash (git *)",
        "(git *)",
        "Bash(a) b",
        "Bash)",
        "Bash(echo ')",
        "Bash(:*)",
    ];
    let more = [
        "Read(!)",
        "Read(*/../a)",
        "WebFetch(a..*.test)",
        "shell:cmd=",
        "Read, Edit",
        "mcp__",
    ];
    for text in malformed.into_iter().chain(more) {
        assert!(Rule::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_variable_s_value_is_literal_text() {
    let variables = [("CLAUDE_SKILL_DIR", "/s/a b*'")];
    let with = |text| {
        Rule::parse_with(text, &variables)
            .unwrap()
            .text()
            .to_owned()
    };
    for rule in [
        "Bash(${CLAUDE_SKILL_DIR}/run:*)",
        "Bash(\"${CLAUDE_SKILL_DIR}/run\" *)",
        "Bash('${CLAUDE_SKILL_DIR}'/run *)",
    ] {
        let answer = |command| shell(&[&with(rule)], &[], command).decide().decision;
        assert_eq!(
            [answer("\"/s/a b*'/run\" x"), answer("\"/s/a bc'/run\" x")],
            [Decision::Allow, Decision::Ask],
            "{rule}"
        );
    }
    let mut case = shell(&[&with("Read(${CLAUDE_SKILL_DIR}/**)")], &[], "");
    case.tool = "Read".to_owned();
    for (path, expected) in [
        ("/s/a b*'/x", Decision::Allow),
        ("/s/a bc'/x", Decision::Ask),
    ] {
        case.input = json!({ "path": path });
        assert_eq!(case.decide().decision, expected);
    }
    assert!(Rule::parse_with("Bash(${CLAUDE_PLUGIN_ROOT}/x)", &variables).is_err());
}

#[test]
fn other_spellings_are_read() {
    assert_eq!(
        unescape_claude_rule(r"Bash(f\(\\n\) \*)"),
        r"Bash(f(\n) \*)"
    );
    assert_eq!(
        ["acceptEdits", "DONT_ASK"].map(|name| name.parse().ok()),
        [Some(Mode::AutoEdit), Some(Mode::DontAsk)]
    );
    assert!(
        "fast"
            .parse::<Mode>()
            .unwrap_err()
            .to_string()
            .contains("plan, dont-ask, default")
    );
}

#[test]
fn lint_finds_dead_shadowed_and_broad_rules() {
    use FindingKind::{Broad, Dead, Shadowed, Warning};
    let allow = [
        ("Bash(git *)", None),
        ("Bash(git log:*)", Some(Shadowed)),
        ("Bash(git:*)", Some(Shadowed)),
        ("Bash(rm -f *)", Some(Shadowed)),
        ("Bash(cargo *)", Some(Broad)),
        ("Bash(cargo test)", None),
        ("Bash(a * | b)", Some(Dead)),
        ("PowerShell(ls)", Some(Dead)),
        ("Edit(./**)", None),
        ("Edit(./src/*.rs)", Some(Shadowed)),
        ("Edit(.git/info/**)", None),
        ("Read(/etc/hosts)", Some(Warning)),
        ("WebFetch(a.bad.test)", Some(Shadowed)),
        ("Bsh", Some(Warning)),
    ];
    let deny = entries(
        Decision::Deny,
        &["Bash(rm)", "WebFetch(bad.test)"],
        &Source::Config,
    );
    let all = [
        entries(
            Decision::Allow,
            &allow.map(|(rule, _)| rule),
            &Source::Config,
        ),
        deny,
    ]
    .concat();
    let found: Vec<_> = lint(&all)
        .iter()
        .map(|finding| (all[finding.entry].rule.text(), finding.kind))
        .collect();
    assert_eq!(
        found,
        allow
            .iter()
            .filter_map(|(rule, kind)| Some((*rule, (*kind)?)))
            .collect::<Vec<_>>()
    );
}
