//! The schema of `skillgate_wire::record::Record`, which the policy service prints too.
#![expect(dead_code, reason = "these types only describe")]

use utoipa::ToSchema;

use super::schemas::{Action, Decision, Mode, Source};

/// A decision, a vote or a change of rights. Secrets read `***`, and here-documents `[omitted]`.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct Record {
    #[schema(examples("decision", "grant", "revoke", "vote", "mode", "rules", "skill"))]
    kind: String,
    /// Its place in the log, for `after`.
    position: String,
    #[schema(format = DateTime)]
    decided_at: String,
    subject: String,
    #[schema(examples("grpc", "rest", "acp", "hooks", "mcp"))]
    door: Option<String>,
    /// Absent in a change of the tenant.
    session_id: Option<String>,
    revision: Option<RecordRevision>,
    /// One plain sentence.
    reason: String,
    tool: Option<String>,
    tool_call_id: Option<String>,
    /// The command line, or else the paths, the URL or the name.
    call: Option<String>,
    approval_mode: Option<Mode>,
    /// In every decision, as are `decisionId`, `suggestions`, `widerSuggestions` and `actions`.
    decision: Option<Decision>,
    decision_id: Option<String>,
    suggestions: Option<Vec<String>>,
    wider_suggestions: Option<Vec<String>>,
    actions: Option<Vec<Action>>,
    /// The rule that decided.
    rule: Option<String>,
    /// Of that rule, or of those that were added or removed.
    source: Option<Source>,
    skills: Option<Vec<RecordedSkill>>,
    approver: Option<String>,
    asked_decision_id: Option<String>,
    /// In every record that is not a decision.
    #[schema(examples("granted", "allowed_once", "rules_changed", "digest_approved"))]
    event: Option<String>,
    /// The session's subject, if another subject made the change.
    owner: Option<String>,
    added: Option<Vec<ChangedRule>>,
    removed: Option<Vec<ChangedRule>>,
    /// How many more rules changed than are listed.
    omitted: Option<u32>,
    previous_mode: Option<Mode>,
    request_id: Option<String>,
}

#[derive(ToSchema)]
struct RecordRevision {
    /// The stamp of the tenant's stored rules and approved digests, or `0`.
    tenant: String,
    /// The configuration's digest.
    config: String,
}

#[derive(ToSchema)]
struct RecordedSkill {
    name: Option<String>,
    digest: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
struct ChangedRule {
    list: Decision,
    rule: String,
    grant_id: Option<String>,
    #[schema(format = DateTime)]
    expires_at: Option<String>,
}
