//! Skills: the project's are sent once, and all are listed and invoked centrally.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_proto::{
    policy::v1::{Call, Decision, Session, Withheld},
    skills::v1::*,
};
use skillgate_wire::{ErrorCode, Fault, Principal, Role};

use super::Central;
use crate::terminal;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    description: String,
    path: String,
    level: String,
    context: String,
    allowed_tools: Vec<String>,
    disallowed_tools: Vec<String>,
    toolsets: Vec<String>,
    digest: String,
    trusted: bool,
    user_invocable: bool,
    model_invocable: bool,
    warnings: Vec<String>,
}

impl From<Listed> for Skill {
    fn from(listed: Listed) -> Self {
        Self {
            name: listed.name,
            description: listed.description,
            path: listed.path,
            level: listed.level,
            context: if listed.context == "fork" { Context::Fork } else { Context::Inline }.into(),
            allowed_tools: listed.allowed_tools,
            disallowed_tools: listed.disallowed_tools,
            toolsets: listed.toolsets,
            digest: listed.digest,
            trusted: listed.trusted,
            user_invocable: listed.user_invocable,
            model_invocable: listed.model_invocable,
            warnings: listed.warnings,
        }
    }
}

#[derive(Deserialize)]
struct Listing {
    skills: Vec<Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Invoked {
    #[serde(flatten)]
    skill: Listed,
    directory: Option<String>,
    instructions: String,
    front_matter: Value,
    withheld: Vec<Held>,
    child_session_id: Option<String>,
}

#[derive(Deserialize)]
struct Held {
    rule: String,
    reason: String,
}

impl Central {
    /// REST takes them with the session itself.
    pub(super) async fn hold_project_skills(
        &self,
        request: AttachProjectSkillsRequest,
    ) -> Result<AttachProjectSkillsResponse, Fault> {
        Principal::new(request.caller)?.require(Role::User, "attaching a project's skills")?;
        let mut manifests = Vec::new();
        for ManifestFile { path, content } in request.files {
            // UTF-8 goes byte for byte, so that its digest is the one that `skill trust` approves.
            match String::from_utf8(content).or_else(|error| skillgate_config::decode(error.as_bytes())) {
                Ok(content) => manifests.push(json!({ "path": path, "content": content })),
                Err(cause) => terminal::warn(&format!("{path} is not loaded: {cause}")),
            }
        }
        for Refusal { path, reason } in request.refused {
            terminal::warn(&format!("{path} is not loaded: {reason}"));
        }
        *self.project_skills.lock() = manifests;
        Ok(AttachProjectSkillsResponse::default())
    }

    pub(super) async fn skills(&self, request: ListSkillsRequest) -> Result<ListSkillsResponse, Fault> {
        let (_, session) = self.admit(request.caller, &request.session_id)?;
        Ok(ListSkillsResponse { skills: self.listed(&session).await?, refused: Vec::new() })
    }

    async fn listed(&self, session: &Session) -> Result<Vec<Skill>, Fault> {
        let listing: Listing = self.send(Method::GET, &["session", &session.id, "skills"], None).await?;
        Ok(listing.skills.into_iter().map(Into::into).collect())
    }

    pub(super) async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse, Fault> {
        let (who, session) = self.admit(request.caller.clone(), &request.session_id)?;
        if request.grant_nothing || request.only_if_fork {
            return Err(Fault::invalid("a skill can only be invoked in full here"));
        }
        let is_agent = who.role() == Role::Agent;
        let name = match is_agent {
            true => self.permitted_to_the_model(&session, &request.name, request.approved).await?,
            false => request.name.clone(),
        };
        let by = if request.by() == Invoker::User && !is_agent { "user" } else { "model" };
        let path = ["session", &session.id, "skills", "invoke"];
        let invoked: Invoked = self.post(&path, json!({ "name": name, "by": by })).await.map_err(|fault| {
            if fault.code != ErrorCode::ApprovalRequired {
                return fault;
            }
            let advice = "an `agent` credential cannot approve it: allow it centrally, or use a `user` credential";
            Fault::new(ErrorCode::DeniedByPolicy, format!("{fault}; {advice}"))
        })?;

        let child = invoked.child_session_id.map(|id| self.adopt_child(&who, session, id, Some(&invoked.skill.name)));
        let (child, child_token) = child.unwrap_or_default();
        Ok(InvokeSkillResponse {
            skill: Some(invoked.skill.into()),
            directory: invoked.directory.unwrap_or_default(),
            instructions: invoked.instructions,
            front_matter_json: invoked.front_matter.to_string(),
            withheld: invoked.withheld.into_iter().map(|Held { rule, reason }| Withheld { rule, reason }).collect(),
            child_session_id: child.id,
            child_token,
            ..InvokeSkillResponse::default()
        })
    }

    /// A user's credential that relays the model's choice approves it, so the `Skill(name)` call is checked first.
    /// Returns the skill's own name, which is the one that rules know.
    async fn permitted_to_the_model(&self, session: &Session, called: &str, approved: bool) -> Result<String, Fault> {
        let skills = self.listed(session).await?;
        let by_folder = || skills.iter().find(|skill| skill.path.rsplit('/').nth(1) == Some(called));
        let found = skills.iter().find(|skill| skill.name == called).or_else(by_folder);
        let name = &found.ok_or_else(|| Fault::new(ErrorCode::SkillNotFound, format!("no skill `{called}`")))?.name;
        let call =
            Call { tool: "Skill".to_owned(), input_json: json!({ "skill": name }).to_string(), ..Call::default() };
        let verdict = self.verdict(session, &call).await?;
        let (code, outcome) = match verdict.decision() {
            Decision::Allow => return Ok(name.clone()),
            Decision::Ask if approved => return Ok(name.clone()),
            Decision::Ask => (ErrorCode::ApprovalRequired, "needs approval"),
            Decision::Deny | Decision::Unspecified => (ErrorCode::DeniedByPolicy, "is denied"),
        };
        Err(Fault::new(code, format!("`Skill({name})` {outcome}: {}", verdict.reason)))
    }
}
