//! Copilot CLI's events and answers.

use std::path::Path;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use skillgate_engine::Decision;

use super::settings::mcp_servers;
use crate::hooks::{Dialect, Event, Surroundings, common::decision_in, dialect::Draft};

/// How a skill that a person typed appears in the message.
const SKILL_MARK: &str = "<skill-context name=\"";

pub struct Copilot;

impl Dialect for Copilot {
    fn read(&self, event: Map<String, Value>, at: &Surroundings<'_>) -> Option<Map<String, Value>> {
        let mut event = Draft(event);
        event.rename("sessionId", "session_id");
        event.rename("agentId", "agent_id");
        event.rename("toolName", "tool_name");
        let sub_agent = event.text("agent_id");
        // Some of a sub-agent's events have its own id in place of the conversation's.
        if !sub_agent.is_empty() && sub_agent == event.text("session_id") {
            event.rename("parentAgentId", "session_id");
        }
        let kind = match event.text("hook_event_name").as_str() {
            "userPromptSubmitted" | "agentStop" if !sub_agent.is_empty() => return None,
            "userPromptSubmitted" => {
                let (prompt, turn) = (event.text("prompt"), event.0.get("timestamp")?.to_string());
                let marked = prompt.split(SKILL_MARK).skip(1);
                event.set_message(marked.filter_map(|it| it.split('"').next()), at);
                event.set("prompt_id", turn);
                return Some(event.0);
            }
            "permissionRequest" => return dialog(event),
            "sessionStart" => Event::SessionStart,
            "preToolUse" => Event::PreToolUse,
            "postToolUse" => Event::PostToolUse,
            "postToolUseFailure" => Event::PostToolUseFailure,
            "subagentStart" => Event::SubagentStart,
            "subagentStop" => Event::SubagentStop,
            "agentStop" => Event::Stop,
            "sessionEnd" => Event::SessionEnd,
            _ => Event::Unreadable,
        };
        event.set_event(kind);
        if kind == Event::Unreadable {
            event.0.remove("hook_event_name");
        }
        if event.0.contains_key("tool_name") {
            call(&mut event, at.root);
        }
        Some(event.0)
    }

    fn write(&self, event: Event, answer: Value) -> Value {
        match (event, decision_in(&answer)) {
            (Event::PermissionRequest, Some((Decision::Allow, _))) => {
                json!({ "behavior": "allow" })
            }
            (Event::PermissionRequest, Some((Decision::Deny, reason))) => {
                json!({ "behavior": "deny", "message": reason })
            }
            // An allow waits for the dialog's event, which alone spares the prompt for a write.
            (Event::PreToolUse | Event::Unreadable, Some((decision, reason)))
                if decision != Decision::Allow =>
            {
                json!({ "permissionDecision": decision, "permissionDecisionReason": reason })
            }
            _ => json!({}),
        }
    }
}

fn call(event: &mut Draft, root: &Path) {
    let tool = event.text("tool_name");
    let mut input = match event.0.remove("toolArgs").unwrap_or_default() {
        // A patch is plain text. Earlier releases send every input as text.
        Value::String(text) => serde_json::from_str(&text).unwrap_or(json!({ "patch": text })),
        input => input,
    };
    // Calls have no ids, and only an id ties the end of a call to its start.
    let id = Sha256::digest(json!([event.text("agent_id"), tool, input]).to_string());
    event.set("tool_use_id", format!("{id:x}"));
    if let Some(paths) = input.get_mut("paths").filter(|it| it.is_string()) {
        *paths = json!([paths.take()]);
    }
    event.set("tool_input", input);
    match tool.as_str() {
        "view" => event.set_tool("Read", &[]),
        "create" => event.set_tool("Write", &[]),
        "rg" => event.set_tool("Grep", &[]),
        "skill" => event.set_tool("Skill", &[]),
        "task" => event.set_tool("Agent", &[("agent_type", "subagent_type")]),
        // None of its own tools has a dash. A server that only a flag names is guessed at.
        _ => {
            if let Some((guess, _)) = tool.rsplit_once('-')
                && !event.set_mcp_tool(&mcp_servers(root), '-')
            {
                event.set_mcp_tool(&[guess.to_owned()], '-');
            }
        }
    }
    event.search_only_in("paths");
    // Without `path`, rules count the current folder too.
    let is_search = matches!(tool.as_str(), "grep" | "rg" | "glob");
    if let Some(Value::Object(input)) = event.0.get_mut("tool_input").filter(|_| is_search)
        && let Some(first) = input.get("paths").and_then(|it| it.get(0)).cloned()
    {
        input.insert("path".to_owned(), first);
    }
}

/// `None` for a dialog about something else than a call, such as a folder or an address.
fn dialog(mut event: Draft) -> Option<Map<String, Value>> {
    event.set_event(Event::PermissionRequest);
    event.rename("toolInput", "tool_input");
    let tool = event.text("tool_name");
    let diff = event
        .0
        .get("tool_input")
        .and_then(|it| it.get("diff")?.as_str());
    // It calls every write an edit here, and a rule for `Write` does not cover those.
    if tool == "edit" && diff.is_some_and(|it| it.contains("\ncreate file mode ")) {
        event.set_tool("Write", &[]);
    } else if !matches!(tool.as_str(), "bash" | "edit") {
        let (server, _) = tool.split_once('/')?;
        event.set_mcp_tool(&[server.to_owned()], '/');
    }
    Some(event.0)
}
