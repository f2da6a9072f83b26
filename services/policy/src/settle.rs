//! Settles a call that a person voted on or typed. The rules are checked again first.

use skillgate_proto::policy::v1::{self, settle_request::Occasion as Settlement, *};
use skillgate_wire::{Fault, Principal, Result, Role};
use uuid::Uuid;

use crate::{Policy, audit, checks::question::Occasion};

impl Policy {
    pub(crate) async fn settle(&self, request: SettleRequest) -> Result<SettleResponse> {
        let who = Principal::new(request.caller.clone())?;
        let call = request
            .call
            .ok_or_else(|| Fault::invalid("`call` is missing"))?;
        let names = Call {
            tool: call.tool.clone(),
            tool_call_id: call.tool_call_id.clone(),
            ..Default::default()
        };
        let batch = CheckBatchRequest {
            caller: request.caller,
            session_id: request.session_id.clone(),
            calls: vec![call],
            instance: request.instance,
            attempt: request.attempt,
        };
        let said = request.occasion;
        let said = said.ok_or_else(|| Fault::invalid("`approval` or `typed` is missing"))?;
        match &said {
            Settlement::Typed(_) => who.require(Role::User, "running a typed command")?,
            Settlement::Approval(approval) if approval.approved && approval.approver.is_empty() => {
                return Err(Fault::invalid("an approval needs an `approver`"));
            }
            Settlement::Approval(_) => {}
        }
        let settling = self.decide_and_record(batch, Occasion::Settlement(said.clone()));
        let verdict = match (settling.await, said) {
            (Err(fault), Settlement::Approval(approval)) if fault.is_session_not_found() => Some(
                self.deny_late(&who, &request.session_id, &names, approval)
                    .await?,
            ),
            (outcome, _) => outcome?.pop(),
        };
        Ok(SettleResponse { verdict })
    }

    /// A request may outlive its session, and its answer still belongs in the log.
    async fn deny_late(
        &self,
        who: &Principal,
        session_id: &str,
        call: &Call,
        approval: Approval,
    ) -> Result<Verdict> {
        let verdict = Verdict {
            decision: v1::Decision::Deny.into(),
            decision_id: Uuid::new_v4().to_string(),
            reason: "the session ended while the call waited for approval".to_owned(),
            asked_decision_id: approval.asked_decision_id,
            ..Default::default()
        };
        self.append(who, |author| {
            audit::decision::record_late(author, session_id, call, &mut verdict.clone())
        })
        .await?;
        Ok(verdict)
    }
}
