//! The one operation that turns a skill into grants or into a child session.

use serde_json::json;
use skillgate_engine::Rule;
use skillgate_manifest::{Level, Listed, Rights, Skill};
use skillgate_proto::{
    policy::v1::{publish_grants_request::Rules, *},
    skills::v1::*,
};
use skillgate_wire::{
    Door, ErrorCode, Fault, Principal, Result, Role, is_restricted_by_rule, skills,
};
use tonic::Request;

use crate::{Skills, catalog::Authorized, describe::describe};

impl Skills {
    pub(crate) async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse> {
        let by = request.by();
        let grant_nothing = request.grant_nothing;
        let who = Principal::new(request.caller)?;
        if by == Invoker::Unspecified {
            return Err(Fault::invalid("`by` must be `user` or `model`"));
        }
        let by_model = by == Invoker::Model || who.role() == Role::Agent;
        let authorized = self.authorize(who, request.session_id).await?;
        let listed = self
            .find(&authorized, request.name, request.installed)
            .await?;
        let skill = &listed.skill;

        if request.only_if_fork && !skill.fork {
            return Ok(InvokeSkillResponse {
                skill: Some(describe(&listed)),
                ..InvokeSkillResponse::default()
            });
        }
        if !grant_nothing {
            check_invocable(skill, by_model, &authorized)?;
        }
        let mut rights = skill
            .rights(&authorized.workspace.root, self.config().skills.fork_grants)
            .map_err(|refusal| Fault::new(ErrorCode::InvalidSkill, refusal.to_string()))?;
        let listed = if grant_nothing {
            without_rights(&listed, &mut rights)
        } else {
            listed
        };
        let skill = &listed.skill;
        if by_model && !grant_nothing {
            self.check_model_call(&authorized, &skill.name, request.approved)
                .await?;
        } else if !grant_nothing && !request.approved {
            self.check_typed(&authorized, &skill.name).await?;
        }

        let withheld = rights.withheld.iter().map(|held| Withheld {
            rule: held.entry.clone(),
            reason: held.reason.clone(),
        });
        let mut response = InvokeSkillResponse {
            skill: Some(describe(&listed)),
            directory: skill.directory.clone().unwrap_or_default(),
            instructions: skill.body.clone(),
            front_matter_json: json!(skill.front_matter).to_string(),
            withheld: withheld.collect(),
            ..InvokeSkillResponse::default()
        };
        if skill.fork {
            self.fork(&authorized, &listed, &rights, &mut response)
                .await?;
        } else {
            self.publish(&authorized, skill, &rights, &mut response)
                .await?;
        }
        tracing::debug!(
            session = authorized.session.id,
            skill = skill.name,
            digest = skill.digest,
            grants = response.grants.len(),
            withheld = response.withheld.len(),
            "invoked a skill"
        );
        Ok(response)
    }

    /// With an agent's credential the call must be allowed. A user who relays the model's choice
    /// has approved it, so only a deny rule or a policy's approvers stop it.
    async fn check_model_call(
        &self,
        authorized: &Authorized,
        name: &str,
        approved: bool,
    ) -> Result<()> {
        // A hook has checked and recorded the call already.
        let is_repeat = authorized.who.door() == Door::Hooks;
        let answers = [
            (Decision::Allow, Condition::Unspecified),
            (Decision::Ask, Condition::Unspecified),
            (Decision::Ask, Condition::Approvers),
            (Decision::Deny, Condition::Unspecified),
        ];
        let unrecorded = answers.map(|(decision, condition)| Override {
            decision: decision.into(),
            condition: condition.into(),
            reason: "as it was before".to_owned(),
            unrecorded: true,
            ..Override::default()
        });
        let request = Request::new(CheckRequest {
            caller: authorized.who.caller(),
            session_id: authorized.session.id.clone(),
            call: Some(skills::call(name)),
            instance: authorized.session.instance.clone(),
            overrides: if is_repeat {
                unrecorded.to_vec()
            } else {
                Vec::new()
            },
            attempt: None,
        });
        let answer = self.policy.decisions.check(request).await?.into_inner();
        let mut verdict = answer.verdict.unwrap_or_default();
        if let Some(applied) = verdict
            .applied_override
            .and_then(|at| unrecorded.get(at as usize))
        {
            verdict.decision = applied.decision;
        }
        if authorized.who.role() >= Role::User
            && (is_repeat || verdict.approvers.is_empty())
            && !(verdict.decision() == Decision::Deny && is_restricted_by_rule(&verdict))
        {
            return Ok(());
        }
        skills::require_allowed(name, &verdict, approved)
    }

