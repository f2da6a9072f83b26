//! A central gateway as the [`Upstream`] of a session that is hosted on this machine.
//!
//! Every request goes out under the one central credential. So what the local agent's own
//! credential may not do is refused here, before it is sent.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use skillgate_api as api;
use skillgate_config::Config;
use skillgate_core::{Question, Services, Settlement, Upstream};
use skillgate_engine::{Decision, Mode};
use skillgate_proto::{
    common::v1::Caller,
    policy::{v1 as proto, v1::*},
    skills::v1::*,
    stored::Project,
};
use skillgate_wire::{
    ErrorCode, Fault, Principal, Result, Role, SESSION_TOKEN_PREFIX, convert, skills,
};
use uuid::Uuid;

use crate::{commands::rule_texts, terminal};

/// The central gateway's `approval_timeout` is what usually ends the wait.
const LONGEST_APPROVAL: std::time::Duration = std::time::Duration::from_secs(24 * 60 * 60);

pub struct Central {
    pub client: Arc<api::Client>,
    /// The user's rules and mode, which the session opens with.
    pub config: Arc<Config>,
    /// By id. A session that was not opened from here is unknown.
    pub sessions: Mutex<HashMap<String, Session>>,
    /// The agents' credentials, by digest. Only the local gateway accepts them.
    pub tokens: Mutex<HashMap<[u8; 32], Principal>>,
}

impl Central {
    fn find(&self, who: &Principal, id: &str) -> Result<Session> {
        let session = self.sessions.lock().get(id).cloned();
        session
            .filter(|session| who.may_use(&session.subject, &session.instance))
            .ok_or_else(|| Fault::session_not_found(id))
    }

    async fn send_mode(&self, id: &str, mode: Mode) -> Result<Option<Mode>> {
        let body = api::SetMode {
            mode,
            persist: None,
        };
        Ok(self.client.set_mode(id, &body).await?.previous)
    }

    fn new_token(&self, bearer: Principal) -> String {
        let token = format!("{SESSION_TOKEN_PREFIX}{}", Uuid::new_v4().simple());
        self.tokens
            .lock()
            .insert(Sha256::digest(&token).into(), bearer);
        token
    }

    async fn check(&self, id: &str, call: Call) -> Result<Verdict> {
        let mut call = rest_call(call)?;
        let mut verdict = self.client.check(id, &call).await?;
        // The editor's user cannot answer for a policy's approvers, so the central gateway asks them.
        if !verdict.approvers.is_empty() {
            call.wait = Some(true);
            verdict = self
                .client
                .waiting(LONGEST_APPROVAL)
                .check(id, &call)
                .await?;
        }
        Ok(verdict.into())
    }

    async fn report_answer(&self, id: &str, call: Call, approval: Approval) -> Result<Verdict> {
        let Approval {
            approved,
            refusal,
            asked_decision_id,
            approver,
            ..
        } = approval;
        let answer = api::ReportedAnswer {
            call: rest_call(call.clone())?,
            approved,
            refusal: Some(refusal),
            asked_decision_id: Some(asked_decision_id.clone()),
        };
        match self.client.report_answer(id, &answer).await {
            // An agent's credential may not report a person's approval. As with a hook, the central
            // log keeps only the ask, and the approval applies on this machine unless the rules now
            // deny the call.
            Err(api::ClientError::Refused {
                code: api::ErrorCode::Forbidden,
                ..
            }) if approved => {
                let mut verdict = self.check(id, call).await?;
                if verdict.decision() == proto::Decision::Ask {
                    let reason = "the editor's user approved the call".to_owned();
                    verdict = Verdict {
                        decision: proto::Decision::Allow.into(),
                        reason,
                        approver,
                        asked_decision_id,
                        ..verdict
                    };
                }
                Ok(verdict)
            }
            outcome => Ok(outcome?.into()),
        }
    }
}

#[async_trait]
impl Upstream for Central {
    fn services(&self) -> Result<&Services> {
        let message = format!(
            "this is not offered here; ask the gateway at {}",
            self.client.gateway()
        );
        Err(Fault::new(ErrorCode::Forbidden, message))
    }

