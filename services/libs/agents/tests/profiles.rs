//! Choosing and applying the built-in profiles.
#![cfg(test)]

use skillgate_agents::profile::Profile;

#[test]
fn the_command_chooses_the_profile() {
    for (command, expected) in [
        ("qwen --acp", "qwen-code"),
        ("/opt/bin/qwen --acp", "qwen-code"),
        ("env A=b qwen --acp", "qwen-code"),
        ("npx -y @qwen-code/qwen-code@0.24.4 --acp", "qwen-code"),
        (
            "node /lib/node_modules/@qwen-code/qwen-code/cli.js --acp",
            "qwen-code",
        ),
        ("claude-agent-acp", "claude"),
        ("npx --yes @agentclientprotocol/claude-agent-acp", "claude"),
        ("other --model qwen", "generic"),
        ("/home/qwen/bin/other", "generic"),
    ] {
        let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
        assert_eq!(
            Profile::for_command(&words).unwrap().name,
            expected,
            "{command}"
        );
    }
}

#[test]
fn a_sub_agent_with_no_type_is_the_general_one() {
    let profile = Profile::for_command(&["claude-agent-acp".to_owned()]).unwrap();
    for tool in ["Agent", "Task"] {
        let typed = |input: &str| {
            profile.with_defaults(tool, &input.parse().unwrap())["subagent_type"].take()
        };
        for input in ["{}", r#"{"subagent_type":null}"#, r#"{"subagent_type":""}"#] {
            assert_eq!(typed(input), "general-purpose", "{tool} {input}");
        }
        assert_eq!(typed(r#"{"subagent_type":"Explore"}"#), "Explore");
    }
}

/// Neither agent reads `dir_path`, so rules must still see the current folder.
#[test]
fn a_search_with_no_path_covers_the_current_folder() {
    for (name, tool) in [
        ("qwen-code", "grep_search"),
        ("qwen-code", "glob"),
        ("claude", "Grep"),
        ("claude", "Glob"),
    ] {
        let profile = Profile::named(name).unwrap();
        let path_of = |input| profile.with_defaults(tool, &input)["path"].take();
        assert_eq!(path_of(serde_json::json!({ "dir_path": "open" })), ".");
        assert_eq!(path_of(serde_json::json!({ "path": "open" })), "open");
    }
}
