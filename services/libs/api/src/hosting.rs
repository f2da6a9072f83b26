//! Prompts and shell commands of a hosted session.

use serde_json::Value;

/// Qwen Code's client may add members of its own, so unknown ones are ignored.
#[apply(model!)]
pub struct Prompt {
    /// ACP's content blocks.
    #[schema(value_type = Vec<Object>,
        examples(json!([{ "type": "text", "text": "Run the tests" }])))]
    pub prompt: Vec<Value>,
    #[serde(rename = "_meta")]
    pub meta: Option<Value>,
}

#[apply(model!)]
pub struct QueuedPrompt {
    pub prompt_id: String,
    /// The turn's events come after this one.
    pub last_event_id: u64,
    pub event_epoch: String,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct ShellCommand {
    #[serde(default)]
    #[schema(required = true)]
    pub command: String,
}

#[apply(model!)]
pub struct ShellResult {
    /// Null if it was stopped, or a signal ended it.
    #[serialize_always]
    pub exit_code: Option<i32>,
    pub output: String,
    /// The gateway stopped it.
    pub aborted: bool,
    /// `timeout`, `output_limit` or `cancelled`.
    pub abort_reason: Option<String>,
}