    async fn open_session(
        &self,
        request: CreateSessionRequest,
        project: Project,
    ) -> Result<CreateSessionResponse> {
        let who = Principal::new(request.caller)?;
        who.require(Role::User, "opening a session")?;
        let workspace = request.workspace.unwrap_or_default();
        let rules = |allow| {
            Some(api::Rules {
                allow,
                ask: rule_texts(&self.config.rules, Decision::Ask),
                deny: rule_texts(&self.config.rules, Decision::Deny),
            })
        };
        let allow = rule_texts(&self.config.rules, Decision::Allow);
        let body = api::OpenSession {
            external: Some(true),
            cwd: Some(workspace.root.clone()),
            home: Some(workspace.home.clone()),
            repository: Some(workspace.repository),
            remote: api::present(skillgate_disk::remote_of(
                workspace.root.as_ref(),
                "/".as_ref(),
            )),
            case_insensitive: Some(workspace.case_insensitive),
            gateway_url: Some(self.client.gateway()),
            rules: rules(allow.clone()),
            project_skills: Some(project_skills(project)),
            ..Default::default()
        };
        let opened = match self.client.open_session(&body).await {
            Err(api::ClientError::Refused {
                code: api::ErrorCode::Forbidden,
                ..
            }) if !allow.is_empty() => {
                terminal::warn(
                    "this credential may only narrow the central rules, so your allow rules are \
                     not used",
                );
                self.client
                    .open_session(&api::OpenSession {
                        rules: rules(Vec::new()),
                        ..body
                    })
                    .await?
            }
            outcome => outcome?,
        };
        for warning in &opened.warnings {
            terminal::warn(warning);
        }
        let central_mode = opened.session.approval_mode.unwrap_or_default();
        let own_mode = self.config.lowest_settings_mode.unwrap_or(central_mode);
        let mode = own_mode.min(central_mode);
        let id = opened.session.session_id;
        if mode != central_mode {
            self.send_mode(&id, mode).await?;
        }
        let session = Session {
            id: id.clone(),
            instance: id.clone(),
            subject: who.subject().to_owned(),
            workspace: Some(workspace),
            agent: self.config.default_agent().unwrap_or_default().to_owned(),
            mode: convert::mode_to_proto(mode).into(),
            ..Session::default()
        };
        self.sessions.lock().insert(id, session.clone());
        Ok(CreateSessionResponse {
            session: Some(session),
            ..Default::default()
        })
    }

    async fn session(&self, who: &Principal, id: &str, _: bool) -> Result<Session> {
        let mut session = self.find(who, id)?;
        let status = self.client.session_status(id).await?;
        let mode = status.summary.session.approval_mode;
        session.set_mode(convert::mode_to_proto(mode.unwrap_or_default()));
        Ok(session)
    }

    async fn close_session(&self, who: &Principal, id: &str) -> Result<Vec<String>> {
        self.find(who, id)?;
        let is_within = |session: &Session| {
            session.id == id || session.ancestors.iter().any(|above| above.id == id)
        };
        let ended: Vec<_> = self
            .sessions
            .lock()
            .extract_if(|_, session| is_within(session))
            .map(|(id, _)| id)
            .collect();
        self.tokens
            .lock()
            .retain(|_, bearer| !ended.iter().any(|id| bearer.only_instance() == Some(id)));
        // The session ends locally even if the central gateway cannot be told; there it will
        // expire.
        if let Err(error) = self.client.close_session(id).await {
            tracing::info!(%error, "the central gateway did not close a session");
        }
        Ok(ended)
    }

    async fn set_mode(&self, who: &Principal, id: &str, mode: Mode) -> Result<Option<Mode>> {
        self.find(who, id)?;
        who.require(Role::User, "changing the mode")?;
        self.send_mode(id, mode).await
    }

    async fn issue_token(&self, who: &Principal, id: &str) -> Result<String> {
        let bearer = Principal::of_session(who.tenant(), &self.find(who, id)?.subject, id);
        Ok(self.new_token(bearer))
    }

    async fn verify_token(&self, token: &str) -> Result<Option<Caller>> {
        let bearer = self
            .tokens
            .lock()
            .get(&*Sha256::digest(token))
            .map(Principal::caller);
        bearer.ok_or_else(|| {
            Fault::new(
                ErrorCode::Unauthorized,
                "the token is not valid, or its session has ended",
            )
        })
    }

    async fn decide(
        &self,
        request: CheckBatchRequest,
        question: &Question,
    ) -> Result<Vec<Verdict>> {
        let id = &self
            .find(&Principal::new(request.caller)?, &request.session_id)?
            .id;
        let mut verdicts = Vec::new();
        for call in request.calls {
            verdicts.push(match question {
                Question::Check(_) => self.check(id, call).await?,
                Question::Settle(Settlement::Approval(approval)) => {
                    self.report_answer(id, call, approval.clone()).await?
                }
                _ => {
                    return Err(Fault::invalid(
                        "only checks and answers go to the central gateway",
                    ));
                }
            });
        }
        Ok(verdicts)
    }

