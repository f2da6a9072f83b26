//! Skills and their invocation.

use serde_json::Value;
use skillgate_proto::skills::v1 as proto;

use crate::grants::PublishedGrants;

/// The skills that loaded, and the manifests that did not.
#[apply(model!)]
pub struct SkillListing {
    pub skills: Vec<Skill>,
    pub refused: Vec<RefusedSkill>,
}

#[apply(model!)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: String,
    pub level: String,
    /// `inline` or `fork`.
    pub context: String,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub toolsets: Vec<String>,
    pub digest: String,
    pub trusted: bool,
    pub user_invocable: bool,
    pub model_invocable: bool,
    pub warnings: Vec<String>,
}

/// A manifest that did not load.
#[apply(model!)]
pub struct RefusedSkill {
    pub path: String,
    pub reason: String,
}

impl From<proto::ListSkillsResponse> for SkillListing {
    fn from(response: proto::ListSkillsResponse) -> Self {
        let refused = |proto::Refusal { path, reason }| RefusedSkill { path, reason };
        Self {
            skills: response.skills.into_iter().map(Into::into).collect(),
            refused: response.refused.into_iter().map(refused).collect(),
        }
    }
}

/// Converts between two types of skill that differ only in how they say `context`.
macro_rules! convert_skill {
    ($from:ty => $to:ty, $context:expr) => {
        impl From<$from> for $to {
            fn from(skill: $from) -> Self {
                Self {
                    context: $context(&skill).into(),
                    name: skill.name,
                    description: skill.description,
                    path: skill.path,
                    level: skill.level,
                    allowed_tools: skill.allowed_tools,
                    disallowed_tools: skill.disallowed_tools,
                    toolsets: skill.toolsets,
                    digest: skill.digest,
                    trusted: skill.trusted,
                    user_invocable: skill.user_invocable,
                    model_invocable: skill.model_invocable,
                    warnings: skill.warnings,
                }
            }
        }
    };
}

convert_skill!(proto::Skill => Skill, |skill: &proto::Skill| {
    if skill.context() == proto::Context::Fork { "fork" } else { "inline" }
});
convert_skill!(Skill => proto::Skill, |skill: &Skill| {
    if skill.context == "fork" { proto::Context::Fork } else { proto::Context::Inline }
});

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct InvokeSkill {
    pub name: String,
    pub by: Invoker,
    /// If the invocation needs approval, wait for an approver.
    #[serde(default)]
    pub wait: bool,
    /// The agent substitutes these into the instructions. They are never used in a rule.
    pub arguments: Option<Value>,
}

#[apply(model!)]
pub enum Invoker {
    User,
    Model,
}

#[apply(model!)]
pub struct InvokedSkill {
    #[serde(flatten)]
    pub skill: Skill,
    #[serialize_always]
    pub directory: Option<String>,
    pub instructions: String,
    pub front_matter: Value,
    #[serde(flatten)]
    pub published: PublishedGrants,
    pub child_session_id: Option<String>,
    pub child_token: Option<String>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct SkillUpload {
    pub content: String,
}

#[apply(model!)]
pub struct ApprovedSkills {
    pub digests: Vec<String>,
}
