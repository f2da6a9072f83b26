//! The hook protocol of Claude Code, which Qwen Code also speaks.

use std::fmt;

use jsonc_parser::cst::CstRootNode;
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value, json};
use skillgate_engine::Decision;
use skillgate_text::json::{JsonError, parse_object, without_bom};

use super::{Answer, Command, EXPLANATION, Event, Installed, MEMBER, Payload, Protocol};
use crate::Agent;

/// The only members of an event that leave the machine.
const SENT: [&str; 14] = [
    "hook_event_name",
    "session_id",
    "agent_id",
    "prompt_id",
    "cwd",
    "permission_mode",
    "source",
    "source_type",
    "tool_name",
    "tool_input",
    "tool_use_id",
    "command_name",
    "command_source",
    "expansion_type",
];

const STOPS: [&str; 4] = ["Stop", "SubagentStop", "TaskCompleted", "TeammateIdle"];

pub struct CommonProtocol {
    /// Whether the agent knows the setting `onFailure: block`.
    pub blocks_on_failure: bool,
}

impl Protocol for CommonProtocol {
    fn event(&self, body: &[u8]) -> Event {
        let mut event = Event::Unreadable;
        let mut reader = serde_json::Deserializer::from_slice(without_bom(body));
        // It stops at the name, which the reader takes for an error.
        reader.deserialize_map(EventName(&mut event)).ok();
        event
    }

    fn kind(&self, event: &Map<String, Value>) -> Event {
        let name = event.get("hook_event_name");
        name.and_then(|name| Event::deserialize(name).ok())
            .unwrap_or_default()
    }

    fn decode(&self, body: &[u8]) -> Result<Payload, JsonError> {
        parse_object(body)
    }

    fn encode(&self, event: Event, answer: Answer) -> Value {
        let message = |notice: String| ("systemMessage", json!(format!("Skillgate: {notice}")));
        let (mut answer, extra) = match answer {
            Answer::Silent => (json!({}), None),
            Answer::Notice(notice) => (json!({}), Some(message(notice))),
            Answer::Decided {
                decision,
                reason,
                notice,
            } => (
                encode_decision(event, decision, &reason),
                notice.map(message),
            ),
            Answer::Failed(cause) => (encode_decision(event, Decision::Deny, &cause), None),
            Answer::Explained(explanation) => (json!({ EXPLANATION: explanation }), None),
            Answer::Incomplete(missing) => {
                let cause = "the request lacks the agent's settings, the project's skills or \
                             facts from the disk";
                (
                    encode_decision(event, Decision::Deny, cause),
                    Some((MEMBER, json!(missing))),
                )
            }
        };
        if let Some(members) = answer.as_object_mut() {
            members.extend(extra.map(|(name, value)| (name.to_owned(), value)));
        }
        answer
    }

    fn is_stop(&self, event: &Map<String, Value>) -> bool {
        event
            .get("hook_event_name")
            .and_then(Value::as_str)
            .is_some_and(|name| STOPS.contains(&name))
    }

    fn redact(&self, event: &mut Map<String, Value>, cwd: &str) {
        let sub_agent = event
            .get("tool_response")
            .and_then(|response| response.get("agentId"))
            .cloned();
        event.retain(|name, _| SENT.contains(&name.as_str()));
        event.extend(sub_agent.map(|id| ("tool_response".to_owned(), json!({ "agentId": id }))));
        event.insert("cwd".to_owned(), cwd.into());
    }

    fn is_answer(&self, answer: &Value) -> bool {
        let is_known = |name: &String| {
            ["hookSpecificOutput", "decision", "reason", "systemMessage"].contains(&&**name)
        };
        answer
            .as_object()
            .is_some_and(|members| members.keys().all(is_known))
    }

    fn install(
        &self,
        agent: &Agent,
        settings: &CstRootNode,
        command: Option<&Command>,
    ) -> Result<(), String> {
        super::install::set(settings, agent, command, self.blocks_on_failure)
    }

    fn installed(&self, agent: &Agent, settings: &Value) -> Option<Installed> {
        super::install::find(settings, agent)
    }
}

/// Reads an event only as far as its name.
struct EventName<'a>(&'a mut Event);

impl<'de> Visitor<'de> for EventName<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            if key == "hook_event_name" {
                *self.0 = members.next_value()?;
                break;
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

fn encode_decision(event: Event, decision: Decision, reason: &str) -> Value {
    let reason = format!("Skillgate: {reason}");
    let before_call = || {
        json!({
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        })
    };
    let before_dialog = |decision| {
        let output = json!({ "hookEventName": "PermissionRequest", "decision": decision });
        json!({ "hookSpecificOutput": output })
    };
    match (event, decision) {
        (Event::PreToolUse, _) => json!({ "hookSpecificOutput": before_call() }),
        (Event::PermissionRequest, Decision::Allow) => {
            before_dialog(json!({ "behavior": "allow" }))
        }
        (Event::PermissionRequest, Decision::Deny) => {
            before_dialog(json!({ "behavior": "deny", "message": reason }))
        }
        (_, Decision::Allow | Decision::Ask) => json!({}),
        (Event::UserPromptExpansion | Event::PostToolUse, Decision::Deny) => {
            json!({ "decision": "block", "reason": reason })
        }
        // The event may be a `PreToolUse`, which guards every call, so the deny has that form too.
        (Event::Unreadable, Decision::Deny) => {
            json!({ "decision": "block", "reason": reason, "hookSpecificOutput": before_call() })
        }
        // These guard nothing, and a block of a stop would mean "keep working".
        (_, Decision::Deny) => json!({ "systemMessage": reason }),
    }
}
