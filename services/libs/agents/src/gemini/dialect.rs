//! Gemini CLI's events and answers.

use serde_json::{Map, Value, json};
use skillgate_engine::Decision;

use super::paths::other_readings;
use crate::hooks::{
    Dialect, Event, Surroundings,
    common::decision_in,
    dialect::{Draft, notice_of},
};

pub struct Gemini;

impl Dialect for Gemini {
    fn read(&self, event: Map<String, Value>, at: &Surroundings<'_>) -> Option<Map<String, Value>> {
        let mut event = Draft(event);
        let text_in = |member, name| event.0.get(member)?.get(name)?.as_str();
        let mcp = text_in("mcp_context", "server_name").zip(text_in("mcp_context", "tool_name"));
        if let Some(name) = mcp.map(|(server, tool)| format!("mcp__{server}__{tool}")) {
            event.set("tool_name", name);
        }
        match event.text("tool_name").as_str() {
            "activate_skill" => event.set_tool("Skill", &[("name", "skill")]),
            "invoke_agent" => event.set_tool("Agent", &[("agent_name", "subagent_type")]),
            _ => {}
        }
        event.search_only_in("dir_path");
        let error = event.0.get("tool_response").and_then(|it| it.get("error"));
        let has_failed = error.is_some_and(|it| !it.is_null());
        match event.text("hook_event_name").as_str() {
            "BeforeTool" => {
                event.set_event(Event::PreToolUse);
                let tool = event.text("tool_name");
                if let Some(input) = event.0.get_mut("tool_input") {
                    let others = other_readings(&tool, input, at.root);
                    if let Some(members) = input.as_object_mut().filter(|_| !others.is_empty()) {
                        members.insert("paths".to_owned(), others.into());
                    }
                }
            }
            "AfterTool" if has_failed => event.set_event(Event::PostToolUseFailure),
            "AfterTool" => event.set_event(Event::PostToolUse),
            // A typed skill runs before its message is announced, so a turn starts as the last ends.
            "SessionStart" | "AfterAgent" => {
                event.set_event(Event::UserPromptSubmit);
                event.rename("timestamp", "prompt_id");
            }
            _ => {}
        }
        Some(event.0)
    }

    fn write(&self, event: Event, answer: Value) -> Value {
        match (event, decision_in(&answer)) {
            (
                Event::PreToolUse | Event::Unreadable,
                Some((Decision::Ask | Decision::Deny, reason)),
            ) => json!({ "decision": "deny", "reason": reason }),
            // An allow changes nothing there.
            _ => notice_of(&answer),
        }
    }
}
