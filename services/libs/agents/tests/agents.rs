//! What must hold for every registered agent.
//!
//! Each agent's folder has `recorded.jsonl`: events that the real agent sent to a hook, in the
//! version that `e2e/node/package.json` pins, each with what must be read from it.
#![cfg(test)]

use serde_json::{Value, json};
use skillgate_agents::{
    AGENTS, Agent,
    hooks::{Answer, Event},
};
use skillgate_engine::{Context, Decision, is_protected};

fn recorded(agent: &Agent) -> Vec<Value> {
    let path = format!(
        "{}/src/{}/recorded.jsonl",
        env!("CARGO_MANIFEST_DIR"),
        agent.name.replace('-', "_")
    );
    let cases: Vec<_> = std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    assert!(!cases.is_empty(), "{}", agent.name);
    cases
}

#[test]
fn recorded_events_are_read_alike_before_and_after_redaction() {
    for agent in AGENTS {
        let protocol = agent.hooks.protocol;
        for case in recorded(agent) {
            let mut redacted = case["sent"].as_object().unwrap().clone();
            protocol.redact(&mut redacted, "/ws/workspace");
            let redacted = json!(redacted).to_string();
            for private in [
                "transcript",
                "\"prompt\"",
                "last_assistant_message",
                "llmContent",
            ] {
                assert!(!redacted.contains(private), "{redacted}");
            }
            for body in [case["sent"].to_string(), redacted] {
                let payload = protocol.decode(body.as_bytes()).unwrap();
                let read = json!({ "event": format!("{:?}", protocol.event(body.as_bytes())), "tool": payload.tool_name, "inSubAgent": !payload.agent_id.is_empty(), "command": payload.command_name, "mode": payload.mode() });
                assert_eq!(read, case["read"]);
                assert_eq!(
                    (&*payload.cwd, payload.session_id.len()),
                    ("/ws/workspace", 36)
                );
                assert_eq!(
                    payload.tool_input.is_object(),
                    !payload.tool_name.is_empty()
                );
            }
        }
    }
}

#[test]
fn a_failure_blocks_every_event_that_guards_something() {
    for agent in AGENTS {
        let protocol = agent.hooks.protocol;
        for (event, member, blocking) in [
            (
                Event::PreToolUse,
                "/hookSpecificOutput/permissionDecision",
                "deny",
            ),
            (
                Event::PermissionRequest,
                "/hookSpecificOutput/decision/behavior",
                "deny",
            ),
            (Event::UserPromptExpansion, "/decision", "block"),
            (
                Event::Unreadable,
                "/hookSpecificOutput/permissionDecision",
                "deny",
            ),
        ] {
            for answer in [
                Answer::Failed("no".to_owned()),
                Answer::decided(Decision::Deny, "no".to_owned()),
            ] {
                let written = protocol.encode(event, answer);
                assert_eq!(
                    written.pointer(member),
                    Some(&json!(blocking)),
                    "{} {event:?}",
                    agent.name
                );
                assert!(protocol.is_answer(&written));
            }
        }
    }
}

/// The engine guards these for every agent, registered or not, so the list is the engine's.
#[test]
fn the_engine_protects_each_agents_settings_and_skills() {
    let context = Context::new("/ws");
    for agent in AGENTS {
        let skills = agent
            .skill_folders
            .iter()
            .map(|folder| format!("/ws/{folder}/a/SKILL.md"));
        for path in skills.chain([agent.project_settings("/ws".as_ref()).display().to_string()]) {
            assert!(is_protected(&context, &path), "{path}");
        }
    }
}
