//! What the plugin sends and reads. Its events are the common ones, with OpenCode's tools.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use skillgate_engine::Decision;

use crate::hooks::{
    Dialect, Event, Surroundings,
    common::{decision_in, kind},
    dialect::Draft,
};

/// A server's name must not make one of these pass for its tool.
const TOOLS_WITH_UNDERSCORES: [&str; 2] = ["apply_patch", "plan_exit"];

pub struct OpenCode;

impl Dialect for OpenCode {
    fn read(&self, event: Map<String, Value>, at: &Surroundings<'_>) -> Option<Map<String, Value>> {
        let is_command = kind(&event) == Event::UserPromptExpansion;
        let mut event = Draft(event);
        match event.text("tool_name").as_str() {
            "skill" => event.set_tool("Skill", &[("name", "skill")]),
            "task" => event.set_tool("Agent", &[]),
            tool if TOOLS_WITH_UNDERSCORES.contains(&tool) => {}
            _ => {
                let servers = event.0.get("mcp_servers").map(Vec::<String>::deserialize);
                event.set_mcp_tool(&servers.and_then(Result::ok).unwrap_or_default(), '_');
            }
        }
        event.search_only_in("path");
        if is_command {
            let name = event.text("command_name");
            event.set_message([name.as_str()].into_iter(), at);
        }
        Some(event.0)
    }

    fn write(&self, _: Event, answer: Value) -> Value {
        match decision_in(&answer) {
            Some((Decision::Allow, _)) => json!({ "decision": "allow" }),
            Some((_, reason)) => json!({ "decision": "deny", "reason": reason }),
            None => json!({}),
        }
    }
}
