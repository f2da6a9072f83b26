//! The rules of invoking a skill that both sides of a contract need.

use skillgate_proto::{
    policy::v1::{Call, Decision, Verdict},
    skills::v1::Skill,
};

use crate::{ErrorCode, Fault, Result, convert};

/// A skill answers to its own name, and also to its folder's.
pub fn find<'a>(skills: &'a [Skill], called: &str) -> Option<&'a Skill> {
    let by_folder = || {
        skills
            .iter()
            .find(|skill| skill.path.rsplit('/').nth(1) == Some(called))
    };
    skills
        .iter()
        .find(|skill| skill.name == called)
        .or_else(by_folder)
}

/// The call that rules judge when a model picks a skill.
pub fn call(name: &str) -> Call {
    convert::new_call("Skill", &serde_json::json!({ "skill": name }))
}

/// Whether the verdict on [`call`] lets the model run the skill.
pub fn require_allowed(name: &str, verdict: &Verdict, is_approved: bool) -> Result<()> {
    let (code, outcome) = match verdict.decision() {
        Decision::Allow => return Ok(()),
        Decision::Ask if is_approved => return Ok(()),
        Decision::Ask => (ErrorCode::ApprovalRequired, "needs approval"),
        Decision::Deny | Decision::Unspecified => (ErrorCode::DeniedByPolicy, "is denied"),
    };
    Err(Fault::new(
        code,
        format!("`Skill({name})` {outcome}: {}", verdict.reason),
    ))
}
