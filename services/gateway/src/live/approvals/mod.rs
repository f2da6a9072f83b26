//! Approvals, for every door: a call that the rules leave open waits for the first vote of a
//! person.

mod ballot;
mod covered;
mod existing;
mod receipt;
mod votes;
mod waiting;
mod webhook;

use std::sync::Arc;

use skillgate_core::Core;
use skillgate_proto::{
    policy::v1::{Call, Decision, Verdict},
    skills::v1::{InvokeSkillResponse, Invoker},
};
use skillgate_wire::{ErrorCode, Result, skills};
use tokio_util::sync::CancellationToken;

pub use self::ballot::Ballot;
pub use super::requests::Asking;
use super::{clients::Clients, lifetimes::Lifetimes, requests::Requests};
use crate::auth::Authenticated;

#[derive(Clone)]
pub struct Approvals {
    pub core: Arc<Core>,
    pub requests: Requests,
    pub clients: Clients,
    pub lifetimes: Arc<Lifetimes>,
}

impl Approvals {
    /// Ends in allow or deny. Cancelling `cancel`, or dropping the future, withdraws the request.
    pub async fn check_and_wait(
        &self,
        who: &Authenticated,
        id: &str,
        call: Call,
        ask: Asking,
        cancel: &CancellationToken,
    ) -> Result<Verdict> {
        let verdict = self.core.check(who, id, call.clone()).await?;
        if verdict.decision() != Decision::Ask {
            return Ok(verdict);
        }
        self.ask(
            who,
            &self.core.session(who, id).await?,
            call,
            verdict,
            ask,
            cancel,
        )
        .await
    }

    /// Invokes a skill, and waits for approval if `Skill(name)` needs it. A refusal is
    /// `DeniedByPolicy`.
    pub async fn invoke_and_wait(
        &self,
        who: &Authenticated,
        id: &str,
        name: &str,
        by: Invoker,
        cancel: &CancellationToken,
    ) -> Result<InvokeSkillResponse> {
        let invoked = self.invoke_if_approved(who, id, name, by, cancel).await?;
        self.reconsider(who, id);
        Ok(invoked)
    }

    async fn invoke_if_approved(
        &self,
        who: &Authenticated,
        id: &str,
        name: &str,
        by: Invoker,
        cancel: &CancellationToken,
    ) -> Result<InvokeSkillResponse> {
        match self.core.invoke(who, id, name, by, false).await {
            Err(fault) if fault.code == ErrorCode::ApprovalRequired => {}
            outcome => return outcome,
        }
        // Rules and approvers know a skill by its own name, not by its folder's.
        let listed = self.core.skills(who, id).await?;
        let name = skills::find(&listed, name).map_or(name, |skill| &skill.name);
        let verdict = self
            .check_and_wait(who, id, skills::call(name), Asking::default(), cancel)
            .await?;
        skills::require_allowed(name, &verdict, false)?;
        self.core
            .invoke(who, id, name, by, !verdict.approver.is_empty())
            .await
    }
}
