//! What an event says. Agents add members with each release, so unknown ones are ignored.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json, value::RawValue};
use skillgate_engine::{Mode, read_input};

use super::local::Local;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Event {
    SessionStart,
    SessionEnd,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    UserPromptExpansion,
    SubagentStart,
    SubagentStop,
    Stop,
    #[default]
    #[serde(skip)]
    Unreadable,
    #[serde(other)]
    Other,
}

impl Event {
    /// Whether the event reports something that is over. No session is opened for such an event.
    pub fn is_report(self) -> bool {
        matches!(
            self,
            Self::SessionEnd
                | Self::PostToolUse
                | Self::PostToolUseFailure
                | Self::SubagentStop
                | Self::Stop
        )
    }
}

/// A member that is absent or null is empty.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    #[serde(deserialize_with = "text")]
    pub session_id: String,
    /// Set inside a sub-agent.
    #[serde(deserialize_with = "text")]
    pub agent_id: String,
    /// The turn.
    #[serde(deserialize_with = "text")]
    pub prompt_id: String,
    #[serde(deserialize_with = "text")]
    pub cwd: String,
    #[serde(deserialize_with = "text")]
    pub permission_mode: String,
    #[serde(deserialize_with = "text")]
    pub tool_name: String,
    #[serde(deserialize_with = "text")]
    pub tool_use_id: String,
    #[serde(deserialize_with = "input")]
    pub tool_input: Value,
    #[serde(deserialize_with = "response")]
    pub tool_response: Value,
    #[serde(deserialize_with = "text")]
    pub command_name: String,
    #[serde(deserialize_with = "text")]
    pub command_args: String,
    #[serde(deserialize_with = "text")]
    pub command_source: String,
    #[serde(deserialize_with = "text")]
    pub expansion_type: String,
    /// Why a session starts.
    pub source: Value,
    /// Qwen Code sets it only over ACP.
    pub source_type: Option<String>,
    /// Absent if the agent itself posts.
    pub skillgate: Option<Local>,
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn input<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    read_input(<&RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
}

/// Only the sub-agent that it names is of use.
fn response<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Response {
        agent_id: String,
    }
    let text = <&RawValue>::deserialize(deserializer)?.get();
    let named = text
        .starts_with('{')
        .then(|| serde_json::from_str(text).ok());
    Ok(named.flatten().map_or(
        Value::Null,
        |Response { agent_id }| json!({ "agentId": agent_id }),
    ))
}

impl Payload {
    /// A mode of a later release counts as the default one.
    pub fn mode(&self) -> Option<Mode> {
        (!self.permission_mode.is_empty()).then(|| self.permission_mode.parse().unwrap_or_default())
    }

    /// Whether the typed command may be a skill. One of the agent's own may share its name with a
    /// skill of ours.
    pub(super) fn may_name_a_skill(&self) -> bool {
        self.expansion_type != "mcp_prompt"
            && !matches!(self.command_source.as_str(), "builtin" | "bundled")
    }
}
