//! Final answers that rest on a person's word: a vote, or a command that they typed. The rules are
//! asked again first.

use skillgate_engine::{
    Decision, {self as engine},
};
use skillgate_proto::policy::v1::{
    Approval,
    settle_request::Occasion,
    {self as proto},
};
use skillgate_wire::{ErrorCode, Fault, Principal, Role};
use uuid::Uuid;

use crate::{Policy, audit, checks};

impl Policy {
    pub(crate) async fn settle(
        &self,
        request: proto::SettleRequest,
    ) -> Result<proto::SettleResponse, Fault> {
        let proto::SettleRequest {
            caller,
            session_id,
            instance,
            call,
            occasion,
        } = request;
        let who = Principal::new(caller.clone())?;
        let call = call.ok_or_else(|| Fault::invalid("`call` is missing"))?;
        let names = proto::Call {
            tool: call.tool.clone(),
            tool_call_id: call.tool_call_id.clone(),
            ..Default::default()
        };
        let batch = proto::CheckBatchRequest {
            caller,
            session_id: session_id.clone(),
            calls: vec![call],
            instance,
        };
        let verdict = match occasion
            .ok_or_else(|| Fault::invalid("`approval` or `typed` is missing"))?
        {
            Occasion::Typed(_) => {
                who.require(Role::User, "running a typed command")?;
                self.decide_and_record(batch, decide_for_a_person, |verdict| {
                    typed(verdict, who.subject())
                })
                .await?
                .pop()
            }
            Occasion::Approval(approval) if approval.approved && approval.approver.is_empty() => {
                return Err(Fault::invalid("an approval needs an `approver`"));
            }
            Occasion::Approval(approval) => {
                match self
                    .decide_and_record(batch, engine::decide, |verdict| voted(verdict, &approval))
                    .await
                {
                    Err(fault) if fault.code == ErrorCode::SessionNotFound => Some(
                        self.deny_after_the_end(&who, &session_id, &names, approval)
                            .await?,
                    ),
                    outcome => outcome?.pop(),
                }
            }
        };
        Ok(proto::SettleResponse { verdict })
    }

    /// A request may outlive its session, and its answer still belongs in the log.
    async fn deny_after_the_end(
        &self,
        who: &Principal,
        session_id: &str,
        call: &proto::Call,
        approval: Approval,
    ) -> Result<proto::Verdict, Fault> {
        let verdict = proto::Verdict {
            decision: proto::Decision::Deny.into(),
            decision_id: Uuid::new_v4().to_string(),
            reason: "the session ended while the call waited for approval".to_owned(),
            asked_decision_id: approval.asked_decision_id,
            ..Default::default()
        };
        self.append(who, |author| {
            audit::decision::record_late(author, session_id, call, &verdict)
        })
        .await?;
        Ok(verdict)
    }
}

fn voted(verdict: engine::Verdict, approval: &Approval) -> proto::Verdict {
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
    proto::Verdict {
        asked_decision_id,
        ..settled
    }
}

/// Modes, ceilings and `readonly` bind the agent. Left in, they would refuse the call before any
/// rule was looked at.
fn decide_for_a_person(policy: &engine::Policy<'_>, call: &engine::Call<'_>) -> engine::Verdict {
    let mut context = policy.context.clone();
    context.mode = engine::Mode::Default;
    context.read_only = None;
    engine::decide(
        &engine::Policy {
            context: &context,
            rules: policy.rules,
            ceilings: &[],
        },
        call,
    )
}

fn typed(verdict: engine::Verdict, subject: &str) -> proto::Verdict {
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
) -> proto::Verdict {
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
    proto::Verdict {
        approver,
        ..checks::identified(verdict)
    }
}
