//! The common form of events and answers, which is Claude Code's. The core and the gateway know no
//! other.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Map, Value, json};
use skillgate_engine::Decision;
use skillgate_text::json::{JsonError, parse_object, without_bom};

use super::{Answer, EXPLANATION, Event, MEMBER, Payload};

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

const SIGNATURE: &str = "Skillgate: ";

const STOPS: [&str; 4] = ["Stop", "SubagentStop", "TaskCompleted", "TeammateIdle"];

/// Read apart from the payload, so that a malformed event is still refused in the form that the
/// agent expects. `body` may be only the start of one.
pub fn event(body: &[u8]) -> Event {
    let mut event = Event::Unreadable;
    let mut reader = serde_json::Deserializer::from_slice(without_bom(body));
    // It stops at the name, which the reader takes for an error.
    reader.deserialize_map(EventName(&mut event)).ok();
    event
}

/// As [`event`], for a body that has been parsed.
pub fn kind(event: &Map<String, Value>) -> Event {
    let name = event.get("hook_event_name");
    name.and_then(|name| Event::deserialize(name).ok())
        .unwrap_or_default()
}

pub fn decode(body: &[u8]) -> Result<Payload, JsonError> {
    parse_object(body)
}

pub fn encode(event: Event, answer: Answer) -> Value {
    let message = |notice: String| ("systemMessage", json!(format!("{SIGNATURE}{notice}")));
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

/// Whether blocking the event would mean "keep working".
pub fn is_stop(event: &Map<String, Value>) -> bool {
    event
        .get("hook_event_name")
        .and_then(Value::as_str)
        .is_some_and(|name| STOPS.contains(&name))
}

/// Removes what must not leave the machine, such as prompts and tools' output, and sets the working
/// folder.
pub fn redact(event: &mut Map<String, Value>, cwd: &str) {
    let sub_agent = event
        .get("tool_response")
        .and_then(|response| response.get("agentId"))
        .cloned();
    event.retain(|name, _| SENT.contains(&name.as_str()));
    event.extend(sub_agent.map(|id| ("tool_response".to_owned(), json!({ "agentId": id }))));
    event.insert("cwd".to_owned(), cwd.into());
}

/// Whether this is a hook's answer. An agent would take any other JSON for "no opinion".
pub fn is_answer(answer: &Value) -> bool {
    let is_known = |name: &String| {
        ["hookSpecificOutput", "decision", "reason", "systemMessage"].contains(&&**name)
    };
    answer
        .as_object()
        .is_some_and(|members| members.keys().all(is_known))
}

/// The decision that [`encode`] wrote, and its reason.
pub fn decision_in(answer: &Value) -> Option<(Decision, &str)> {
    let text = |pointer| answer.pointer(pointer).and_then(Value::as_str);
    let word = text("/hookSpecificOutput/permissionDecision")
        .or_else(|| text("/hookSpecificOutput/decision/behavior"))
        .or_else(|| text("/decision"))?;
    let reason = text("/hookSpecificOutput/permissionDecisionReason")
        .or_else(|| text("/hookSpecificOutput/decision/message"))
        .or_else(|| text("/reason"));
    Some((
        word.parse().unwrap_or(Decision::Deny),
        reason.unwrap_or_default(),
    ))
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

/// A deny with nothing beside it, for a reason that [`decision_in`] gave.
pub(crate) fn encode_refusal(event: Event, reason: &str) -> Value {
    let reason = reason.strip_prefix(SIGNATURE).unwrap_or(reason);
    encode_decision(event, Decision::Deny, reason)
}

fn encode_decision(event: Event, decision: Decision, reason: &str) -> Value {
    let reason = format!("{SIGNATURE}{reason}");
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
