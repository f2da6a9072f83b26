//! What is known of an agent's recent tool calls, to tell one that was decided from one that simply
//! ran.

use std::collections::VecDeque;

use serde_json::{Map, Value};

use super::text_at;

/// Beyond these, the oldest is forgotten, and a finished one first.
const REMEMBERED: usize = 1_024;

/// The members of a tool call that say what it is. An update or a request may leave out those that
/// are unchanged.
const DESCRIPTION: [&str; 6] = ["toolCallId", "name", "title", "kind", "rawInput", "_meta"];

#[derive(Clone, Default, PartialEq)]
pub enum CallStatus {
    #[default]
    Undecided,
    Allowed(Permit),
    Refused(String),
    /// It ran unchecked, which has been dealt with.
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
    pub decided: CallStatus,
    finished: bool,
}

impl ToolCall {
    /// `fields`, with what the agent said earlier where they are silent.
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

    pub fn finish(&mut self) {
        self.finished = true;
        self.description.clear();
    }
}

#[derive(Default)]
pub struct Calls(VecDeque<ToolCall>);

impl Calls {
    /// Runs `change` on the call that `fields` names.
    pub fn with<T>(&mut self, fields: &Value, change: impl FnOnce(&mut ToolCall) -> T) -> T {
        let id = text_at(fields, "/toolCallId").unwrap_or_default();
        let known = self
            .0
            .iter()
            .rposition(|call| call.id == id)
            .and_then(|position| self.0.remove(position));
        // A new call may have the id of a finished one, and has none of its rights.
        let is_new = |call: &ToolCall| {
            call.finished && text_at(fields, "/sessionUpdate") != Some("tool_call_update")
        };
        let mut call = known
            .filter(|call| !is_new(call))
            .unwrap_or_else(|| ToolCall {
                id: id.to_owned(),
                ..ToolCall::default()
            });
        let result = change(&mut call);
        if self.0.len() == REMEMBERED {
            self.0
                .remove(self.0.iter().position(|call| call.finished).unwrap_or(0));
        }
        self.0.push_back(call);
        result
    }

    pub fn any_running(&self, covers: impl Fn(&Permit) -> bool) -> bool {
        self.0.iter().any(|call| {
            !call.finished && matches!(&call.decided, CallStatus::Allowed(permit) if covers(permit))
        })
    }

    /// A call that the agent never reports as finished must not keep its permit for later turns.
    pub fn end_permits(&mut self) {
        for call in &mut self.0 {
            if let CallStatus::Allowed(permit) = &mut call.decided {
                *permit = Permit::default();
            }
        }
    }
}
