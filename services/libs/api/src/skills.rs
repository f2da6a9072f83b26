//! Skills and their invocation.

use std::collections::BTreeMap;

use serde_json::Value;
use skillgate_proto::skills::v1 as proto;

use crate::grants::{PublishedGrants, WithheldRule};

/// The skills that loaded, and the manifests that did not.
#[apply(model!)]
pub struct SkillListing {
    pub skills: Vec<Skill>,
    pub refused: Vec<RefusedSkill>,
    /// Those of `refused` that loaded, and lost their name to another skill.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shadowed: Vec<Skill>,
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
    /// A fork with no list has all of its parent's tools, and one with an empty list has none.
    #[serde(default)]
    pub has_tool_list: bool,
    /// In a session's listing: the entries that invoking it now would not put in force, even if it
    /// is trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_tools: Vec<WithheldRule>,
    /// In a session's listing: approving its digest would give it more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_approval: bool,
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
            shadowed: response.shadowed.into_iter().map(Into::into).collect(),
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
                    has_tool_list: skill.has_tool_list,
                    withheld_tools: skill.withheld_tools.into_iter().map(Into::into).collect(),
                    awaits_approval: skill.awaits_approval,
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
    /// The entries of a fork's list that name no tool which the child has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing_tools: Vec<String>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct SkillUpload {
    pub content: String,
}

#[apply(model!)]
pub struct ApprovedSkills {
    pub digests: Vec<String>,
    /// By digest, for those that were approved with a name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, String>,
}
