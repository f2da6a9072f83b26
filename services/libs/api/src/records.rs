//! Records of the audit trail, the same from the gateway and on the policy service's standard
//! output.

use serde::{Deserialize, Serialize};
use skillgate_engine::{Action, Cause, Decision, Mode, Source};
use skillgate_proto::policy::v1::{self as proto, DecisionRecord, Event, RecordKind};
use skillgate_wire::{convert, door_name};
use utoipa::IntoParams;

use crate::{Approvers, present, rfc3339};

/// The values of a record's `choice`.
pub const APPROVED: &str = "approved";
pub const REFUSED: &str = "refused";

/// A parameter that is empty filters nothing, like one that is absent.
#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RecordFilter {
    /// `decision` by default; `all`; or some of `decision`, `grant`, `revoke`, `vote`, `mode`,
    /// `rules`, `skill` and `block`, separated by commas.
    pub kind: String,
    /// The whole id, or the first 8 digits of a generated one.
    pub session_id: String,
    pub subject: String,
    /// `allow`, `ask` or `deny`.
    pub decision: String,
    /// `grpc`, `rest`, `acp`, `hooks` or `mcp`.
    pub door: String,
    /// The whole name, in any letter case.
    pub tool: String,
    /// A part of the call, the reason, a rule, a suggestion, a skill or an id, in any letter case.
    pub text: String,
    /// An RFC 3339 time, inclusive.
    pub since: String,
    /// An RFC 3339 time, exclusive.
    pub until: String,
    /// A record's `position`, a page's `resumeAfter`, or `0-0`. The records after it come oldest
    /// first.
    pub after: String,
    pub cursor: String,
    /// The page size: 100 by default, and at most 1,000. An export is unlimited by default.
    pub limit: u32,
    /// `json`; `jsonl` to export every match; or `protobuf` for a page with what a replay needs.
    pub format: String,
    /// A repository's URL in any form, in which `*` stands for any text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remote: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    /// `true` gives only the decisions that would differ with nothing in shadow.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub shadow: String,
    /// For a summary: `minute`, `hour` (the default) or `day`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub interval: String,
}

#[apply(model!)]
pub struct RecordPage {
    pub decisions: Vec<Record>,
    pub next_cursor: Option<String>,
    /// The `after` that gives the records which come next.
    pub resume_after: Option<String>,
    /// Set once older records of these kinds may have been dropped. None from this time on is missing.
    #[schema(format = DateTime)]
    pub complete_since: Option<String>,
}

