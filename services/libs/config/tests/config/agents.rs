use skillgate_config::{InlineSkill, Transport};

use crate::{assert_refused, parse};

/// A file whose one inline skill has `keys` from line 8 on.
fn with_skill(keys: &[&str]) -> String {
    let head = "toolsets: { tracker: { command: t } }\nagents:\n  main:\n    skills:\n      - name: triage";
    [&[head, "description: Sorts.", "instructions: Sort."], keys]
        .concat()
        .join("\n        ")
}

fn skill(keys: &[&str]) -> InlineSkill {
    parse(&with_skill(keys)).agents["main"].skills.inline[0].clone()
}

#[test]
fn commands_are_lists_or_strings_and_paths_start_at_the_file() {
    let config = parse(
        "agents:\n  a: { command: \"./bin/agent --name 'a b'\", env: { HOME:, N: 010 } }\n\
         toolsets:\n  split: { command: npx -y server }\n  whole: { command: My Tools/run, args: [1.10, ''] }",
    );
    assert_eq!(
        config.agents["a"].command,
        ["/etc/gate/bin/agent", "--name", "a b"]
    );
    assert_eq!(config.agents["a"].env, ["HOME", "N=010"]);
    let words = |name: &str| match &config.toolsets[name].transport {
        Transport::Stdio { command, args, .. } => [std::slice::from_ref(command), args].concat(),
        other => panic!("{other:?}"),
    };
    assert_eq!(words("split"), ["npx", "-y", "server"]);
    assert_eq!(words("whole"), ["/etc/gate/My Tools/run", "1.10", ""]);
}

#[test]
fn the_default_agent_is_main_or_root_or_the_only_one() {
    for (agents, expected) in [
        ("{}", None),
        ("{a: }", Some("a")),
        ("{a: , main: }", Some("main")),
        ("{a: , root: }", Some("root")),
        ("{a: , b: }", None),
    ] {
        assert_eq!(
            parse(&format!("agents: {agents}")).default_agent(),
            expected
        );
    }
}

#[test]
fn strings_choose_sources_or_limit_by_name() {
    for (value, local, only, warnings) in [
        ("", true, vec![], 0),
        ("true", true, vec![], 0),
        ("false", false, vec![], 0),
        ("[]", false, vec![], 0),
        ("[Local]", true, vec![], 0),
        ("[review]", true, vec!["review"], 0),
        ("['https://example.com/skills']", false, vec![], 1),
    ] {
        let config = parse(&format!("agents:\n  main:\n    skills: {value}"));
        let skills = &config.agents["main"].skills;
        assert_eq!(
            (skills.local, config.warnings.len()),
            (local, warnings),
            "{value}"
        );
        assert_eq!(skills.only, only);
    }
}

#[test]
fn a_fork_has_a_ceiling_and_toolsets() {
    let expected = InlineSkill {
        name: "triage".into(),
        description: "Sorts.".into(),
        instructions: "Sort.".into(),
        fork: true,
        allowed_tools: Some(vec!["read_*".into(), "Bash(echo a,b)".into()]),
        toolsets: vec!["tracker".into()],
        disallowed_tools: vec!["Write".into(), "Edit".into()],
        disable_model_invocation: true,
        user_invocable: false,
    };
    let keys = [
        "context: Fork",
        "allowed_tools: [read_*, Bash(echo a,b)]",
        "toolsets: [tracker]",
        "disallowed-tools: Write, Edit",
        "disable-model-invocation: on",
        "user-invocable: 0",
    ];
    assert_eq!(skill(&keys), expected);
}

#[test]
fn an_empty_ceiling_is_not_a_missing_one() {
    assert_eq!(skill(&["context: fork"]).allowed_tools, None);
    assert_eq!(
        skill(&["context: fork", "allowed_tools: []"]).allowed_tools,
        Some(vec![])
    );
    assert_eq!(
        skill(&["context: fork", "allowed_tools:"]).allowed_tools,
        Some(vec![])
    );
}

#[test]
fn an_ordinary_skill_grants_with_the_other_spellings() {
    for key in ["allowed-tools", "allowedTools"] {
        assert_eq!(
            skill(&[&format!("{key}: Bash(touch *)")]).allowed_tools,
            Some(vec!["Bash(touch *)".into()])
        );
    }
}

#[test]
fn a_skill_that_could_be_misread_is_an_error() {
    let too_long = format!("allowed-tools: {}", "Read ".repeat(257));
    let cases: [(&[&str], usize, &str); 8] = [
        (
            &["allowed_tools: [Read]"],
            8,
            "`allowed_tools`: skill `triage` needs `context: fork`",
        ),
        (
            &["toolsets: [tracker]"],
            8,
            "`toolsets`: skill `triage` needs `context: fork`",
        ),
        (&["context: frok"], 8, "expected `fork`"),
        (
            &["context: fork", "toolsets: [wiki]"],
            9,
            "unknown toolset `wiki`",
        ),
        (
            &["allowed-tools: Read", "allowedTools: Write"],
            9,
            "another spelling",
        ),
        (&["disallowed-tools: Bash (rm *)"], 8, "is malformed"),
        (&["tools: Read"], 8, "unknown key `tools`"),
        (&[&too_long], 8, "256 entries"),
    ];
    for (keys, line, cause) in cases {
        assert_refused(&with_skill(keys), line, cause);
    }
    assert_refused(&with_skill(&[]).replace("triage", "a b"), 5, "one word");
    assert_refused(
        &with_skill(&[]).replace("Sort.", ""),
        5,
        "`instructions` is missing",
    );
    let twice = with_skill(&[]) + "\n      - { name: triage, description: d, instructions: i }";
    assert_refused(&twice, 8, "already has a skill named `triage`");
}
