//! Turns the engine's verdict, and what a person said about the call, into the answer.

use skillgate_engine::{self as engine, Decision};
use skillgate_proto::policy::v1::{Approval, Approvers, Verdict, settle_request::Occasion};
use skillgate_wire::{approvers, convert};
use uuid::Uuid;

use super::question::Effort;

fn identified(verdict: engine::Verdict) -> Verdict {
    convert::verdict_to_proto(verdict, Uuid::new_v4().to_string())
}

pub fn with_approvers(verdict: engine::Verdict, approvers: Vec<Approvers>) -> Verdict {
    let is_theirs = verdict.decision == Decision::Ask && !approvers.is_empty();
    let mut verdict = identified(verdict);
    if is_theirs {
        verdict.reason += &format!(", from another {}", approvers::describe(&approvers));
        verdict.approvers = approvers;
    }
    verdict
}

/// `askers` are the caller, and then the session's owner.
pub fn settled(
    verdict: engine::Verdict,
    needed: Vec<Approvers>,
    said: &Occasion,
    askers: [&str; 2],
) -> Verdict {
    let [caller, _] = askers;
    match said {
        Occasion::Approval(approval) => voted(verdict, &needed, approval.clone(), askers),
        Occasion::Typed(_) => typed(verdict, needed, caller),
    }
}

fn voted(
    verdict: engine::Verdict,
    needed: &[Approvers],
    approval: Approval,
    askers: [&str; 2],
) -> Verdict {
    let Approval {
        approved,
        approver,
        approver_groups,
        refusal,
        asked_decision_id,
        is_covered,
    } = approval;
    let settled = match approvers::refusal(needed, &approver, &approver_groups, askers) {
        _ if verdict.decision == Decision::Deny => identified(verdict),
        _ if is_covered && verdict.decision == Decision::Allow => identified(verdict),
        _ if !approved => overruled(verdict, Decision::Deny, refusal, approver),
        Some(why) => overruled(verdict, Decision::Deny, why, String::new()),
        None => {
            let reason = format!("{approver} approved the call");
            overruled(verdict, Decision::Allow, reason, approver)
        }
    };
    Verdict {
        asked_decision_id,
        ..settled
    }
}

/// Ignores modes, ceilings and `readonly`, which restrict only the agent. They would refuse the
/// call before any rule was checked.
pub fn decide_for_user(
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

fn typed(verdict: engine::Verdict, needed: Vec<Approvers>, subject: &str) -> Verdict {
    match verdict.decision {
        Decision::Deny => identified(verdict),
        _ if verdict.might_be_denied => {
            let reason = format!("a deny rule might match the command: {}", verdict.reason);
            overruled(verdict, Decision::Deny, reason, String::new())
        }
        Decision::Ask if !needed.is_empty() => with_approvers(verdict, needed),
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
        ..identified(verdict)
    }
}
