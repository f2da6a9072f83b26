//! Fits an answer to what a door can tell its agent, before the answer is recorded.

use skillgate_proto::policy::v1::*;

/// Applies the first override that fits, unless one has been applied already. None lifts a rule's
/// deny, and none turns a deny into an allow.
pub fn apply_overrides(verdict: &mut Verdict, overrides: &[Override]) {
    let fits = |candidate: &Override| {
        let holds = match candidate.condition() {
            Condition::Approvers => {
                !verdict.approvers.is_empty() && candidate.answer() != Decision::Allow
            }
            _ if !verdict.approvers.is_empty() => false,
            Condition::Unspecified => true,
            Condition::NoRule => !is_restricted_by_rule(verdict),
            Condition::Uncovered => restricting_causes(verdict)
                .all(|cause| matches!(cause, Cause::Uncovered | Cause::Withheld)),
            // Only the entry that counts unlisted actions has no cause, and none of those is stricter.
            Condition::AgentJudges => restricting_causes(verdict).all(|cause| {
                use Cause::{Guarded, PlanMode, Uncovered, Unspecified, Withheld};
                matches!(
                    cause,
                    Uncovered | Withheld | Guarded | PlanMode | Unspecified
                )
            }),
            Condition::NoAllowRule => {
                let unruled = || {
                    verdict
                        .actions
                        .iter()
                        .filter(|action| action.rule.is_none())
                };
                unruled().count() == verdict.actions.len()
                    || unruled().any(|action| action.kind() == ActionKind::Command)
            }
            Condition::SkillGrant => verdict.actions.iter().any(|action| {
                let source = action.source.as_ref();
                source.is_some_and(|source| source.r#type() == SourceType::Skill)
            }),
        };
        let lifts_deny = verdict.decision() == Decision::Deny
            && (is_restricted_by_rule(verdict) || candidate.answer() == Decision::Allow);
        candidate.decision == verdict.decision && holds && !lifts_deny
    };
    if verdict.applied_override.is_some() || !verdict.disk_query_json.is_empty() {
        return;
    }
    let Some((index, chosen)) = (0..).zip(overrides).find(|(_, candidate)| fits(candidate)) else {
        return;
    };
    verdict.applied_override = Some(index);
    verdict.left_to_agent = chosen.answer() == Decision::Unspecified;
    verdict.set_decision(if verdict.left_to_agent {
        Decision::Ask
    } else {
        chosen.answer()
    });
    verdict.reason = format!("{}, {}", verdict.reason, chosen.reason);
}

/// Whether the answer stays out of the log, since it tells the agent nothing about a call that is
/// there already.
pub fn is_unrecorded(verdict: &Verdict, overrides: &[Override]) -> bool {
    let applied = verdict.applied_override;
    let applied = applied.and_then(|index| overrides.get(index as usize));
    verdict.left_to_agent && applied.is_some_and(|applied| applied.unrecorded)
}

/// Whether a block, or a deny or ask rule, restricts the call, and not only a mode, a ceiling or the lack of an
/// allow rule. An unknown cause counts as a rule.
pub fn is_restricted_by_rule(verdict: &Verdict) -> bool {
    restricting_causes(verdict).any(|cause| {
        matches!(
            cause,
            Cause::Rule | Cause::MightMatch | Cause::Reaches | Cause::Blocked | Cause::Unspecified
        )
    })
}

fn restricting_causes(verdict: &Verdict) -> impl Iterator<Item = Cause> {
    let restricted = verdict
        .actions
        .iter()
        .filter(|action| action.decision() != Decision::Allow);
    restricted.map(|action| action.cause())
}