    async fn visible_tools(
        &self,
        who: &Principal,
        id: &str,
        offered: Vec<Tool>,
    ) -> Result<Vec<Tool>> {
        // The central gateway decides what is called, not what is listed.
        self.find(who, id).map(|_| offered)
    }

    async fn record_vote(&self, _: &Principal, _: CastVote) -> Result<()> {
        // The central gateway records the vote together with the answer that it leads to.
        Ok(())
    }

    async fn add_grants(&self, who: &Principal, id: &str, allow: Vec<String>) -> Result<()> {
        self.find(who, id)?;
        who.require(Role::User, "adding a grant")?;
        let body = api::AddGrants {
            rules: allow,
            ttl_seconds: None,
        };
        self.client.add_grants(id, &body).await?;
        Ok(())
    }

    async fn skills(&self, who: &Principal, id: &str) -> Result<ListSkillsResponse> {
        self.find(who, id)?;
        let skills = self.client.skills(id).await?.skills;
        Ok(ListSkillsResponse {
            skills: skills.into_iter().map(Into::into).collect(),
            ..ListSkillsResponse::default()
        })
    }

    async fn invoke(&self, request: InvokeSkillRequest) -> Result<InvokeSkillResponse> {
        let who = Principal::new(request.caller.clone())?;
        let session = self.find(&who, &request.session_id)?;
        let is_agent = who.role() == Role::Agent;
        let by = if request.by() == Invoker::User && !is_agent {
            api::Invoker::User
        } else {
            api::Invoker::Model
        };
        let mut name = request.name;
        // The central credential may be a user's, under which the model's invocation would need no
        // approval. So it is checked here first.
        if is_agent {
            let listed = self.skills(&who, &session.id).await?.skills;
            let unknown = || Fault::new(ErrorCode::SkillNotFound, format!("no skill `{name}`"));
            name = skills::find(&listed, &name)
                .ok_or_else(unknown)?
                .name
                .clone();
            let verdict = self.check(&session.id, skills::call(&name)).await?;
            skills::require_allowed(&name, &verdict, request.approved)?;
        }
        let body = api::InvokeSkill {
            name,
            by,
            wait: false,
            arguments: None,
        };
        let invoked = match self.client.invoke_skill(&session.id, &body).await {
            Err(api::ClientError::Refused {
                error,
                code: api::ErrorCode::ApprovalRequired,
            }) => {
                let advice = "an `agent` credential cannot approve it: allow it centrally, or use \
                    a `user` credential";
                return Err(Fault::new(
                    ErrorCode::DeniedByPolicy,
                    format!("{error}; {advice}"),
                ));
            }
            outcome => outcome?,
        };
        let mut child_token = String::new();
        if let Some(id) = &invoked.child_session_id {
            child_token = self.new_token(Principal::of_session(who.tenant(), &session.subject, id));
            let parent = Ancestor {
                id: session.id.clone(),
                instance: session.instance,
            };
            let child = Session {
                id: id.clone(),
                instance: id.clone(),
                parent_id: session.id,
                fork_skill: invoked.skill.name.clone(),
                ancestors: [parent].into_iter().chain(session.ancestors).collect(),
                ..session
            };
            self.sessions.lock().insert(id.clone(), child);
        }
        let api::PublishedGrants { grants, withheld } = invoked.published;
        let grant = |api::Grant { id, rule, .. }| Grant {
            id,
            rule,
            ..Grant::default()
        };
        Ok(InvokeSkillResponse {
            grants: grants.into_iter().map(grant).collect(),
            withheld: withheld.into_iter().map(Into::into).collect(),
            front_matter_json: invoked.front_matter.to_string(),
            skill: Some(invoked.skill.into()),
            directory: invoked.directory.unwrap_or_default(),
            instructions: invoked.instructions,
            child_session_id: invoked.child_session_id.unwrap_or_default(),
            child_token,
            missing_tools: invoked.missing_tools,
        })
    }
}

fn rest_call(call: Call) -> Result<api::Call> {
    call.try_into()
        .map_err(|error| Fault::invalid(format!("the call's input is not JSON: {error}")))
}

fn project_skills(project: Project) -> Vec<api::ProjectSkill> {
    let mut skills = Vec::new();
    for ManifestFile { path, content } in project.files {
        // UTF-8 is sent byte for byte, so that its digest is the one that `skill trust` approves.
        match String::from_utf8(content).or_else(|error| skillgate_text::decode(error.as_bytes())) {
            Ok(content) => skills.push(api::ProjectSkill { path, content }),
            Err(cause) => terminal::warn(&format!("{path} is not loaded: {cause}")),
        }
    }
    for Refusal { path, reason } in project.refused {
        terminal::warn(&format!("{path} is not loaded: {reason}"));
    }
    skills
}