    /// A person needs no rule to invoke a skill, but cannot stand in for a policy's approvers.
    async fn check_typed(&self, authorized: &Authorized, name: &str) -> Result<()> {
        let request = Request::new(ExplainRequest {
            caller: authorized.who.caller(),
            session_id: authorized.session.id.clone(),
            call: Some(skills::call(name)),
        });
        let verdict = self
            .policy
            .decisions
            .explain(request)
            .await?
            .into_inner()
            .verdict;
        match verdict.filter(|verdict| !verdict.approvers.is_empty()) {
            Some(verdict) => skills::require_allowed(name, &verdict, false),
            None => Ok(()),
        }
    }

    /// A skill with no rules is published too: that makes its folder readable and ends an earlier
    /// version's grants.
    async fn publish(
        &self,
        authorized: &Authorized,
        skill: &Skill,
        rights: &Rights,
        response: &mut InvokeSkillResponse,
    ) -> Result<()> {
        let request = Request::new(PublishGrantsRequest {
            caller: authorized.who.caller(),
            session_id: authorized.session.id.clone(),
            rules: Some(Rules::Skill(skill_rules(authorized, skill, rights))),
            ttl: None,
        });
        let published = self
            .policy
            .grants
            .publish_grants(request)
            .await?
            .into_inner();
        response.grants = published.grants;
        response.withheld.extend(published.withheld);
        Ok(())
    }

    async fn fork(
        &self,
        authorized: &Authorized,
        Listed { skill, trusted, .. }: &Listed,
        rights: &Rights,
        response: &mut InvokeSkillResponse,
    ) -> Result<()> {
        let toolsets = if *trusted {
            skill.toolsets.clone()
        } else {
            Vec::new()
        };
        response.missing_tools = self.missing_tools(authorized, rights, &toolsets).await?;
        let request = Request::new(CreateChildSessionRequest {
            caller: authorized.who.caller(),
            parent_id: authorized.session.id.clone(),
            ceiling: rights.ceiling.as_deref().map(|rules| Ceiling {
                entries: texts(rules),
            }),
            fork: Some(Fork {
                rules: Some(skill_rules(authorized, skill, rights)),
                toolsets,
            }),
            ..CreateChildSessionRequest::default()
        });
        let child = self
            .policy
            .sessions
            .create_child_session(request)
            .await?
            .into_inner();
        response.child_session_id = child.session.unwrap_or_default().id;
        response.child_token = child.token;
        response.grants = child.grants;
        response.withheld.extend(child.withheld);
        if !trusted {
            response
                .withheld
                .extend(skill.toolsets.iter().map(|toolset| Withheld {
                    rule: format!("mcp__{toolset}"),
                    reason: "an untrusted skill gets no toolsets".to_owned(),
                }));
        }
        response
            .skill
            .get_or_insert_default()
            .warnings
            .extend(child.warnings);
        Ok(())
    }
}

/// Keeps only the skill's restrictions: drops its grants, folder, toolsets and text.
fn without_rights(listed: &Listed, rights: &mut Rights) -> Listed {
    let withheld = rights
        .allow
        .drain(..)
        .map(|rule| skillgate_manifest::Withheld {
            entry: rule.text().to_owned(),
            reason: "an agent's credential needs the `Skill` call to be allowed".to_owned(),
        });
    rights.withheld.extend(withheld);
    let mut skill = Skill::clone(&listed.skill);
    (skill.directory, skill.toolsets, skill.body) = Default::default();
    Listed {
        skill: skill.into(),
        ..listed.clone()
    }
}

fn check_invocable(skill: &Skill, by_model: bool, authorized: &Authorized) -> Result<()> {
    let name = &skill.name;
    let outer = &authorized.session.fork_skill;
    let (code, message) = if by_model && !skill.model_invocable {
        (
            ErrorCode::SkillNotInvocable,
            format!("`{name}` sets `disable-model-invocation`, so a model cannot invoke it"),
        )
    } else if !by_model && !skill.user_invocable {
        (
            ErrorCode::SkillNotInvocable,
            format!("`{name}` sets `user-invocable: false`, so a user cannot invoke it"),
        )
    } else if skill.fork && !outer.is_empty() {
        // Policy refuses this too, but by then a person might have been asked to approve it.
        (
            ErrorCode::NestedFork,
            format!(
                "skills `{outer}` and `{name}` are both forks, and a fork cannot start inside \
                 another"
            ),
        )
    } else {
        return Ok(());
    };
    Err(Fault::new(code, message))
}

fn skill_rules(authorized: &Authorized, skill: &Skill, rights: &Rights) -> SkillRules {
    let origin = SkillOrigin {
        name: skill.name.clone(),
        level: skill.level.to_string(),
        digest: skill.digest.clone(),
        external: skill.is_external
            || (skill.level == Level::Project && !authorized.workspace.hosted),
        directory: skill.directory.clone().unwrap_or_default(),
    };
    SkillRules {
        skill: Some(origin),
        allow: texts(&rights.allow),
        deny: texts(&rights.deny),
    }
}

fn texts(rules: &[Rule]) -> Vec<String> {
    rules.iter().map(|rule| rule.text().to_owned()).collect()
}
