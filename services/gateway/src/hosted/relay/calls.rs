//! An agent's recent tool calls, tracked to detect those that ran without permission.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::text_at;

/// Past this, the oldest finished call is dropped, or else the oldest.
const MAX_CALLS: usize = 1_024;

/// The fields that describe a tool call. Updates and requests may omit unchanged ones.
const DESCRIPTION: [&str; 6] = ["toolCallId", "name", "title", "kind", "rawInput", "_meta"];

#[derive(Clone, Default, PartialEq)]
pub enum CallStatus {
    #[default]
    Undecided,
    Allowed(Permit),
    Refused(String),
    /// It ran without permission, and that was reported.
    Reported,
}

/// What an allowed call may do through the editor without a second question.
#[derive(Clone, Default, PartialEq)]
pub struct Permit {
    pub path: Option<String>,
    pub writes: bool,
    pub command: Option<String>,
}

#[derive(Default)]
pub struct ToolCall {
    id: String,
    description: Map<String, Value>,
    pub status: CallStatus,
    finished: bool,
}

impl ToolCall {
    /// Fills the gaps in `fields` from earlier updates.
    pub fn complete(&self, fields: &Value) -> Value {
        let mut whole = self.description.clone();
        let given = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null());
        whole.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        Value::Object(whole)
    }

    pub fn describe(&mut self, fields: &Value) {
        // An agent announces a call with an empty input while the model is still writing it.
        let is_known = |value: &&Value| {
            !value.is_null() && value.as_object().is_none_or(|members| !members.is_empty())
        };
        let known = DESCRIPTION.iter().filter_map(|&name| {
            Some((name.to_owned(), fields.get(name).filter(is_known)?.clone()))
        });
        self.description.extend(known);
    }

    pub fn input(&self) -> &Value {
        self.description.get("rawInput").unwrap_or(&Value::Null)
    }

    pub fn finish(&mut self) {
        self.finished = true;
        self.description.clear();
    }
}

#[derive(Default)]
pub struct Calls(VecDeque<ToolCall>);

impl Calls {
    pub fn with<T>(&mut self, fields: &Value, change: impl FnOnce(&mut ToolCall) -> T) -> T {
        let id = text_at(fields, "/toolCallId").unwrap_or_default();
        let known = self
            .0
            .iter()
            .rposition(|call| call.id == id)
            .and_then(|position| self.0.remove(position));
        // A new call may reuse a finished one's id, but must not inherit its permit.
        let is_update = text_at(fields, "/sessionUpdate") == Some("tool_call_update");
        let mut call = known
            .filter(|call| is_update || !call.finished)
            .unwrap_or_default();
        id.clone_into(&mut call.id);
        let result = change(&mut call);
        if self.0.len() == MAX_CALLS {
            self.0
                .remove(self.0.iter().position(|call| call.finished).unwrap_or(0));
        }
        self.0.push_back(call);
        result
    }

    pub fn any_running(&self, covers: impl Fn(&Permit) -> bool) -> bool {
        self.0.iter().any(|call| {
            !call.finished && matches!(&call.status, CallStatus::Allowed(permit) if covers(permit))
        })
    }

    /// A call that the agent never reports as finished must not keep its permit for later turns.
    pub fn end_permits(&mut self) {
        for call in &mut self.0 {
            if let CallStatus::Allowed(permit) = &mut call.status {
                *permit = Permit::default();
            }
        }
    }
}