/// A decision, a vote or a change of rights. Secrets are replaced by `***`, and here-documents by
/// `[omitted]`.
#[apply(model!)]
#[derive(Default)]
pub struct Record {
    #[schema(examples(
        "decision", "grant", "revoke", "vote", "mode", "rules", "skill", "block"
    ))]
    pub kind: String,
    /// Its place in the log, for `after`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub position: String,
    #[schema(format = DateTime)]
    pub decided_at: String,
    pub subject: String,
    #[schema(examples("grpc", "rest", "acp", "hooks", "mcp"))]
    pub door: Option<String>,
    /// Absent if the record is of a change to the tenant's rules or skills.
    pub session_id: Option<String>,
    /// The root of the session's workspace, in a decision.
    pub workspace: Option<String>,
    /// The session's repository, as its client stated it.
    pub remote: Option<String>,
    pub agent: Option<String>,
    pub revision: Option<RecordRevision>,
    /// One plain sentence.
    pub reason: String,
    pub tool: Option<String>,
    pub tool_call_id: Option<String>,
    /// The command line, or else the paths, the URL or the name.
    pub call: Option<String>,
    pub approval_mode: Option<Mode>,
    /// In every decision, as are `decisionId`, `suggestions`, `widerSuggestions` and `actions`.
    pub decision: Option<Decision>,
    /// True if the hook gave no opinion, so that the agent decided as it would alone. `decision` is
    /// then `ask`.
    pub left_to_agent: Option<bool>,
    /// What the person chose, if the agent showed its own dialog about the call.
    #[schema(examples("approved", "refused"))]
    pub choice: Option<String>,
    pub decision_id: Option<String>,
    pub suggestions: Option<Vec<String>>,
    pub wider_suggestions: Option<Vec<String>>,
    pub actions: Option<Vec<Action>>,
    /// Why the action that decided got its decision.
    pub cause: Option<Cause>,
    /// Set if the decision would have been another with nothing in shadow.
    pub shadow: Option<Shadow>,
    /// For an ask, the policies whose groups had to answer it.
    pub approvers: Option<Vec<Approvers>>,
    /// The rule that decided.
    pub rule: Option<String>,
    /// The source of that rule, or of the added or removed rules.
    pub source: Option<Source>,
    pub skills: Option<Vec<RecordedSkill>>,
    pub approver: Option<String>,
    pub asked_decision_id: Option<String>,
    /// In every record that is not a decision.
    #[schema(examples("granted", "allowed_once", "rules_changed", "digest_approved"))]
    pub event: Option<String>,
    /// The session's subject, if another subject made the change.
    pub owner: Option<String>,
    pub added: Option<Vec<ChangedRule>>,
    pub removed: Option<Vec<ChangedRule>>,
    /// How many more rules changed than are listed.
    pub omitted: Option<u32>,
    pub previous_mode: Option<Mode>,
    pub request_id: Option<String>,
}

#[apply(model!)]
pub struct Shadow {
    pub decision: Decision,
    /// Absent unless a policy's rule would have decided.
    pub policy: Option<String>,
}

#[apply(model!)]
pub struct RecordRevision {
    /// The stamp of the tenant's stored rules and approved digests, or `0`.
    pub tenant: String,
    /// The configuration's digest.
    pub config: String,
}

#[apply(model!)]
pub struct RecordedSkill {
    pub name: Option<String>,
    pub digest: Option<String>,
}

#[apply(model!)]
pub struct ChangedRule {
    pub list: Decision,
    pub rule: String,
    pub grant_id: Option<String>,
    #[schema(format = DateTime)]
    pub expires_at: Option<String>,
    /// For a grant that was added and not put in force: why.
    pub withheld: Option<String>,
}

/// Unspecified for an event that this release does not know.
pub fn kind_of(record: &DecisionRecord) -> RecordKind {
    match record.change.as_ref().map(proto::Change::event) {
        None => RecordKind::Decision,
        Some(Event::Unspecified) => RecordKind::Unspecified,
        Some(Event::Granted) => RecordKind::Grant,
        Some(Event::Revoked) => RecordKind::Revoke,
        Some(Event::AllowedOnce | Event::AllowedForSession | Event::Rejected) => RecordKind::Vote,
        Some(Event::ModeSet) => RecordKind::Mode,
        Some(Event::RulesChanged | Event::ToolsDeclared | Event::ConfigurationChanged) => {
            RecordKind::Rules
        }
        Some(Event::Blocked | Event::Unblocked) => RecordKind::Block,
        Some(
            Event::SkillStored
            | Event::SkillDeleted
            | Event::DigestApproved
            | Event::DigestWithdrawn,
        ) => RecordKind::Skill,
    }
}

