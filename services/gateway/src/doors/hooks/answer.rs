//! What a hook says, in the form that each event takes.

use serde_json::{Value, json};
use skillgate_engine::Decision;
use skillgate_wire::hook::{self, Missing};

use super::payload::Event;

pub enum Answer {
    /// No opinion: the agent does what it would without the hook.
    Silent,
    Decided {
        decision: Decision,
        reason: String,
        /// For the person, beside the decision.
        notice: Option<String>,
    },
    /// No opinion, but something that the person should know.
    Notice(String),
    Failed(String),
    /// A deny to all but `skillgate hook`, which asks again.
    Incomplete(Missing),
}

impl Answer {
    pub fn decided(decision: Decision, reason: String) -> Self {
        Self::Decided { decision, reason, notice: None }
    }

    pub fn with_notice(self, notice: Option<String>) -> Self {
        match (self, notice) {
            (Self::Silent, Some(notice)) => Self::Notice(notice),
            (Self::Decided { decision, reason, .. }, notice) => Self::Decided { decision, reason, notice },
            (answer, _) => answer,
        }
    }

    pub fn for_event(self, event: Event) -> Value {
        let message = |notice: String| ("systemMessage", json!(format!("Skillgate: {notice}")));
        let (mut answer, extra) = match self {
            Self::Silent => (json!({}), None),
            Self::Notice(notice) => (json!({}), Some(message(notice))),
            Self::Decided { decision, reason, notice } => (form(event, decision, &reason), notice.map(message)),
            Self::Failed(cause) => (form(event, Decision::Deny, &cause), None),
            Self::Incomplete(missing) => {
                let cause = "the request lacks the agent's settings, the project's skills or facts from the disk";
                (form(event, Decision::Deny, cause), Some((hook::MEMBER, json!(missing))))
            }
        };
        if let Some(members) = answer.as_object_mut() {
            members.extend(extra.map(|(name, value)| (name.to_owned(), value)));
        }
        answer
    }
}

fn form(event: Event, decision: Decision, reason: &str) -> Value {
    let reason = format!("Skillgate: {reason}");
    let before_call =
        || json!({ "hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason });
    let before_dialog =
        |decision| json!({ "hookSpecificOutput": { "hookEventName": "PermissionRequest", "decision": decision } });
    match (event, decision) {
        (Event::PreToolUse, _) => json!({ "hookSpecificOutput": before_call() }),
        (Event::PermissionRequest, Decision::Allow) => before_dialog(json!({ "behavior": "allow" })),
        (Event::PermissionRequest, Decision::Deny) => before_dialog(json!({ "behavior": "deny", "message": reason })),
        (_, Decision::Allow | Decision::Ask) => json!({}),
        (Event::UserPromptExpansion | Event::PostToolUse, Decision::Deny) => {
            json!({ "decision": "block", "reason": reason })
        }
        // Every call passes `PreToolUse`, so that is the event which must understand.
        (Event::Unreadable, Decision::Deny) => {
            json!({ "decision": "block", "reason": reason, "hookSpecificOutput": before_call() })
        }
        // These guard nothing, and a block of a stop would mean "keep working".
        (_, Decision::Deny) => json!({ "systemMessage": reason }),
    }
}
