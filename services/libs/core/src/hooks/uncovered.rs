//! `hooks.uncovered: defer`. Agents apply a skill's tool list themselves, so leaving a call to them
//! would undo a revoke, or grant what was withheld.

use std::collections::BTreeSet;

use skillgate_config::Uncovered;
use skillgate_engine::{Context, Decision, Entry, Mode, Policy, Rule, RuleSet, Source, decide};
use skillgate_proto::policy::v1::{Call, ListGrantsRequest};
use skillgate_wire::{Result, convert, off_thread_if};

use super::conversation::Conversation;

impl Conversation<'_> {
    /// Whether the call is left to the agent if no rule covers it.
    pub async fn defers(&self, session: &str, call: &Call) -> Result<bool> {
        if self.core.config().hooks.uncovered != Uncovered::Defer {
            return Ok(false);
        }
        let mut lapsed = self.ledger()?.self_granted;
        if lapsed.is_empty() {
            return Ok(true);
        }
        for id in BTreeSet::from([session, &self.main.id]) {
            let request = ListGrantsRequest {
                caller: self.who.caller(),
                session_id: id.to_owned(),
            };
            for grant in rpc!(self.core.policy()?.grants, list_grants, request).grants {
                lapsed.remove(&grant.rule);
            }
        }
        let context = convert::context_of(&self.main.workspace.clone().unwrap_or_default());
        let call = call.clone();
        off_thread_if(true, move || Ok(!might_match(&lapsed, context, &call))).await
    }
}

/// The agent may match entries differently, so they are matched broadly here: as ask rules in
/// `yolo` mode, where nothing else asks.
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
    let facts = convert::call_of(call, &input);
    let policy = Policy {
        context: &context,
        rules: &[&rules],
        ceilings: &[],
    };
    decide(&policy, &facts).decision != Decision::Allow
}
