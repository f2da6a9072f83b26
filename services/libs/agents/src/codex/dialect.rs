//! Codex's events are nearly the common ones. It takes any answer that it does not expect for a
//! failure of the hook.

use serde_json::{Map, Value};
use skillgate_engine::Decision;

use crate::hooks::{
    Dialect, Event, Surroundings,
    common::{decision_in, encode_refusal, kind},
    dialect::{Draft, notice_of},
};

pub struct Codex;

impl Dialect for Codex {
    fn read(&self, event: Map<String, Value>, at: &Surroundings<'_>) -> Option<Map<String, Value>> {
        let is_message = kind(&event) == Event::UserPromptSubmit;
        let mut event = Draft(event);
        event.rename("turn_id", "prompt_id");
        match event.text("tool_name").as_str() {
            "view_image" => event.set_tool("Read", &[]),
            "spawn_agent" | "collaborationspawn_agent" => {
                event.set_tool("Agent", &[("agent_type", "subagent_type")]);
            }
            _ => {}
        }
        if is_message {
            let prompt = event.text("prompt");
            let is_end = |it: char| !it.is_ascii_alphanumeric() && !"_-:".contains(it);
            let mentions = prompt.split('$').skip(1);
            event.set_message(mentions.filter_map(|it| it.split(is_end).next()), at);
        }
        Some(event.0)
    }

    fn write(&self, event: Event, answer: Value) -> Value {
        match (event, decision_in(&answer)) {
            (Event::PermissionRequest, Some((Decision::Allow, _))) => answer,
            // Before a call it knows no allow but silence.
            (_, None | Some((Decision::Allow, _))) => notice_of(&answer),
            // It would run the call after an ask, or after a deny with another key beside it.
            (Event::Unreadable, Some((_, reason))) => encode_refusal(Event::PreToolUse, reason),
            (_, Some((_, reason))) => encode_refusal(event, reason),
        }
    }
}
