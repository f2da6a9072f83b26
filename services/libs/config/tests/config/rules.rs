use skillgate_config::split_tool_list;

use crate::{FILE, assert_refused, listed, parse};

#[test]
fn a_malformed_allow_rule_is_dropped_with_a_warning() {
    let config = parse("permissions:\n  allow:\n    - Read\n    - 'Bash(ls'\n");
    assert_eq!(listed(&config.rules), ["allow Read"]);
    assert!(
        config.warnings[0].starts_with(&format!("{FILE}:4: allow rule `Bash(ls` is dropped: "))
    );
}

#[test]
fn a_malformed_restrictive_rule_fails_the_load() {
    assert_refused(
        "permissions:\n  deny:\n    - Read\n    - 'Bash(rm'",
        4,
        "deny rule `Bash(rm` is malformed",
    );
    assert_refused(
        "tenants:\n  a:\n    permissions: { ask: ['Read(x'] }",
        3,
        "ask rule `Read(x` is malformed",
    );
}

#[test]
fn a_misspelt_tool_in_a_deny_rule_warns() {
    for name in ["Bsh", "BASH", "“WebFetch”"] {
        let warnings = parse(&format!("permissions:\n  deny: [Read, mcp__wiki, {name}]")).warnings;
        assert!(
            warnings.len() == 1 && warnings[0].contains(&format!(":2: deny rule `{name}`")),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_rule_cut_at_a_comma_is_put_back_as_typed() {
    let config =
        parse("permissions: { allow: [Bash(cut -f 1,2 *), Bash(echo é, Write, b), Read] }");
    assert_eq!(
        listed(&config.rules),
        [
            "allow Bash(cut -f 1,2 *)",
            "allow Bash(echo é, Write, b)",
            "allow Read"
        ]
    );
}

#[test]
fn no_piece_of_an_unclosed_rule_becomes_a_rule() {
    let config = parse("permissions: { allow: [Bash(echo a, Write] }");
    assert_eq!((config.rules.len(), config.warnings.len()), (0, 1));
    assert_refused(
        "permissions: { deny: [Bash(rm *, Bash(sudo *)] }",
        1,
        "a parenthesis is not closed",
    );
}

#[test]
fn a_rule_that_yaml_reads_as_something_else_asks_for_quotes() {
    for rule in [
        "Bash(git commit -m: *)",
        "Bash(git commit -m fix: x)",
        "Bash(echo #1)",
        "*_delete",
    ] {
        assert_refused(
            &format!("permissions:\n  deny:\n    - {rule}\n"),
            3,
            "quotes",
        );
        assert_eq!(
            listed(&parse(&format!("permissions:\n  deny:\n    - '{rule}'\n")).rules),
            [format!("deny {rule}")]
        );
    }
    assert_refused("permissions: { deny: [Read(*.[ch])] }", 1, "quotes");
}

#[test]
fn one_rule_needs_no_list_but_several_do() {
    assert_eq!(
        listed(&parse("permissions:\n  deny: Bash(rm *)").rules),
        ["deny Bash(rm *)"]
    );
    assert_refused(
        "permissions:\n  deny: Bash(rm *), Bash(sudo *)",
        2,
        "several rules",
    );
}

#[test]
fn tool_lists_split_outside_parentheses() {
    assert_eq!(
        split_tool_list(" Read,Bash(cut -d, (a b)) ,,\n Grep "),
        ["Read", "Bash(cut -d, (a b))", "Grep"]
    );
    assert_eq!(
        split_tool_list("Read Bash(git add, Write"),
        ["Read", "Bash(git add, Write"]
    );
}

#[test]
fn a_rule_in_docker_agents_form_keeps_its_spaces() {
    for rule in [
        "shell:cmd=rm *",
        "shell:cmd=git grep *",
        "shell:cmd=sudo bash",
        "shell:cmd=cut -d, *",
    ] {
        let config = parse(&format!(
            "permissions:\n  allow:\n    - {rule}\n  deny: {rule}"
        ));
        assert_eq!(
            listed(&config.rules),
            [format!("allow {rule}"), format!("deny {rule}")]
        );
    }
    for several in [
        "shell:cmd=rm *, shell:cmd=dd *",
        "shell:cmd=rm * Bash(dd *)",
        "shell:cmd=rm *, fetch",
    ] {
        assert_refused(
            &format!("permissions:\n  deny: {several}"),
            2,
            "several rules",
        );
    }
    assert_eq!(
        split_tool_list("Read shell:cmd=git  log * shell:cmd=ls *, Grep shell:cmd=pwd\nGlob"),
        [
            "Read",
            "shell:cmd=git  log *",
            "shell:cmd=ls *",
            "Grep",
            "shell:cmd=pwd",
            "Glob"
        ]
    );
}
