//! What must hold for every registered agent.
//!
//! Each agent's folder has `recorded.jsonl`: events that the real agent sent to a hook, in the
//! version that `e2e/node/package.json` pins, each with what must be read from it.
#![cfg(test)]

use serde_json::{Value, json};
use skillgate_agents::{
    AGENTS, Agent,
    hooks::{Answer, Event, Surroundings, common},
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
        for case in recorded(agent) {
            let at = Surroundings {
                root: "/ws/workspace".as_ref(),
                has_skill: &|name| name == "tag",
            };
            let sent = case["sent"].as_object().unwrap().clone();
            let mut redacted = agent.hooks.dialect.read(sent, &at).unwrap();
            let whole = json!(redacted).to_string();
            common::redact(&mut redacted, "/ws/workspace");
            // A tool's input is sent, and may have a prompt for a sub-agent.
            assert!(!redacted.contains_key("prompt"));
            let redacted = json!(redacted).to_string();
            for private in [
                "transcript",
                "initialPrompt",
                "textResultForLlm",
                "last_assistant_message",
                "llmContent",
            ] {
                assert!(!redacted.contains(private), "{redacted}");
            }
            for body in [whole, redacted] {
                let payload = common::decode(body.as_bytes()).unwrap();
                let read = json!({ "event": format!("{:?}", common::event(body.as_bytes())), "tool": payload.tool_name, "inSubAgent": !payload.agent_id.is_empty(), "command": payload.command_name, "mode": payload.mode() });
                assert_eq!(read, case["read"]);
                assert_eq!(payload.cwd, "/ws/workspace");
                assert!(payload.session_id.len() >= 30 && payload.session_id != payload.agent_id);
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
    const DENY: &str = "/hookSpecificOutput/permissionDecision";
    const AT_DIALOG: &str = "/hookSpecificOutput/decision/behavior";
    for agent in AGENTS {
        let before_call = match agent.name {
            "copilot" => "/permissionDecision",
            "gemini" | "opencode" => "/decision",
            _ => DENY,
        };
        let others: &[_] = match agent.name {
            "copilot" => &[(Event::PermissionRequest, "/behavior", "deny")],
            "gemini" => &[],
            "opencode" => &[(Event::UserPromptExpansion, "/decision", "deny")],
            _ => &[
                (Event::PermissionRequest, AT_DIALOG, "deny"),
                (Event::UserPromptExpansion, "/decision", "block"),
            ],
        };
        let calls = [Event::PreToolUse, Event::Unreadable].map(|it| (it, before_call, "deny"));
        for (event, member, blocking) in calls.iter().chain(others) {
            for answer in [
                Answer::Failed("no".to_owned()),
                Answer::decided(Decision::Deny, "no".to_owned()),
            ] {
                let common = common::encode(*event, answer);
                assert!(common::is_answer(&common));
                let written = agent.hooks.dialect.write(*event, common);
                assert_eq!(
                    written.pointer(member),
                    Some(&json!(blocking)),
                    "{} {event:?}",
                    agent.name
                );
            }
        }
    }
}

/// A gateway of another release might send an ask, or more beside a deny.
#[test]
fn codex_gets_nothing_that_it_would_take_for_a_failure() {
    let write = |decision| {
        let answer =
            Answer::decided(decision, "why".to_owned()).with_notice(Some("note".to_owned()));
        let common = common::encode(Event::PreToolUse, answer);
        Agent::named("codex")
            .unwrap()
            .hooks
            .dialect
            .write(Event::PreToolUse, common)
    };
    let deny = json!({ "hookSpecificOutput": { "hookEventName": "PreToolUse",
        "permissionDecision": "deny", "permissionDecisionReason": "Skillgate: why" } });
    assert_eq!(
        [write(Decision::Deny), write(Decision::Ask)],
        [deny.clone(), deny]
    );
    assert_eq!(
        write(Decision::Allow),
        json!({ "systemMessage": "Skillgate: note" })
    );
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
