//! `hooks.uncovered: defer`. Agents apply a skill's tool list themselves, so leaving a call to them would undo a
//! revoke, or grant what was withheld.

use std::collections::BTreeSet;

use skillgate_config::Uncovered;
use skillgate_engine::{self as engine, Context, Decision, Entry, Mode, Policy, Rule, RuleSet, Source};
use skillgate_proto::policy::v1::{Action, Call, Cause, ListGrantsRequest, Verdict};
use skillgate_wire::{convert, off_thread_if};
use tonic::Request;

use super::conversation::Conversation;
use crate::error::Error;

impl Conversation<'_> {
    /// Whether a call whose verdict is ask is left to the agent.
    pub async fn defers(&self, session: &str, call: Call, verdict: &Verdict) -> Result<bool, Error> {
        let mut asked = verdict.actions.iter().filter(|it| convert::decision_or_deny(it.decision()) != Decision::Allow);
        if self.gateway.config().hooks.uncovered != Uncovered::Defer || !asked.all(is_merely_uncovered) {
            return Ok(false);
        }
        let mut lapsed = self.ledger()?.self_granted;
        if lapsed.is_empty() {
            return Ok(true);
        }
        for id in BTreeSet::from([session, &self.main.id]) {
            let request = Request::new(ListGrantsRequest { caller: self.who.caller(), session_id: id.to_owned() });
            for grant in self.gateway.upstream.policy.grants.list_grants(request).await?.into_inner().grants {
                lapsed.remove(&grant.rule);
            }
        }
        let context = convert::context_of(&self.main.workspace.clone().unwrap_or_default());
        Ok(off_thread_if(true, move || Ok(!might_match(&lapsed, context, &call))).await?)
    }
}

fn is_merely_uncovered(action: &Action) -> bool {
    matches!(action.cause(), Cause::Uncovered | Cause::Withheld)
}

/// The agent reads the entries in its own way, so they are read widely here: as ask rules, where nothing else asks.
fn might_match(entries: &BTreeSet<String>, mut context: Context, call: &Call) -> bool {
    let entry = |text: &String| {
        let whole_tool = || Rule::parse(text.split('(').next()?.trim()).ok();
        Some(Entry {
            decision: Decision::Ask,
            rule: Rule::parse(text).ok().or_else(whole_tool)?,
            source: Source::Session,
        })
    };
    let rules = RuleSet::new(entries.iter().filter_map(entry));
    context.mode = Mode::Yolo;
    let input = serde_json::from_str(&call.input_json).unwrap_or_default();
    let mut facts = engine::Call::new(&call.tool, &input);
    facts.cwd = Some(call.cwd.as_str()).filter(|cwd| !cwd.is_empty());
    facts.resolved_paths = Some(&call.resolved_paths);
    engine::decide(&Policy { context: &context, rules: &[&rules], ceilings: &[] }, &facts).decision != Decision::Allow
}
