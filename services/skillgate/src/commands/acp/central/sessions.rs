//! Sessions on the central gateway, and their agents' local credentials.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_engine::{Decision, Mode};
use skillgate_proto::{common::v1::Caller, policy::v1::*};
use skillgate_wire::{ErrorCode, Fault, Principal, Role, SESSION_TOKEN_PREFIX, convert};
use uuid::Uuid;

use super::Central;
use crate::terminal;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    session_id: String,
    approval_mode: Mode,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Child {
    child_session_id: String,
}

#[derive(Deserialize)]
struct ModeChange {
    previous: Mode,
}

impl Central {
    pub(super) async fn open(&self, request: CreateSessionRequest) -> Result<CreateSessionResponse, Fault> {
        let who = Principal::new(request.caller)?;
        who.require(Role::User, "opening a session")?;
        let workspace = request.workspace.unwrap_or_default();
        let project_skills = std::mem::take(&mut *self.project_skills.lock());
        let opening = |allow: &[&str]| {
            let rules = json!({ "allow": allow, "ask": self.rules(Decision::Ask), "deny": self.rules(Decision::Deny) });
            let body = json!({
                "external": true,
                "cwd": workspace.root,
                "home": workspace.home,
                "repository": workspace.repository,
                "caseInsensitive": workspace.case_insensitive,
                "gatewayUrl": self.remote.gateway(),
                "rules": rules,
                "projectSkills": project_skills,
            });
            self.post::<Described>(&["session"], body)
        };
        let allow = self.rules(Decision::Allow);
        let opened = match opening(&allow).await {
            Err(fault) if fault.code == ErrorCode::Forbidden && !allow.is_empty() => {
                terminal::warn("this credential may only narrow the central rules, so your allow rules are not used");
                opening(&[]).await?
            }
            outcome => outcome?,
        };
        opened.warnings.iter().for_each(|warning| terminal::warn(warning));

        let mode = self.config.lowest_settings_mode.map_or(opened.approval_mode, |own| own.min(opened.approval_mode));
        if mode != opened.approval_mode {
            self.set_central_mode(&opened.session_id, mode).await?;
        }
        let session = Session {
            instance: opened.session_id.clone(),
            id: opened.session_id,
            subject: who.subject().to_owned(),
            workspace: Some(workspace),
            agent: self.config.default_agent().unwrap_or_default().to_owned(),
            mode: convert::mode_to_proto(mode).into(),
            ..Session::default()
        };
        self.sessions.lock().insert(session.id.clone(), session.clone());
        Ok(CreateSessionResponse { session: Some(session), ..CreateSessionResponse::default() })
    }

    fn rules(&self, decision: Decision) -> Vec<&str> {
        self.config.rules.iter().filter(|entry| entry.decision == decision).map(|entry| entry.rule.text()).collect()
    }

    pub(super) async fn look_up(&self, request: GetSessionRequest) -> Result<GetSessionResponse, Fault> {
        let (_, mut session) = self.admit(request.caller, &request.session_id)?;
        let now: Described = self.send(Method::GET, &["session", &session.id, "status"], None).await?;
        session.set_mode(convert::mode_to_proto(now.approval_mode));
        Ok(GetSessionResponse { session: Some(session) })
    }

    pub(super) async fn open_child(
        &self,
        request: CreateChildSessionRequest,
    ) -> Result<CreateChildSessionResponse, Fault> {
        let (who, parent) = self.admit(request.caller, &request.parent_id)?;
        if request.fork.is_some() || !request.bound_by.is_empty() {
            return Err(Fault::invalid("a child made here can have a ceiling, and no other bounds"));
        }
        let body = json!({ "allowedTools": request.ceiling.map(|ceiling| ceiling.entries) });
        let child: Child = self.post(&["session", &parent.id, "children"], body).await?;
        let (session, token) = self.adopt_child(&who, parent, child.child_session_id, None);
        Ok(CreateChildSessionResponse { session: Some(session), token, ..CreateChildSessionResponse::default() })
    }

    /// Notes a child that the central gateway has made, and gives it a credential.
    pub(super) fn adopt_child(
        &self,
        who: &Principal,
        parent: Session,
        id: String,
        fork_skill: Option<&str>,
    ) -> (Session, String) {
        let nearest = Ancestor { id: parent.id.clone(), instance: parent.instance };
        let child = Session {
            instance: id.clone(),
            id,
            parent_id: parent.id,
            fork_skill: fork_skill.map_or(parent.fork_skill, str::to_owned),
            ancestors: [nearest].into_iter().chain(parent.ancestors).collect(),
            ..parent
        };
        self.sessions.lock().insert(child.id.clone(), child.clone());
        let token = self.new_token(who, &child);
        (child, token)
    }

    pub(super) async fn change_mode(&self, request: SetModeRequest) -> Result<SetModeResponse, Fault> {
        let mode = convert::mode_from_proto(request.mode()).ok_or_else(|| Fault::invalid("`mode` is missing"))?;
        let (who, session) = self.admit(request.caller, &request.session_id)?;
        who.require(Role::User, "changing the mode")?;
        let previous = convert::mode_to_proto(self.set_central_mode(&session.id, mode).await?);
        Ok(SetModeResponse { mode: request.mode, previous: previous.into() })
    }

    async fn set_central_mode(&self, id: &str, mode: Mode) -> Result<Mode, Fault> {
        Ok(self.post::<ModeChange>(&["session", id, "approval-mode"], json!({ "mode": mode })).await?.previous)
    }

    /// It ends here even if the central gateway cannot be told. There it then expires.
    pub(super) async fn close(&self, request: CloseSessionRequest) -> Result<CloseSessionResponse, Fault> {
        let (_, Session { id, .. }) = self.admit(request.caller, &request.session_id)?;
        let is_within = |session: &Session| session.id == id || session.ancestors.iter().any(|above| above.id == id);
        let instances: Vec<_> =
            self.sessions.lock().extract_if(|_, session| is_within(session)).map(|(_, ended)| ended.instance).collect();
        self.tokens.lock().retain(|_, bearer| !instances.contains(&bearer.only_instance));
        if let Err(fault) = self.send::<Value>(Method::DELETE, &["session", &id], None).await {
            tracing::info!(%fault, "the central gateway did not close a session");
        }
        Ok(CloseSessionResponse { instances })
    }

    pub(super) async fn issue_token(
        &self,
        request: IssueSessionTokenRequest,
    ) -> Result<IssueSessionTokenResponse, Fault> {
        let (who, session) = self.admit(request.caller, &request.session_id)?;
        Ok(IssueSessionTokenResponse { token: self.new_token(&who, &session) })
    }

    fn new_token(&self, who: &Principal, session: &Session) -> String {
        let token = format!("{SESSION_TOKEN_PREFIX}{}", Uuid::new_v4().simple());
        let bearer = Caller {
            tenant: who.tenant().to_owned(),
            subject: session.subject.clone(),
            role: Role::Agent.into(),
            only_instance: session.instance.clone(),
            ..Caller::default()
        };
        self.tokens.lock().insert(Sha256::digest(&token).into(), bearer);
        token
    }

    pub(super) async fn verify_token(
        &self,
        request: VerifySessionTokenRequest,
    ) -> Result<VerifySessionTokenResponse, Fault> {
        match self.tokens.lock().get(&<[u8; 32]>::from(Sha256::digest(&request.token))) {
            Some(bearer) => Ok(VerifySessionTokenResponse { caller: Some(bearer.clone()) }),
            None => Err(Fault::new(ErrorCode::Unauthorized, "the token is not valid, or its session has ended")),
        }
    }
}
