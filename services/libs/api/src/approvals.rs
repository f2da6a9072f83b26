//! Requests for approval, and votes on them.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillgate_engine::{Action, Decision};
use skillgate_proto::policy::v1 as proto;

/// The ids of a request's options.
pub const PROCEED_ONCE: &str = "proceed_once";
pub const PROCEED_ALWAYS: &str = "proceed_always";
pub const REJECT: &str = "cancel";

/// A call that waits for a person. It is also the data of the event `permission_request`.
#[apply(model!)]
pub struct ApprovalRequest {
    pub request_id: String,
    pub session_id: String,
    pub subject: String,
    pub tool: String,
    #[serialize_always]
    pub cwd: Option<String>,
    /// ACP's `ToolCallUpdate`, with the tool's input as `rawInput`.
    #[schema(value_type = Object)]
    pub tool_call: Value,
    pub options: Vec<ApprovalOption>,
    pub decision_id: String,
    pub reason: String,
    pub suggestions: Vec<String>,
    #[serde(default)]
    pub wider_suggestions: Vec<String>,
    pub actions: Vec<Action>,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(format = DateTime)]
    pub expires_at: String,
    pub remote: Option<String>,
    /// The root of the session's workspace.
    pub workspace: Option<String>,
    pub agent: Option<String>,
    pub parent_session_id: Option<String>,
    pub fork_skill: Option<String>,
    /// For a call that writes a whole file, if the gateway can tell what is there.
    pub existing_file: Option<ExistingFile>,
    /// If there are any, only another person who is in a group of each may answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Approvers>,
}

/// What a write would replace, as it was when the request opened.
#[apply(model!)]
pub struct ExistingFile {
    pub exists: bool,
    /// Absent if the file is not text, is over 256 KiB, or cannot be read without asking.
    pub content: Option<String>,
}

/// A policy, and the groups that answer its asks.
#[apply(model!)]
pub struct Approvers {
    pub policy: String,
    pub groups: Vec<String>,
}

impl From<proto::Approvers> for Approvers {
    fn from(proto::Approvers { policy, groups }: proto::Approvers) -> Self {
        Self { policy, groups }
    }
}

impl From<Approvers> for proto::Approvers {
    fn from(Approvers { policy, groups }: Approvers) -> Self {
        Self { policy, groups }
    }
}

#[apply(model!)]
pub struct ApprovalOption {
    pub option_id: String,
    pub kind: String,
    pub name: String,
}

#[apply(model!)]
pub struct ApprovalPage {
    pub approvals: Vec<ApprovalRequest>,
    pub next_cursor: Option<String>,
}

/// ACP lets a client add members of its own, so unknown ones are ignored.
#[apply(model!)]
pub struct Vote {
    pub outcome: Outcome,
    /// With `proceed_always`, the rules to grant in place of the suggested ones.
    pub rules: Option<Vec<String>>,
    /// Wait for the call's final answer, which the rules may still make a deny.
    pub wait: Option<bool>,
}

/// What a vote led to. It is empty without `wait`, or if the call did not report in time.
#[apply(model!)]
#[derive(Default)]
pub struct VoteResult {
    /// What the agent was told: allow or deny.
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    /// The actions that only the vote allowed, and that will ask again.
    pub asks_again: Option<Vec<Action>>,
    /// Why the rules of `proceed_always` could not be granted.
    pub not_granted: Option<String>,
}

/// A vote, in ACP's form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Outcome {
    Selected {
        #[serde(rename = "optionId")]
        option_id: String,
    },
    Cancelled,
}

impl Outcome {
    pub fn selects(&self, option: &str) -> bool {
        matches!(self, Self::Selected { option_id } if option_id == option)
    }
}