impl From<DecisionRecord> for Record {
    fn from(record: DecisionRecord) -> Self {
        let door = door_name(record.door());
        let tenant = present(hex::encode(&record.tenant_stamp)).unwrap_or_else(|| "0".to_owned());
        let skill = |skill: proto::SkillDigest| RecordedSkill {
            name: present(skill.name),
            digest: present(skill.digest),
        };
        let choice = match record.choice() {
            Event::Unspecified => None,
            Event::Rejected => Some(REFUSED),
            _ => Some(APPROVED),
        };
        let common = Self {
            choice: choice.map(str::to_owned),
            kind: word(kind_of(&record).as_str_name(), "RECORD_KIND_"),
            approval_mode: convert::mode_from_proto(record.mode()),
            position: record.position,
            decided_at: record.decided_at.and_then(rfc3339).unwrap_or_default(),
            subject: record.subject,
            door: door.map(str::to_owned),
            revision: door.map(|_| RecordRevision {
                tenant,
                config: record.config_revision,
            }),
            session_id: present(record.session_id),
            workspace: present(record.workspace),
            remote: present(record.remote),
            agent: present(record.agent),
            shadow: record.shadow.map(|shadow| Shadow {
                decision: convert::decision_or_deny(shadow.decision()),
                policy: present(shadow.policy),
            }),
            tool: present(record.tool),
            tool_call_id: present(record.tool_call_id),
            call: present(record.call),
            skills: listed(record.skills, skill),
            ..Self::default()
        };
        match record.change {
            Some(change) => common.with_change(change),
            None => common.with_verdict(record.verdict.unwrap_or_default()),
        }
    }
}

impl Record {
    fn with_change(self, change: proto::Change) -> Self {
        Self {
            event: Some(word(change.event().as_str_name(), "EVENT_")),
            previous_mode: convert::mode_from_proto(change.previous_mode()),
            reason: change.reason,
            owner: present(change.owner),
            added: listed(change.added, Into::into),
            removed: listed(change.removed, Into::into),
            omitted: Some(change.omitted).filter(|omitted| *omitted > 0),
            request_id: present(change.request_id),
            source: change.source.and_then(convert::source_from_proto),
            approver: (self.kind == "vote").then(|| self.subject.clone()),
            asked_decision_id: present(change.asked_decision_id),
            ..self
        }
    }

    fn with_verdict(self, verdict: proto::Verdict) -> Self {
        let left_to_agent = verdict.left_to_agent.then_some(true);
        let verdict = crate::Verdict::from(verdict);
        let deciding = deciding(&verdict.actions, verdict.decision);
        let strictest = verdict.actions.iter().rev().max_by_key(|it| it.decision);
        Self {
            cause: deciding.or(strictest).and_then(|action| action.cause),
            approvers: Some(verdict.approvers).filter(|it| !it.is_empty()),
            rule: deciding.and_then(|action| action.rule.clone()),
            source: deciding.and_then(|action| action.source.clone()),
            decision: Some(verdict.decision),
            left_to_agent,
            decision_id: Some(verdict.decision_id),
            reason: verdict.reason,
            suggestions: Some(verdict.suggestions),
            wider_suggestions: Some(verdict.wider_suggestions),
            actions: Some(verdict.actions),
            approver: present(verdict.approver),
            asked_decision_id: present(verdict.asked_decision_id),
            ..self
        }
    }
}

impl From<proto::ChangedRule> for ChangedRule {
    fn from(changed: proto::ChangedRule) -> Self {
        Self {
            list: convert::decision_or_deny(changed.list()),
            rule: changed.rule,
            grant_id: present(changed.grant_id),
            withheld: present(changed.withheld),
            expires_at: changed.expires_at.and_then(rfc3339),
        }
    }
}

/// The action that decided the call: the first that got the verdict's decision from a rule or a
/// ceiling. As in the reason, a skill's rule is preferred.
fn deciding(actions: &[Action], decision: Decision) -> Option<&Action> {
    let alike = actions
        .iter()
        .filter(|action| action.decision == decision && action.source.is_some());
    alike.min_by_key(|action| {
        (
            action.rule.is_none(),
            !matches!(action.source, Some(Source::Skill { .. })),
        )
    })
}

fn word(value: &str, prefix: &str) -> String {
    value.trim_start_matches(prefix).to_ascii_lowercase()
}

fn listed<T, U>(items: Vec<T>, convert: fn(T) -> U) -> Option<Vec<U>> {
    (!items.is_empty()).then(|| items.into_iter().map(convert).collect())
}
