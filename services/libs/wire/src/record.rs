//! A record of the audit trail as JSON, the same from the gateway and on the policy service's standard output.

use std::time::SystemTime;

use prost_types::Timestamp;
use serde::Serialize;
use skillgate_engine::{Action, Decision, Mode, Source};
use skillgate_proto::policy::v1::{self as proto, DecisionRecord, Event, RecordKind};

use crate::{Door, convert};

/// Unspecified for an event that this release does not know.
pub fn kind_of(record: &DecisionRecord) -> RecordKind {
    match record.change.as_ref().map(proto::Change::event) {
        None => RecordKind::Decision,
        Some(Event::Unspecified) => RecordKind::Unspecified,
        Some(Event::Granted) => RecordKind::Grant,
        Some(Event::Revoked) => RecordKind::Revoke,
        Some(Event::AllowedOnce | Event::AllowedForSession | Event::Rejected) => RecordKind::Vote,
        Some(Event::ModeSet) => RecordKind::Mode,
        Some(Event::RulesChanged | Event::ToolsDeclared) => RecordKind::Rules,
        Some(Event::SkillStored | Event::SkillDeleted | Event::DigestApproved | Event::DigestWithdrawn) => {
            RecordKind::Skill
        }
    }
}

/// A member that is empty is left out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    position: String,
    decided_at: Option<String>,
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    door: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    session_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    tool_call_id: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    call: String,
    #[serde(flatten)]
    body: Body,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    skills: Vec<Skill>,
    #[serde(skip_serializing_if = "String::is_empty")]
    approver: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    asked_decision_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<Revision>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Body {
    Decision {
        approval_mode: Option<Mode>,
        decision: Decision,
        decision_id: String,
        reason: String,
        suggestions: Vec<String>,
        wider_suggestions: Vec<String>,
        actions: Vec<Action>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<String>,
    },
    Change {
        event: String,
        reason: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        owner: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        added: Vec<ChangedRule>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        removed: Vec<ChangedRule>,
        #[serde(skip_serializing_if = "Option::is_none")]
        omitted: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        approval_mode: Option<Mode>,
        #[serde(skip_serializing_if = "Option::is_none")]
        previous_mode: Option<Mode>,
        #[serde(skip_serializing_if = "String::is_empty")]
        request_id: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangedRule {
    list: Decision,
    rule: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    grant_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

#[derive(Serialize)]
struct Skill {
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    digest: String,
}

#[derive(Serialize)]
struct Revision {
    tenant: String,
    config: String,
}

impl From<DecisionRecord> for Record {
    fn from(record: DecisionRecord) -> Self {
        let (kind, door, approval_mode) = (kind_of(&record), record.door(), convert::mode_from_proto(record.mode()));
        let (body, source, approver, asked_decision_id) = match record.change {
            Some(change) => {
                let body = Body::Change {
                    event: word(change.event().as_str_name(), "EVENT_"),
                    previous_mode: convert::mode_from_proto(change.previous_mode()),
                    reason: change.reason,
                    owner: change.owner,
                    added: change.added.into_iter().map(Into::into).collect(),
                    removed: change.removed.into_iter().map(Into::into).collect(),
                    omitted: Some(change.omitted).filter(|omitted| *omitted > 0),
                    approval_mode,
                    request_id: change.request_id,
                };
                let approver = if kind == RecordKind::Vote { record.subject.clone() } else { String::new() };
                (body, change.source.and_then(convert::source_from_proto), approver, change.asked_decision_id)
            }
            None => {
                let verdict = record.verdict.unwrap_or_default();
                let decision = convert::decision_or_deny(verdict.decision());
                let actions: Vec<_> = verdict.actions.into_iter().map(convert::action_from_proto).collect();
                let (rule, source) =
                    deciding(&actions, decision).map(|it| (it.rule.clone(), it.source.clone())).unzip();
                let proto::Verdict {
                    decision_id,
                    reason,
                    suggestions,
                    wider_suggestions,
                    approver,
                    asked_decision_id,
                    ..
                } = verdict;
                let rule = rule.flatten();
                let body = Body::Decision {
                    approval_mode,
                    decision,
                    decision_id,
                    reason,
                    suggestions,
                    wider_suggestions,
                    actions,
                    rule,
                };
                (body, source.flatten(), approver, asked_decision_id)
            }
        };
        let tenant = if record.tenant_stamp.is_empty() { "0".to_owned() } else { hex::encode(record.tenant_stamp) };
        let door = (door != Door::Unspecified).then(|| word(door.as_str_name(), "DOOR_"));
        Self {
            kind: word(kind.as_str_name(), "RECORD_KIND_"),
            position: record.position,
            decided_at: record.decided_at.and_then(rfc3339),
            subject: record.subject,
            revision: door.is_some().then_some(Revision { tenant, config: record.config_revision }),
            door,
            session_id: record.session_id,
            tool: record.tool,
            tool_call_id: record.tool_call_id,
            call: record.call,
            body,
            source,
            skills: record.skills.into_iter().map(|skill| Skill { name: skill.name, digest: skill.digest }).collect(),
            approver,
            asked_decision_id,
        }
    }
}

impl From<proto::ChangedRule> for ChangedRule {
    fn from(changed: proto::ChangedRule) -> Self {
        Self {
            list: convert::decision_or_deny(changed.list()),
            rule: changed.rule,
            grant_id: changed.grant_id,
            expires_at: changed.expires_at.and_then(rfc3339),
        }
    }
}

/// The first action that a rule or a ceiling gave the verdict's answer. As in a reason, a skill's comes first.
fn deciding(actions: &[Action], decision: Decision) -> Option<&Action> {
    let alike = actions.iter().filter(|action| action.decision == decision && action.source.is_some());
    alike.min_by_key(|action| (action.rule.is_none(), !matches!(action.source, Some(Source::Skill { .. }))))
}

fn word(value: &str, prefix: &str) -> String {
    value.trim_start_matches(prefix).to_ascii_lowercase()
}

fn rfc3339(timestamp: Timestamp) -> Option<String> {
    SystemTime::try_from(timestamp).ok().map(|time| humantime::format_rfc3339_millis(time).to_string())
}
