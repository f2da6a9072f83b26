//! Works out the answers to a request and their records: at once if that is little work, and else on
//! another thread, in the tenant's turn.

use std::sync::{Arc, OnceLock};

use prost::Message;
use skillgate_engine::{Call, DiskQuery, Policy, Verdict, decide, decide_quickly};
use skillgate_proto::policy::{v1 as proto, v1::settle_request::Occasion as Settlement};
use skillgate_wire::{
    Door, Fault, LARGE_INPUT_BYTES, Principal, Result, apply_overrides, convert,
    is_restricted_by_rule, is_unrecorded,
    load::{ANALYSES, Budget, Held, Turn},
};

use super::{judgement::Judgement, settlement};
use crate::{audit, audit::decision::Checked, input::ReadCall, limits, state::Snapshot};

/// Gateways share this service, so their own budgets do not bound it.
static MEMORY: Budget = Budget::new(96 << 20, 160 << 20);
/// The buffer that a call arrived in, the call, and its input once read.
const COPIES: usize = 3;
/// So that the checks which wait for a turn can never fill a stream.
const LEAST_HELD: usize = 192 << 10;
const MOST_HELD: usize = 64 << 20;

const QUICK_CALLS: usize = 8;
/// Records that keep the store busy for long enough to delay other tenants.
const MANY_RECORD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Effort {
    Quick,
    Full,
}

impl Effort {
    /// `None` if the call needs more effort.
    pub fn decide(self, policy: &Policy<'_>, call: &Call<'_>) -> Option<Verdict> {
        match self {
            Self::Quick => decide_quickly(policy, call),
            Self::Full => Some(decide(policy, call)),
        }
    }
}

pub enum Occasion {
    /// The overrides apply before the answer is recorded.
    Check(Vec<proto::Override>),
    /// A person has spoken on the call.
    Settlement(Settlement),
}

pub struct Question {
    pub who: Principal,
    pub calls: Vec<proto::Call>,
    pub occasion: Occasion,
    /// Set once it has proved to be much work.
    pub held: OnceLock<Held>,
}

#[derive(Default)]
pub struct Answers {
    pub verdicts: Vec<proto::Verdict>,
    pub records: Vec<Vec<u8>>,
    /// The verdicts are queries about the disk, which are not recorded.
    pub are_queries: bool,
    /// Kept while many records are written, so that a tenant writes one such lot at a time.
    _turn: Option<Turn>,
}

impl Question {
    pub async fn answer(self: &Arc<Self>, snapshot: &Snapshot) -> Result<Answers> {
        let bytes = self.calls.iter().map(Message::encoded_len).sum();
        if bytes <= LARGE_INPUT_BYTES
            && self.calls.len() <= QUICK_CALLS
            && self.held.get().is_none()
            && let Some(answers) = self.work_out(Effort::Quick, snapshot)?
        {
            return Ok(answers);
        }
        Box::pin(self.answer_in_turn(bytes, snapshot.clone())).await
    }

    async fn answer_in_turn(self: &Arc<Self>, bytes: usize, snapshot: Snapshot) -> Result<Answers> {
        let tenant = self.who.tenant();
        if self.held.get().is_none() {
            self.held.set(hold(tenant, bytes)?).ok();
        }
        let turn = ANALYSES.take(tenant).await?;
        let question = Arc::clone(self);
        let answers = turn.run(move || question.work_out(Effort::Full, &snapshot));
        let mut answers = answers
            .await?
            .ok_or_else(|| Fault::internal("a call was left undecided"))?;
        let written: usize = answers.records.iter().map(Vec::len).sum();
        answers._turn = (written > MANY_RECORD_BYTES).then_some(turn);
        Ok(answers)
    }

    /// Only one call's input is a tree at a time.
    fn work_out(&self, effort: Effort, snapshot: &Snapshot) -> Result<Option<Answers>> {
        let mut answers = Answers::default();
        let mut queries = Vec::new();
        let mut allowance = limits::BatchAllowance::new(self.calls.len());
        for (index, call) in self.calls.iter().enumerate() {
            allowance.check(index)?;
            let read = ReadCall::new(call)?;
            let decide = |policy: &Policy<'_>| match &self.occasion {
                Occasion::Settlement(Settlement::Typed(_)) => {
                    settlement::decide_for_user(effort, policy, &read.for_engine())
                }
                _ => effort.decide(policy, &read.for_engine()),
            };
            let Some(mut judgement) = Judgement::of(snapshot, &self.who, &call.tool, decide) else {
                return Ok(None);
            };
            if let Some(query) = judgement.verdict.disk_query.take() {
                let query = convert::query_to_proto(&query);
                allowance.count(&query);
                queries.push((index, query));
                continue;
            }
            let (verdict, record) = self.conclude(snapshot, &read, judgement);
            answers.records.extend(record);
            allowance.count(&verdict);
            answers.verdicts.push(verdict);
        }
        Ok(Some(if queries.is_empty() {
            answers
        } else {
            Answers::of_queries(self.calls.len(), queries)
        }))
    }

    /// The answer, and its record if it gets one.
    fn conclude(
        &self,
        snapshot: &Snapshot,
        read: &ReadCall<'_>,
        judgement: Judgement,
    ) -> (proto::Verdict, Option<Vec<u8>>) {
        let Judgement {
            verdict,
            approvers,
            shadow,
            own_rules,
            hides_restriction,
        } = judgement;
        let record = |verdict: &mut _, checked| {
            audit::decision::record(&self.who, snapshot, read, verdict, checked)
        };
        let overrides = match &self.occasion {
            Occasion::Check(overrides) => overrides,
            Occasion::Settlement(said) => {
                let askers = [self.who.subject(), &snapshot.session.stored.subject];
                let mut verdict = settlement::settled(verdict, approvers, said, askers);
                let record = record(&mut verdict, None);
                return (verdict, Some(record));
            }
        };
        let mut verdict = settlement::with_approvers(verdict, approvers);
        let judged = verdict.decision();
        apply_overrides(&mut verdict, overrides);
        let is_recorded = !is_unrecorded(&verdict, overrides);
        // The agent's own dialogs stay as they were before it had hooks.
        let only_watches = snapshot.tenant.shadow.is_some() && self.who.door() == Door::Hooks;
        let is_enforced = || hides_restriction || is_restricted_by_rule(&verdict);
        if only_watches && !verdict.left_to_agent && !is_enforced() {
            verdict.left_to_agent = true;
            verdict.set_decision(proto::Decision::Ask);
            verdict
                .reason
                .push_str(", and the tenant is in shadow, so the call is left to the agent");
        }
        let checked = Checked {
            judged,
            shadow: shadow.and_then(|shadow| shadow.if_unlike(judged, &verdict)),
            own_rules,
        };
        let record = is_recorded.then(|| record(&mut verdict, Some(checked)));
        (verdict, record)
    }
}

impl Answers {
    /// A call that needs nothing from the disk gets an empty query.
    fn of_queries(calls: usize, queries: Vec<(usize, proto::Verdict)>) -> Self {
        let mut verdicts = vec![convert::query_to_proto(&DiskQuery::default()); calls];
        for (index, query) in queries {
            if let Some(verdict) = verdicts.get_mut(index) {
                *verdict = query;
            }
        }
        Self {
            verdicts,
            are_queries: true,
            ..Self::default()
        }
    }
}

/// Counts calls of this many bytes against their tenant's share of memory.
pub fn hold(tenant: &str, bytes: usize) -> Result<Held> {
    MEMORY.hold(tenant, (COPIES * bytes).clamp(LEAST_HELD, MOST_HELD))
}
