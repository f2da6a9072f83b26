//! Approvals, for every door: a call that the rules leave open waits for the first vote of a person.

mod ballot;
mod request;
mod trail;
mod votes;
mod waiting;

use serde_json::{Value, json};
use skillgate_proto::{
    policy::v1::{Call, Decision, Verdict},
    skills::v1::{InvokeSkillRequest, InvokeSkillResponse, Invoker, ListSkillsRequest},
};
use skillgate_wire::{ErrorCode, Fault};
use tokio_util::sync::CancellationToken;
use tonic::Request;

pub use self::{ballot::Ballot, request::Outcome};
use crate::{Gateway, auth::Authenticated};

/// What a door knows of the call beside its tool and input.
#[derive(Clone, Default)]
pub struct Asking {
    /// The agent's own ACP `toolCall`. Without one, it is made from the call.
    pub tool_call: Option<Value>,
    pub prompt_id: Option<String>,
}

impl Gateway {
    /// Ends in allow or deny. Cancelling `cancel`, or dropping the future, withdraws the request.
    pub(crate) async fn check_and_wait(
        &self,
        who: &Authenticated,
        id: &str,
        call: Call,
        ask: Asking,
        cancel: &CancellationToken,
    ) -> Result<Verdict, Fault> {
        let verdict = self.check(who, id, call.clone()).await?;
        if verdict.decision() != Decision::Ask {
            return Ok(verdict);
        }
        self.ask_a_person(who, &self.session(who, id).await?, call, verdict, ask, cancel).await
    }

    pub(crate) async fn invoke(
        &self,
        who: &Authenticated,
        id: &str,
        name: &str,
        by: Invoker,
    ) -> Result<InvokeSkillResponse, Fault> {
        Ok(self.upstream.skills.invoke_skill(Request::new(invocation(who, id, name, by))).await?.into_inner())
    }

    /// An invoke whose `Skill(name)` call goes to the approvers if it needs them. A refusal is `DeniedByPolicy`.
    pub(crate) async fn invoke_and_wait(
        &self,
        who: &Authenticated,
        id: &str,
        name: &str,
        by: Invoker,
        cancel: &CancellationToken,
    ) -> Result<InvokeSkillResponse, Fault> {
        match self.invoke(who, id, name, by).await {
            Err(fault) if fault.code == ErrorCode::ApprovalRequired => {}
            outcome => return outcome,
        }
        let name = self.skill_name(who, id, name).await?;
        let input_json = json!({ "skill": name }).to_string();
        let call = Call { tool: "Skill".to_owned(), input_json, ..Call::default() };
        let verdict = self.check_and_wait(who, id, call, Asking::default(), cancel).await?;
        if verdict.decision() != Decision::Allow {
            return Err(Fault::new(
                ErrorCode::DeniedByPolicy,
                format!("`Skill({name})` is denied: {}", verdict.reason),
            ));
        }
        let request = InvokeSkillRequest { approved: !verdict.approver.is_empty(), ..invocation(who, id, &name, by) };
        Ok(self.upstream.skills.invoke_skill(Request::new(request)).await?.into_inner())
    }

    /// A skill also answers to its folder's name, but rules and approvers know it by its own.
    async fn skill_name(&self, who: &Authenticated, id: &str, called: &str) -> Result<String, Fault> {
        let request = Request::new(ListSkillsRequest { caller: who.caller(), session_id: id.to_owned() });
        let skills = self.upstream.skills.list_skills(request).await?.into_inner().skills;
        let by_folder = || skills.iter().find(|skill| skill.path.rsplit('/').nth(1) == Some(called));
        let found = skills.iter().find(|skill| skill.name == called).or_else(by_folder);
        Ok(found.map_or(called, |skill| &skill.name).to_owned())
    }
}

fn invocation(who: &Authenticated, id: &str, name: &str, by: Invoker) -> InvokeSkillRequest {
    let (session_id, name) = (id.to_owned(), name.to_owned());
    InvokeSkillRequest { caller: who.caller(), session_id, name, by: by.into(), ..Default::default() }
}
