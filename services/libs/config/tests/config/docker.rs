use skillgate_config::{Config, Transport};

use crate::{assert_refused, parse};

/// A file of Docker Agent whose agent has `toolsets`, from line 5 on.
fn with_toolsets(toolsets: &[&str]) -> String {
    [&["agents:\n  root:\n    model: m\n    toolsets:"], toolsets]
        .concat()
        .join("\n      - ")
}

fn tools(config: &Config) -> Vec<String> {
    config
        .equipment(config.default_agent(), &[])
        .tools
        .into_iter()
        .map(|tool| tool.name)
        .collect()
}

#[test]
fn the_default_agent_is_root_or_the_first() {
    for (agents, expected) in [
        ("{main: , root: {model: m}}", "root"),
        ("{b: {model: m}, a: {model: m}}", "b"),
    ] {
        assert_eq!(
            parse(&format!("agents: {agents}")).default_agent(),
            Some(expected)
        );
    }
}

#[test]
fn keys_for_the_model_make_one_note_and_those_for_rights_a_warning_each() {
    let config = parse(&format!(
        "{}\nmodels: {{ m: {{ any: thing }} }}",
        with_toolsets(&["{ type: think, defer: true }"])
    ));
    assert!(
        config
            .note
            .unwrap()
            .ends_with(": `defer`, `model`, `models`")
    );
    assert_eq!(config.warnings, [""; 0]);
    assert_eq!(parse("agents: { main: }").note, None);

    let warnings = parse(&with_toolsets(&["{ type: filesystem, deny_list: [/etc] }"])).warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains(":5: `deny_list` is left to Docker Agent")),
        "{warnings:?}"
    );
}

#[test]
fn misspellings_are_still_errors() {
    for (toolset, cause) in [
        ("{ type: filesytem }", "did you mean `filesystem`?"),
        (
            "{ type: filesystem, read_only: true }",
            "did you mean `readonly`?",
        ),
        (
            "{ type: filesystem, denylist: [a] }",
            "did you mean `deny_list`?",
        ),
        (
            "{ type: mcp, ref: absent }",
            "`mcps` does not define `absent`",
        ),
        ("{ type: script }", "`shell` is missing"),
    ] {
        assert_refused(&with_toolsets(&[toolset]), 5, cause);
    }
    assert_refused("agents:\n  root:\n    modle: m", 3, "did you mean `model`?");
}

#[test]
fn built_in_types_declare_their_tools_and_start_nothing() {
    let cases: [(&[&str], &[&str]); 6] = [
        (
            &["type: shell", "type: fetch", "type: shell"],
            &["shell", "fetch"],
        ),
        (
            &["{ type: memory, readonly: true }"],
            &["get_memories", "search_memories"],
        ),
        (
            &["{ type: filesystem, tools: [read_file, write_file], readonly: true }"],
            &["read_file"],
        ),
        (
            &["{ type: script, shell: { lint: { cmd: make lint } } }"],
            &["lint"],
        ),
        (
            &["{ type: api, api_config: { name: weather, method: GET } }"],
            &["weather"],
        ),
        (
            &["{ type: mcp, ref: 'docker:wiki', tools: [page] }"],
            &["page"],
        ),
    ];
    for (toolsets, expected) in cases {
        let config = parse(&with_toolsets(toolsets));
        assert_eq!(tools(&config), expected);
        assert!(config.toolsets.is_empty());
    }
}

#[test]
fn a_server_inside_an_agent_gets_a_name_that_no_skill_may_use() {
    let toolsets = [
        "{ type: mcp, command: bin/wiki, args: [a] }",
        "{ type: mcp, command: bin/wiki, args: [b] }",
        "{ type: mcp, ref: docs }",
    ];
    let config = parse(&format!(
        "{}\nmcps: {{ docs: {{ remote: {{ url: 'https://example.com' }} }} }}",
        with_toolsets(&toolsets)
    ));
    assert_eq!(config.agents["root"].toolsets, ["wiki", "wiki-2", "docs"]);
    assert!(matches!(
        config.toolsets["docs"].transport,
        Transport::Http { .. }
    ));
    assert!(
        config.warnings[0].contains("`mcp__wiki-2`"),
        "{:?}",
        config.warnings
    );
    assert!(!config.offers_toolset("wiki") && !config.offers_toolset("docs"));
}

#[test]
fn an_agent_has_only_the_skills_and_toolsets_that_it_asks_for() {
    let config = parse(
        "toolsets: { mind: { type: think } }\n\
         skills: { team: [review, { name: own, description: d, instructions: i }] }\n\
         agents: { root: { model: m, use_skills: [team], use_toolsets: [mind] }, bare: { model: m } }",
    );
    let skills = &config.agents["root"].skills;
    let bare = &config.agents["bare"].skills;
    assert_eq!(
        (
            skills.local,
            skills.only[0].as_str(),
            skills.inline[0].name.as_str()
        ),
        (true, "review", "own")
    );
    assert!(!bare.local && bare.inline.is_empty());
    assert_eq!(tools(&config), ["think"]);
}
