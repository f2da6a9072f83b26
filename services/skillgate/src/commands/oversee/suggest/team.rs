//! `skillgate suggest --team`: the allow rules that would have spared a whole tenant the most prompts.

use std::collections::HashMap;

use serde_json::json;
use skillgate_api::{APPROVED, REFUSED, Record, RecordFilter, Role};

use super::{Args, is_harmless, ranking::rank, table};
use crate::commands::{Outcome, remote::Remote};

pub async fn suggest(args: &Args, remote: &Remote) -> Outcome {
    remote.require_gateway("a team's log is a gateway's")?;
    if !matches!(remote.caller().await?.role, Role::Admin) {
        return Err("--team reads everybody's records, which needs an admin's token".into());
    }
    let asks = RecordFilter {
        decision: "ask".to_owned(),
        remote: args.repository.clone().unwrap_or_default(),
        ..RecordFilter::default()
    };
    let mut asks = args.newest(remote, asks, |_| true).await?;
    // Only a hook's record comes with its vote.
    let votes = RecordFilter {
        kind: "vote".to_owned(),
        ..RecordFilter::default()
    };
    let votes = args
        .newest(remote, votes, |vote| vote.request_id.is_some())
        .await?;
    let choice = |vote: Record| {
        let is_refusal = vote.event.as_deref() == Some("rejected");
        (
            vote.asked_decision_id,
            if is_refusal { REFUSED } else { APPROVED },
        )
    };
    let choices: HashMap<_, _> = votes.into_iter().map(choice).collect();
    for ask in asks.iter_mut().filter(|ask| ask.choice.is_none()) {
        ask.choice = choices.get(&ask.decision_id).map(|&it| it.to_owned());
    }
    // What a policy in shadow would restrict is not for an allow rule.
    let is_contested = |it: &Record| {
        it.shadow
            .as_ref()
            .is_some_and(|it| it.decision == skillgate_engine::Decision::Deny)
    };
    let ranking = rank(&asks, |rule, record| {
        is_harmless(rule) && !is_contested(record)
    });
    let mut text = table(&ranking, &remote.place());
    if !ranking.suggestions.is_empty() {
        text += "Add them under `permissions.allow` or to a policy, and try the file with `skillgate replay`.\n";
    }
    args.common.report(&json!(ranking), &text)
}
