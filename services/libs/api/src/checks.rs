//! Tool calls and their verdicts.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use skillgate_engine::{Action, Decision, DiskQuery};
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;

use crate::{Approvers, present};

/// A tool call that an agent is about to make.
#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct Call {
    #[schema(examples("Bash"))]
    pub tool: String,
    #[schema(value_type = Option<Object>, examples(json!({ "command": "cargo test" })))]
    pub input: Option<Box<RawValue>>,
    /// The agent's working directory.
    pub cwd: Option<String>,
    pub tool_call_id: Option<String>,
    /// Paths as written, and what they are once symbolic links are followed.
    pub resolved_paths: Option<BTreeMap<String, String>>,
    /// Facts from the disk of an external session. With them, the answer may be a `diskQuery`.
    #[schema(value_type = Option<Object>)]
    pub disk: Option<Box<RawValue>>,
    /// If the decision is `ask`, wait for an approver and answer allow or deny.
    pub wait: Option<bool>,
}

impl From<Call> for proto::Call {
    fn from(call: Call) -> Self {
        let text = |json: Box<RawValue>| String::from(Box::<str>::from(json));
        Self {
            tool: call.tool,
            input_json: call.input.map(text).unwrap_or_default(),
            cwd: call.cwd.unwrap_or_default(),
            tool_call_id: call.tool_call_id.unwrap_or_default(),
            resolved_paths: call.resolved_paths.unwrap_or_default(),
            disk_json: call.disk.map(text).unwrap_or_default(),
            ..Self::default()
        }
    }
}

impl TryFrom<proto::Call> for Call {
    type Error = serde_json::Error;

    fn try_from(call: proto::Call) -> Result<Self, Self::Error> {
        let json = |text| present(text).map(RawValue::from_string).transpose();
        Ok(Self {
            tool: call.tool,
            input: json(call.input_json)?,
            cwd: present(call.cwd),
            tool_call_id: present(call.tool_call_id),
            resolved_paths: Some(call.resolved_paths),
            disk: json(call.disk_json)?,
            wait: None,
        })
    }
}

/// The decision on a call. Run the call only if it is `allow`.
#[apply(model!)]
pub struct Verdict {
    pub decision: Decision,
    pub decision_id: String,
    pub reason: String,
    /// For an ask: allow rules that together would cover the call.
    pub suggestions: Vec<String>,
    /// For an ask: broader rules that would allow this call and others of its kind.
    pub wider_suggestions: Vec<String>,
    /// For a search in a session with `filtersSearches`: what to leave out, as lines of a
    /// `.gitignore` in its folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Only for a call with `disk`. The call is not decided yet: add the requested facts and check
    /// again.
    #[schema(value_type = Option<Object>)]
    pub disk_query: Option<DiskQuery>,
    pub actions: Vec<Action>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub approver: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub asked_decision_id: String,
    /// For an ask: the policies whose groups must answer it. Check again with `wait`; the agent's own
    /// user cannot approve it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Approvers>,
}

impl From<proto::Verdict> for Verdict {
    fn from(verdict: proto::Verdict) -> Self {
        Self {
            decision: convert::decision_or_deny(verdict.decision()),
            disk_query: convert::disk_query_of(&verdict),
            decision_id: verdict.decision_id,
            reason: verdict.reason,
            suggestions: verdict.suggestions,
            wider_suggestions: verdict.wider_suggestions,
            exclude: verdict.exclude,
            actions: verdict
                .actions
                .into_iter()
                .map(convert::action_from_proto)
                .collect(),
            approver: verdict.approver,
            asked_decision_id: verdict.asked_decision_id,
            approvers: verdict.approvers.into_iter().map(Into::into).collect(),
        }
    }
}

impl From<Verdict> for proto::Verdict {
    fn from(verdict: Verdict) -> Self {
        if let Some(query) = &verdict.disk_query {
            return convert::query_to_proto(query);
        }
        Self {
            decision: convert::decision_to_proto(verdict.decision).into(),
            decision_id: verdict.decision_id,
            reason: verdict.reason,
            suggestions: verdict.suggestions,
            wider_suggestions: verdict.wider_suggestions,
            exclude: verdict.exclude,
            actions: verdict
                .actions
                .into_iter()
                .map(convert::action_to_proto)
                .collect(),
            approver: verdict.approver,
            asked_decision_id: verdict.asked_decision_id,
            approvers: verdict.approvers.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    pub calls: Vec<Call>,
}

#[apply(model!)]
pub struct BatchResults {
    pub results: Vec<Verdict>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct ReportedAnswer {
    pub call: Call,
    pub approved: bool,
    pub refusal: Option<String>,
    pub asked_decision_id: Option<String>,
}
