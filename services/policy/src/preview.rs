//! Previews an edit of a tenant's stored rules on the calls in its log.

use std::collections::BTreeMap;

use skillgate_engine::{Decision, Source};
use skillgate_proto::policy::v1::{
    DecisionRecord, ListDecisionsRequest, ReplayFacts, ReplayRulesRequest, ReplayRulesResponse,
    ReplayedChange, Rules,
};
use skillgate_wire::{Fault, Result, convert, off_thread_if};

use crate::{
    Policy, limits,
    policies::policy_from_proto,
    replay::{Candidate, Outcome},
    rules,
    state::Tenant,
};

const EXAMPLES: usize = 3;
const EXAMPLE_CHARACTERS: usize = 200;

impl Policy {
    pub(crate) async fn replay_rules(
        &self,
        request: ReplayRulesRequest,
    ) -> Result<ReplayRulesResponse> {
        let (who, tenant) = self.admin(request.caller).await?;
        let draft = request.rules.unwrap_or_default();
        self.check_rule_quota(&who, [&draft])?;
        Fault::check_limit("rules", limits::rule_count(&draft), limits::RULES)?;
        let wanted = ListDecisionsRequest {
            caller: who.caller(),
            since: request.since,
            cursor: request.cursor,
            for_replay: true,
            ..ListDecisionsRequest::default()
        };
        let page = self.list_decisions(wanted).await?;
        off_thread_if(true, move || {
            let stored = tenant.stored.rules.clone().unwrap_or_default();
            let current = candidate(&tenant, who.tenant(), &stored)?;
            let draft = candidate(&tenant, who.tenant(), &draft)?;
            Ok(ReplayRulesResponse {
                next_cursor: page.next_cursor,
                complete_since: page.complete_since,
                ..compare(&current, &draft, &page.decisions)
            })
        })
        .await
    }
}

/// A tenant that is in shadow counts as enforced, or no edit would change anything.
fn candidate(tenant: &Tenant, name: &str, stored: &Rules) -> Result<Candidate> {
    let config = tenant.config();
    let lists = vec![
        config.rules.clone(),
        config.tenant(name).rules.clone(),
        rules::read(stored, &Source::Tenant)?.entries,
    ];
    let mut policies: Vec<_> = config.policies_of(name).cloned().collect();
    for named in &tenant.stored.policies {
        policies.push(policy_from_proto(named)?.0);
    }
    Ok(Candidate::new(config, lists, policies).beside_files())
}

/// Both decide each call, since the rules may have changed since it was logged.
fn compare(
    current: &Candidate,
    draft: &Candidate,
    records: &[DecisionRecord],
) -> ReplayRulesResponse {
    let mut page = ReplayRulesResponse::default();
    let mut changes = BTreeMap::<_, ReplayedChange>::new();
    for record in records {
        let outcomes = [current, draft].map(|rules| rules.replay(record));
        if matches!(outcomes, [Outcome::NoCheck, _]) {
            continue;
        }
        let [Some((was, old_rule)), Some((now, new_rule))] = outcomes.map(|it| answer(it, record))
        else {
            page.inexact += 1;
            continue;
        };
        page.replayed += 1;
        if was == now {
            continue;
        }
        let rule = new_rule.or(old_rule).unwrap_or_default();
        let change = changes
            .entry((rule.clone(), was, now))
            .or_insert_with(|| ReplayedChange {
                rule,
                was: convert::decision_to_proto(was).into(),
                now: convert::decision_to_proto(now).into(),
                ..ReplayedChange::default()
            });
        change.calls += 1;
        let example = record.call.chars().take(EXAMPLE_CHARACTERS).collect();
        if change.examples.len() < EXAMPLES && !change.examples.contains(&example) {
            change.examples.push(example);
        }
    }
    page.changes = changes.into_values().collect();
    page
}

/// The decision, and the rule that makes it differ from the logged one.
fn answer(outcome: Outcome, record: &DecisionRecord) -> Option<(Decision, Option<String>)> {
    match outcome {
        Outcome::Changed { now, rule, .. } => Some((now, rule.map(|(text, _)| text))),
        Outcome::Same | Outcome::ToApprovers(..) => {
            let judged = record.facts.as_ref().map(ReplayFacts::judged)?;
            Some((convert::decision_or_deny(judged), None))
        }
        Outcome::NoCheck | Outcome::Inexact(_) => None,
    }
}
