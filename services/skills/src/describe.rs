//! Converts skills to their protobuf form.

use skillgate_manifest::{Catalog, Listed, Refusal, ToolEntry};
use skillgate_proto::skills::v1 as proto;

/// A catalog as `ListSkills` gives it. Shadowed manifests count as refused.
pub fn listing_of(catalog: &Catalog) -> proto::ListSkillsResponse {
    let refusal = |refusal: &Refusal| proto::Refusal {
        path: refusal.path.clone(),
        reason: refusal.note().to_string(),
    };
    proto::ListSkillsResponse {
        skills: catalog.skills.iter().map(describe).collect(),
        shadowed: catalog.shadowed_skills.iter().map(describe).collect(),
        refused: catalog
            .refused
            .iter()
            .chain(&catalog.shadowed)
            .map(refusal)
            .collect(),
    }
}

pub fn describe(
    Listed {
        skill,
        trusted,
        shadows,
    }: &Listed,
) -> proto::Skill {
    let texts = |entries: &[ToolEntry]| entries.iter().map(|entry| entry.text.clone()).collect();
    let mut warnings: Vec<String> = skill.warnings.iter().map(ToString::to_string).collect();
    warnings.extend(
        shadows
            .iter()
            .map(|path| format!("it shadows the skill of the same name at {path}")),
    );
    if !trusted {
        warnings.push(
            "it is untrusted, and grants nothing until an admin approves its digest".to_owned(),
        );
    }
    proto::Skill {
        name: skill.name.clone(),
        description: skill.description.clone(),
        path: skill.path.clone(),
        level: skill.level.to_string(),
        context: if skill.fork {
            proto::Context::Fork
        } else {
            proto::Context::Inline
        }
        .into(),
        allowed_tools: texts(skill.allowed_tools.as_deref().unwrap_or_default()),
        disallowed_tools: texts(&skill.disallowed_tools),
        toolsets: skill.toolsets.clone(),
        digest: skill.digest.clone(),
        trusted: *trusted,
        user_invocable: skill.user_invocable,
        model_invocable: skill.model_invocable,
        warnings,
        has_tool_list: skill.allowed_tools.is_some(),
        ..proto::Skill::default()
    }
}
