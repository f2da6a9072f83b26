//! Tells a voter what became of the call. Voter and waiter may be on different gateways, so the
//! answer goes through the store, under a random name that only those two know.

use std::time::Duration;

use serde_json::{Value, json};
use skillgate_api::VoteResult;
use skillgate_engine::{
    Decision, Programs,
    mask::{self, ActionTexts, Line},
};
use skillgate_proto::policy::v1::{Call, Verdict};
use skillgate_wire::convert;
use tokio::time::timeout;
use uuid::Uuid;

use crate::live::{Store, store::Listener};

const PATIENCE: Duration = Duration::from_secs(10);
/// A notification may be lost.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

pub struct Receipt {
    pub name: String,
    arrivals: Listener,
}

impl Receipt {
    pub fn expect(store: &Store) -> Self {
        let name = Uuid::new_v4().simple().to_string();
        Self {
            arrivals: store.listen(&name),
            name,
        }
    }

    /// Empty if the waiter does not report in time, as when its gateway has died.
    pub async fn collect(mut self, store: &Store, tenant: &str) -> VoteResult {
        let arriving = async {
            loop {
                if let Ok(Some(body)) = store.approval(tenant, &self.name).await {
                    return serde_json::from_str(&body).unwrap_or_default();
                }
                timeout(LOOK_INTERVAL, self.arrivals.notified()).await.ok();
            }
        };
        timeout(PATIENCE, arriving).await.unwrap_or_default()
    }
}

pub async fn send(store: &Store, tenant: &str, name: &str, result: &VoteResult) {
    let body = json!(result).to_string();
    if store.open_approval(tenant, name, &body).await.is_ok() {
        store.notify(name).await.ok();
    }
}

/// It outlives the request, so its secrets are masked.
pub fn result_of(call: &Call, verdict: &Verdict, programs: &Programs) -> VoteResult {
    let decision = convert::decision_or_deny(verdict.decision());
    // An action that only the vote allowed has the vote at the end of its note.
    let vote = verdict.reason.as_str();
    let voted = verdict.actions.iter().filter_map(|action| {
        let rest = action.note.as_ref()?.strip_suffix(vote)?;
        Some(skillgate_engine::Action {
            decision: Decision::Ask,
            note: rest.strip_suffix("; ").map(str::to_owned),
            ..convert::action_from_proto(action.clone())
        })
    });
    let mut asks_again: Vec<_> = voted.filter(|_| decision == Decision::Allow).collect();
    let mut reason = verdict.reason.clone();
    let input: Value = serde_json::from_str(&call.input_json).unwrap_or_default();
    let texts = asks_again.iter_mut().map(|action| ActionTexts {
        kind: action.kind,
        text: &mut action.text,
        rule: &mut action.rule,
        note: &mut action.note,
    });
    Line::new(&mask::command_line(&input), programs).explanation(&mut reason, texts);
    VoteResult {
        decision: Some(decision),
        reason: Some(reason),
        asks_again: Some(asks_again),
        not_granted: None,
    }
}
