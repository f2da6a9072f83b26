//! The rule cases, written as each agent with a dialect of its own would send them.

use serde_json::{Value, json};
use skillgate_agents::{
    Agent,
    hooks::{Event, Surroundings},
};
use skillgate_e2e::{Case, Setup, Shape};

use super::{Hooks, decision, start};

/// For a tool of the cases: the agent's name for it, and for one member of its input.
#[rustfmt::skip]
const SPELLINGS: &[(&str, &str, &str, (&str, &str))] = &[
    ("codex", "Read", "view_image", ("file_path", "path")),
    ("codex", "Agent", "spawn_agent", ("subagent_type", "agent_type")),
    ("copilot", "Bash", "bash", ("", "")),
    ("copilot", "Read", "view", ("file_path", "path")),
    ("copilot", "Write", "create", ("file_path", "path")),
    ("copilot", "Edit", "edit", ("file_path", "path")),
    ("copilot", "Grep", "rg", ("path", "paths")),
    ("copilot", "Glob", "glob", ("path", "paths")),
    ("copilot", "WebFetch", "web_fetch", ("", "")),
    ("copilot", "Skill", "skill", ("", "")),
    ("copilot", "Agent", "task", ("subagent_type", "agent_type")),
    ("gemini", "Bash", "run_shell_command", ("", "")),
    ("gemini", "Read", "read_file", ("", "")),
    ("gemini", "Write", "write_file", ("", "")),
    ("gemini", "Edit", "replace", ("", "")),
    ("gemini", "Grep", "grep_search", ("path", "dir_path")),
    ("gemini", "Glob", "glob", ("path", "dir_path")),
    ("gemini", "Skill", "activate_skill", ("skill", "name")),
    ("gemini", "Agent", "invoke_agent", ("subagent_type", "agent_name")),
    ("opencode", "Bash", "bash", ("", "")),
    ("opencode", "Read", "read", ("file_path", "filePath")),
    ("opencode", "Write", "write", ("file_path", "filePath")),
    ("opencode", "Edit", "edit", ("file_path", "filePath")),
    ("opencode", "Grep", "grep", ("", "")),
    ("opencode", "Glob", "glob", ("", "")),
    ("opencode", "WebFetch", "webfetch", ("", "")),
    ("opencode", "Skill", "skill", ("skill", "name")),
    ("opencode", "Agent", "task", ("", "")),
];

fn event(agent: &str, case: &Case) -> Value {
    let (mut tool, mut input) = (case.tool.clone(), case.input.clone());
    // A case that has some agent's name for a tool is respelled too.
    let usual = match tool.as_str() {
        "task" | "Task" | "agent" => "Agent",
        "skill" => "Skill",
        other => other,
    };
    if let Some((.., name, (from, to))) = SPELLINGS.iter().find(|it| (it.0, it.1) == (agent, usual))
    {
        tool = (*name).to_owned();
        if let Some(value) = input.as_object_mut().and_then(|it| it.remove(*from)) {
            input[*to] = value;
        }
    }
    let mcp = case
        .tool
        .strip_prefix("mcp__")
        .and_then(|it| it.split_once("__"));
    let joined = |start, middle| {
        mcp.map_or(tool.clone(), |(server, name)| {
            format!("{start}{server}{middle}{name}")
        })
    };
    match agent {
        "copilot" => json!({ "hook_event_name": "preToolUse", "sessionId": case.id,
            "toolName": joined("", "-"), "toolArgs": input }),
        "gemini" => {
            json!({ "hook_event_name": "BeforeTool", "tool_name": joined("mcp_", "_"), "tool_input": input,
            "mcp_context": mcp.map(|(server, name)| json!({ "server_name": server, "tool_name": name })) })
        }
        "opencode" => {
            json!({ "hook_event_name": "PreToolUse", "tool_name": joined("", "_"), "tool_input": input,
            "mcp_servers": Vec::from_iter(mcp.map(|(server, _)| server)) })
        }
        _ => json!({ "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input }),
    }
}

/// What the answer leads to in the agent.
fn outcome(answer: &Value) -> String {
    let flat = answer["permissionDecision"].as_str();
    match flat
        .map_or_else(|| decision(answer), str::to_owned)
        .as_str()
    {
        "deny" if answer.to_string().contains("`skillgate approve ") => "ask",
        "none" => "allow",
        other => other,
    }
    .to_owned()
}

#[tokio::test]
async fn every_case_gets_the_same_answer_in_each_dialect() {
    // Copilot CLI's names for MCP tools can be split only by those of its servers.
    let project = Setup::default().file(
        "workspace/.mcp.json",
        r#"{ "mcpServers": { "team-wiki": {} } }"#,
    );
    let root = project.path("workspace");
    let at = Surroundings {
        root: &root,
        has_skill: &|_| false,
    };
    let mut differences = Vec::new();
    for allow_reads in [false, true] {
        let config = format!(
            "allow_reads: {allow_reads}\nmax_approval_mode: yolo\nskills: {{ trust_external: true }}"
        );
        let skillgate = start(&config, Shape::OneProcess);
        for case in Case::all()
            .iter()
            .filter(|it| it.allow_reads == allow_reads)
        {
            let session = skillgate.admin.open(case.session()).await;
            session.invoke("case", "user").await.ok();
            let over_rest = session.check(&case.tool, case.input.clone()).await["decision"].clone();
            for agent in ["codex", "copilot", "gemini", "opencode"] {
                let dialect = Agent::named(agent).unwrap().hooks.dialect;
                let hooks = Hooks::new(&skillgate, "user", agent, &case.id)
                    .with("permission_mode", case.mode.as_deref().unwrap_or("default"))
                    .with_rules(json!({ "allow": case.allow, "ask": case.ask, "deny": case.deny }))
                    .with_skill(
                        "case",
                        &format!("allowed-tools: {}", json!(case.skill_allow)),
                    );
                hooks.typed("case").await;
                let sent = event(agent, case).as_object().cloned().unwrap();
                let common = dialect.read(sent, &at).unwrap();
                assert_eq!(common["hook_event_name"], "PreToolUse");
                let answer = hooks.send("PreToolUse", common.into()).await;
                let told = outcome(&dialect.write(Event::PreToolUse, answer.clone()));
                if told != over_rest || decision(&answer) == "none" {
                    differences.push(format!("{agent} {}: {answer}, not {over_rest}", case.id));
                }
            }
        }
    }
    assert_eq!(differences, [""; 0]);
}
