//! Settles a call that a person voted on or typed. The rules are checked again first.

use skillgate_engine::{self as engine, Decision};
use skillgate_proto::policy::v1::{self, settle_request::Occasion as Settlement, *};
use skillgate_wire::{Fault, Principal, Result, Role};
use uuid::Uuid;

use crate::{
    Policy, audit,
    checks::{self, question::Effort},
};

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
        };
        let verdict = match request
            .occasion
            .ok_or_else(|| Fault::invalid("`approval` or `typed` is missing"))?
        {
            Settlement::Typed(_) => {
                who.require(Role::User, "running a typed command")?;
                self.decide_and_record(
                    batch,
                    decide_for_user,
                    move |verdict| typed(verdict, who.subject()),
                    Vec::new(),
                )
                .await?
                .pop()
            }
            Settlement::Approval(approval) if approval.approved && approval.approver.is_empty() => {
                return Err(Fault::invalid("an approval needs an `approver`"));
            }
            Settlement::Approval(approval) => {
                let vote = approval.clone();
                match self
                    .decide_and_record(
                        batch,
                        Effort::decide,
                        move |verdict| voted(verdict, &vote),
                        Vec::new(),
                    )
                    .await
                {
                    Err(fault) if fault.is_session_not_found() => Some(
                        self.deny_late(&who, &request.session_id, &names, approval)
                            .await?,
                    ),
                    outcome => outcome?.pop(),
                }
            }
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

fn voted(verdict: engine::Verdict, approval: &Approval) -> Verdict {
    let Approval {
        approved,
        approver,
        refusal,
        asked_decision_id,
    } = approval.clone();
    let settled = match verdict.decision {
        Decision::Deny => checks::identified(verdict),
        _ if approved => overruled(
            verdict,
            Decision::Allow,
            format!("{approver} approved the call"),
            approver,
        ),
        _ => overruled(verdict, Decision::Deny, refusal, approver),
    };
    Verdict {
        asked_decision_id,
        ..settled
    }
}

/// Ignores modes, ceilings and `readonly`, which restrict only the agent. They would refuse the
/// call before any rule was checked.
fn decide_for_user(
    effort: Effort,
    policy: &engine::Policy<'_>,
    call: &engine::Call<'_>,
) -> Option<engine::Verdict> {
    let mut context = policy.context.clone();
    context.mode = engine::Mode::Default;
    context.read_only = None;
    effort.decide(
        &engine::Policy {
            context: &context,
            rules: policy.rules,
            ceilings: &[],
        },
        call,
    )
}

fn typed(verdict: engine::Verdict, subject: &str) -> Verdict {
    match verdict.decision {
        Decision::Deny => checks::identified(verdict),
        _ if verdict.might_be_denied => {
            let reason = format!("a deny rule might match the command: {}", verdict.reason);
            overruled(verdict, Decision::Deny, reason, String::new())
        }
        _ => overruled(
            verdict,
            Decision::Allow,
            format!("{subject} typed the command"),
            subject.to_owned(),
        ),
    }
}

/// The actions that no rule allowed take the new decision.
fn overruled(
    mut verdict: engine::Verdict,
    decision: Decision,
    reason: String,
    approver: String,
) -> Verdict {
    for action in verdict
        .actions
        .iter_mut()
        .filter(|action| action.decision != Decision::Allow)
    {
        action.decision = decision;
        action.note = Some(
            action
                .note
                .take()
                .map_or_else(|| reason.clone(), |note| format!("{note}; {reason}")),
        );
    }
    let verdict = engine::Verdict::new(decision, reason, verdict.actions, verdict.might_be_denied);
    Verdict {
        approver,
        ..checks::identified(verdict)
    }
}
