//! A vote's record in the audit trail.

use serde_json::Value;
use skillgate_proto::policy::v1::{CastVote, Event, RecordChangeRequest, record_change_request::Change};
use skillgate_wire::{Fault, Principal};
use tonic::Request;

use super::request::{Approval, Outcome, PROCEED_ALWAYS, PROCEED_ONCE};
use crate::hub::Hub;

pub async fn record_vote(hub: &Hub, who: &Principal, approval: &Approval, outcome: &Outcome) -> Result<(), Fault> {
    let event = match outcome {
        _ if outcome.selects(PROCEED_ONCE) => Event::AllowedOnce,
        _ if outcome.selects(PROCEED_ALWAYS) => Event::AllowedForSession,
        _ => Event::Rejected,
    };
    let text = |value: &Value, name: &str| value.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
    let actions = approval.shown.get("actions").and_then(Value::as_array).into_iter().flatten();
    let vote = CastVote {
        event: event.into(),
        session_id: approval.session.id.clone(),
        owner: approval.subject.clone(),
        request_id: approval.id.clone(),
        asked_decision_id: text(&approval.shown, "decisionId"),
        tool: text(&approval.shown, "tool"),
        actions: actions.map(|action| text(action, "text")).collect(),
    };
    let request = Request::new(RecordChangeRequest { caller: who.caller(), change: Some(Change::Vote(vote)) });
    hub.policy.decisions.record_change(request).await?;
    Ok(())
}
