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
