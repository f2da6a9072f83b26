//! A verdict as the agent is told it, with what a person can do about it.

use skillgate_agents::hooks::{Answer, Missing};
use skillgate_proto::policy::v1::*;
use skillgate_wire::convert;

pub fn answer(verdict: Verdict) -> Answer {
    if let Some(query) = convert::disk_query_of(&verdict) {
        return Answer::Incomplete(Missing::Disk(query));
    }
    if !verdict.approvers.is_empty() {
        return Answer::Incomplete(Missing::Approval);
    }
    let advice = match verdict.decision() {
        _ if verdict.left_to_agent => return Answer::Silent,
        Decision::Deny => how_to_lift(&verdict).or_else(|| how_to_allow(&verdict)),
        _ => how_to_allow(&verdict),
    };
    let decision = convert::decision_or_deny(verdict.decision());
    let advice = advice.map(|it| format!(" ({it})")).unwrap_or_default();
    Answer::decided(decision, verdict.reason + &advice)
}

/// A dialog that a hook asked for has no "don't ask again", so the reason suggests allow rules.
fn how_to_allow(verdict: &Verdict) -> Option<String> {
    let [narrow, wider] =
        [&verdict.suggestions, &verdict.wider_suggestions].map(|rules| rules.join("`, `"));
    let rules = match (narrow.as_str(), wider.as_str()) {
        ("", "") => return None,
        ("", rules) => format!("`{rules}`"),
        _ if wider.is_empty() || wider == narrow => format!("`{narrow}`"),
        _ => format!("`{narrow}`, or for all such calls `{wider}`"),
    };
    Some(format!("to stop being asked, allow {rules}"))
}

/// The model reads this too, so it says that the step is a person's.
fn how_to_lift(verdict: &Verdict) -> Option<String> {
    let mut restricted = verdict.actions.iter();
    let action = restricted.find(|it| it.decision() == Decision::Deny && it.source.is_some())?;
    let source = action.source.as_ref()?;
    Some(match (source.r#type(), action.cause()) {
        (SourceType::Skill, Cause::Ceiling) => {
            "a person can add it to the skill's `allowed-tools`".to_owned()
        }
        (SourceType::Skill, _) => {
            let name = shlex::try_quote(&source.name).ok()?;
            format!("a person can lift this with `skillgate revoke --skill {name}`")
        }
        (SourceType::Settings, _) => "a person can remove the rule from that file".to_owned(),
        _ => return None,
    })
}
