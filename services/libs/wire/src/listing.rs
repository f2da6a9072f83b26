//! A list of skills as JSON, the same from the gateway and from the command line.

use serde::Serialize;
use skillgate_proto::skills::v1::{Context, ListSkillsResponse, Refusal, Skill};
use utoipa::ToSchema;

/// The skills that loaded, and the manifests that did not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[schema(as = SkillListing)]
pub struct Listing {
    pub skills: Vec<ListedSkill>,
    pub refused: Vec<RefusedSkill>,
}

/// A skill, as the REST API shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Skill)]
pub struct ListedSkill {
    pub name: String,
    pub description: String,
    pub path: String,
    pub level: String,
    /// `inline` or `fork`.
    pub context: &'static str,
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub toolsets: Vec<String>,
    pub digest: String,
    pub trusted: bool,
    pub user_invocable: bool,
    pub model_invocable: bool,
    pub warnings: Vec<String>,
}

/// A manifest that did not load, as the REST API shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct RefusedSkill {
    pub path: String,
    pub reason: String,
}

impl From<ListSkillsResponse> for Listing {
    fn from(response: ListSkillsResponse) -> Self {
        let refused = response.refused.into_iter().map(|Refusal { path, reason }| RefusedSkill { path, reason });
        Self { skills: response.skills.into_iter().map(ListedSkill::from).collect(), refused: refused.collect() }
    }
}

impl From<Skill> for ListedSkill {
    fn from(skill: Skill) -> Self {
        Self {
            context: if skill.context() == Context::Fork { "fork" } else { "inline" },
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
