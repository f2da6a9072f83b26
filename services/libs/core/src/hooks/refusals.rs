//! An ask, for an agent that cannot show one. The call is refused, a person approves it elsewhere,
//! and the same call then passes once.

use std::time::SystemTime;

use serde_json::json;
use sha2::{Digest, Sha256};
use skillgate_agents::hooks::Payload;
use skillgate_engine::ToolKind;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Principal, Result, Role, apply_overrides};

use super::{
    calls::is_final,
    conversation::{ATTEMPTS, Conversation},
    ledger::{Ledger, Refusal},
    overrides::{cannot_ask, pass},
};
use crate::{Core, Settlement};

/// How much of a record's id a person is asked to type.
const SHORT_ID_LENGTH: usize = 8;

impl Conversation<'_> {
    pub async fn check_without_asking(&mut self, session: &str, call: &Call) -> Result<Verdict> {
        let (about, now) = (digest(&self.payload), SystemTime::now());
        let mut overrides = self.overrides(session, call).await?;
        let ours = u32::try_from(overrides.len()).ok();
        if self.ledger()?.refusals.take(&about, now).is_some() {
            // The rules are asked first, so that no approval is spent on a call that they decide.
            let mut trial = overrides.clone();
            trial.push(pass(Decision::Ask, Condition::Unspecified));
            let verdict = self.check(session, call, trial).await?;
            if is_final(&verdict) || verdict.applied_override != ours {
                return Ok(verdict);
            }
            let taking = self.update(|ledger, _| ledger.refusals.take(&about, now));
            if let Some(refusal) = taking.await? {
                let mut verdict = self.pass_approved(session, call, refusal).await?;
                // The approval does not answer the agent's own safety prompt.
                apply_overrides(&mut verdict, &overrides);
                return Ok(verdict);
            }
        }
        overrides.push(cannot_ask(&format!("{} cannot ask", self.agent.name)));
        let mut verdict = self.check(session, call, overrides).await?;
        if verdict.applied_override == ours {
            let refusal = Refusal {
                about,
                decision: verdict.decision_id.clone(),
                tool: call.tool.clone(),
                approval: None,
            };
            self.update(|ledger, _| ledger.refusals.add(refusal.clone()))
                .await?;
            let id: String = refusal.decision.chars().take(SHORT_ID_LENGTH).collect();
            // The model reads this too, so it says that the step is a person's.
            verdict.reason += &format!(
                "; a person can run `skillgate approve {id}` in another terminal, or approve it in \
                 the console's log, and exactly this call then passes once"
            );
        }
        Ok(verdict)
    }

    async fn pass_approved(&self, session: &str, call: &Call, refusal: Refusal) -> Result<Verdict> {
        let approval = Settlement::Approval(Approval {
            approved: true,
            approver: refusal.approval.map(|(by, _)| by).unwrap_or_default(),
            asked_decision_id: refusal.decision,
            ..Approval::default()
        });
        let session = self.core.session(self.who, session).await?;
        self.core
            .settle(self.who, &session, call.clone(), approval)
            .await
    }
}

/// Equal for a call and its retry. A model words a command's description anew each time, and it
/// changes nothing.
fn digest(payload: &Payload) -> String {
    let Payload {
        agent_id,
        cwd,
        tool_name,
        tool_input,
        ..
    } = payload;
    let mut input = tool_input.clone();
    if let Some(members) = input.as_object_mut()
        && ToolKind::of(tool_name) == Some(ToolKind::Shell)
    {
        members.remove("description");
    }
    input.sort_all_objects();
    hex::encode(Sha256::digest(
        json!([agent_id, cwd, tool_name, input]).to_string(),
    ))
}

/// Lets the refused call of the record `decision` pass once. False if no such call waits.
pub async fn approve_refused(
    core: &Core,
    who: &Principal,
    id: &str,
    decision: &str,
) -> Result<bool> {
    let session = core.session(who, id).await?;
    who.require(Role::User, "approving a call")?;
    let main = session.ancestors.last().map_or(id, |it| &it.id);
    let request = FindSessionRequest {
        caller: who.caller(),
        session_id: main.to_owned(),
        ..FindSessionRequest::default()
    };
    let mut notes = rpc!(core.policy()?.sessions, find_session, request).notes;
    for attempt in 0..ATTEMPTS {
        let mut ledger = Ledger::decode(&notes)?;
        let Some(refusal) = ledger
            .refusals
            .approve(decision, who.subject(), SystemTime::now())
        else {
            return Ok(false);
        };
        // First, so that no approval holds without its record.
        if attempt == 0 {
            let vote = CastVote {
                event: Event::AllowedOnce.into(),
                session_id: session.id.clone(),
                owner: session.subject.clone(),
                asked_decision_id: refusal.decision,
                actions: vec![refusal.tool.clone()],
                tool: refusal.tool,
                ..CastVote::default()
            };
            core.upstream.record_vote(who, vote).await?;
        }
        let request = SwapNotesRequest {
            caller: who.caller(),
            session_id: main.to_owned(),
            expected: notes,
            notes: ledger.encode()?,
            ..SwapNotesRequest::default()
        };
        let swap = rpc!(core.policy()?.sessions, swap_notes, request);
        if swap.swapped {
            return Ok(true);
        }
        notes = swap.notes;
    }
    Err(Fault::unavailable("the session is too busy; try again"))
}
