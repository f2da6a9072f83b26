//! Opening, listing and closing sessions and their children, and changing their mode.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;
use skillgate_engine::Mode;
use skillgate_proto::{policy::v1 as proto, skills::v1::ManifestFile};
use skillgate_wire::convert;
use tonic::Request;
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    clients::ClientId,
    extract::{Body, Path, Query},
    present, rfc3339,
    tenant::Rules,
    tools::Tool,
};
use crate::{
    Gateway,
    api::schemas,
    auth::Authenticated,
    error::Error,
    sessions::{Location, Sharing},
};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = OpenSession)]
pub struct Open {
    /// An absolute folder. A hosted session's is inside the tenant's workspace.
    cwd: Option<String>,
    /// `single` joins the subject's shared session in that folder, unless the body has settings of its own.
    #[schema(value_type = Option<String>, pattern = "^(single|thread)$")]
    session_scope: Option<Value>,
    #[schema(pattern = "^[A-Za-z0-9._:-]{1,128}$")]
    session_id: Option<String>,
    /// The agent and its files are elsewhere.
    external: Option<bool>,
    /// What `~` means in an external session.
    home: Option<String>,
    /// An external session's workspace holds a `.git`.
    repository: Option<bool>,
    /// An external session's file names ignore letter case, as on macOS.
    case_insensitive: Option<bool>,
    /// The URL at which an external session's machine reaches this gateway.
    gateway_url: Option<String>,
    /// The caller leaves an answer's `exclude` out of what its search tools find.
    filters_searches: Option<bool>,
    /// A key of `agents` in the configuration.
    agent: Option<String>,
    #[schema(value_type = Option<schemas::Mode>)]
    approval_mode: Option<Mode>,
    allow_reads: Option<bool>,
    rules: Option<Rules>,
    tools: Option<Vec<Tool>>,
    project_skills: Option<Vec<ProjectSkill>>,
    #[schema(value_type = Option<Value>, deprecated)]
    model_service_id: Option<IgnoredAny>,
    #[schema(value_type = Option<Value>, deprecated)]
    source_type: Option<IgnoredAny>,
    #[schema(value_type = Option<Value>, deprecated)]
    source_id: Option<IgnoredAny>,
    #[schema(value_type = Option<Value>, deprecated)]
    worktree: Option<IgnoredAny>,
    #[schema(value_type = Option<Value>, deprecated)]
    branch: Option<IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ProjectSkill {
    path: String,
    content: String,
}

impl Open {
    /// Attaching would ignore the session's own settings, so any of them makes a new session.
    fn sharing(&self) -> Result<Sharing, Error> {
        let wants_own = match &self.session_scope {
            None => false,
            Some(scope) if scope == "single" || scope == "thread" => scope == "thread",
            Some(_) => return Err(Error::InvalidSessionScope),
        };
        let settings = [
            self.session_id.is_some(),
            self.external.is_some(),
            self.agent.is_some(),
            self.approval_mode.is_some(),
            self.allow_reads.is_some(),
            self.rules.is_some(),
            self.tools.is_some(),
            self.filters_searches.is_some(),
        ];
        Ok(if wants_own || settings.contains(&true) { Sharing::Own } else { Sharing::Shared })
    }

    /// Qwen Code's clients may send these, and nothing here acts on them.
    fn ignored(&self) -> Vec<String> {
        let members = [
            ("modelServiceId", self.model_service_id),
            ("sourceType", self.source_type),
            ("sourceId", self.source_id),
            ("worktree", self.worktree),
            ("branch", self.branch),
        ];
        members
            .iter()
            .filter_map(|(name, sent)| sent.map(|_| format!("`{name}` is not supported, and is ignored")))
            .collect()
    }

    fn take_location(&mut self, gateway: &Gateway, who: &Authenticated) -> Result<Location, Error> {
        let filters_searches = self.filters_searches == Some(true);
        if self.external != Some(true) {
            return match (&self.home, &self.project_skills, self.repository, self.case_insensitive) {
                (None, None, None, None) => Ok(Location::Hosted { cwd: self.cwd.take(), filters_searches }),
                _ => Err(Error::invalid(
                    "`home`, `projectSkills`, `repository` and `caseInsensitive` need `external: true`: the gateway reads a hosted session's itself",
                )),
            };
        }
        let root = self.cwd.take().or_else(|| gateway.workspaces.root(who.tenant()));
        let root = root.ok_or_else(|| Error::invalid("an external session needs `cwd`"))?;
        let file = |skill: ProjectSkill| ManifestFile { path: skill.path, content: skill.content.into_bytes() };
        Ok(Location::External {
            workspace: proto::Workspace {
                root,
                home: self.home.take().unwrap_or_default(),
                repository: self.repository == Some(true),
                case_insensitive: self.case_insensitive == Some(true),
                gateway_urls: Vec::from_iter(self.gateway_url.take()),
                filters_searches,
                ..Default::default()
            },
            project_skills: self.project_skills.take().into_iter().flatten().map(file).collect(),
        })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    session_id: String,
    workspace_cwd: String,
    #[schema(format = DateTime)]
    created_at: Option<String>,
    subject: String,
    external: bool,
    #[schema(value_type = Option<schemas::Mode>)]
    approval_mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fork_skill: Option<String>,
}

impl From<proto::Session> for Session {
    fn from(session: proto::Session) -> Self {
        let approval_mode = convert::mode_from_proto(session.mode());
        let workspace = session.workspace.unwrap_or_default();
        Self {
            session_id: session.id,
            workspace_cwd: workspace.cwd,
            created_at: session.created_at.and_then(rfc3339),
            subject: session.subject,
            external: !workspace.hosted,
            approval_mode,
            agent: present(session.agent),
            parent_session_id: present(session.parent_id),
            fork_skill: present(session.fork_skill),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = OpenedSession)]
pub struct Opened {
    #[serde(flatten)]
    session: Session,
    attached: bool,
    client_id: String,
    has_active_prompt: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Open a session, or join the shared one.
#[utoipa::path(post, path = "/session", tag = "sessions", params(ClientId), request_body = Option<Open>,
    responses((status = 200, description = "The session", body = Opened), (status = 409)))]
pub async fn open(
    State(gateway): Shared,
    who: Authenticated,
    ClientId(offered): ClientId,
    Body(mut body): Body<Open>,
) -> Result<Json<Opened>, Error> {
    let (sharing, location) = (body.sharing()?, body.take_location(&gateway, &who)?);
    if body.session_id.as_deref() == Some("") {
        return Err(Error::invalid("`sessionId` is empty"));
    }
    let mut warnings = body.ignored();
    let settings = proto::CreateSessionRequest {
        session_id: body.session_id.unwrap_or_default(),
        agent: body.agent.unwrap_or_default(),
        mode: body.approval_mode.map(convert::mode_to_proto).unwrap_or_default().into(),
        allow_reads: body.allow_reads,
        rules: body.rules.map(Into::into),
        tools: body.tools.into_iter().flatten().map(Into::into).collect(),
        ..Default::default()
    };
    let opened = gateway.open_session(&who, location, sharing, settings).await?;
    warnings.extend(opened.warnings);
    let session = opened.session.unwrap_or_default();
    Ok(Json(Opened {
        client_id: gateway.bind_client(&who, &session, offered.as_deref()).await?.id().to_owned(),
        has_active_prompt: gateway.has_active_prompt(who.tenant(), &session).await?,
        session: session.into(),
        attached: opened.attached,
        warnings,
    }))
}

/// Close a session and its descendants.
#[utoipa::path(delete, path = "/session/{id}", tag = "sessions", params(ClientId),
    responses((status = 204, description = "Closed")))]
pub async fn close(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
) -> Result<StatusCode, Error> {
    if let Some(client) = client {
        match gateway.session(&who, &id).await {
            // The close says so instead, once the store's replicas have lost the session too.
            Err(fault) if fault.code == skillgate_wire::ErrorCode::SessionNotFound => {}
            found => drop(gateway.bound_client(&who, &found?, &client).await?),
        }
    }
    gateway.close_session(&who, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `nextCursor` of the page before.
    pub cursor: String,
    /// 100 by default.
    #[param(maximum = 1000)]
    pub limit: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SessionPage)]
pub struct Page {
    sessions: Vec<Session>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List sessions: a user's own, or all for an admin.
#[utoipa::path(get, path = "/sessions", tag = "sessions", params(Paging),
    responses((status = 200, description = "Newest first", body = Page)))]
pub async fn list(
    State(gateway): Shared,
    who: Authenticated,
    Query(paging): Query<Paging>,
) -> Result<Json<Page>, Error> {
    let request = proto::ListSessionsRequest {
        caller: who.caller(),
        cursor: paging.cursor,
        page_size: paging.limit,
        cwd: String::new(),
    };
    let page = gateway.upstream.policy.sessions.list_sessions(Request::new(request)).await?.into_inner();
    Ok(Json(Page {
        sessions: page.sessions.into_iter().map(Into::into).collect(),
        next_cursor: present(page.next_cursor),
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetMode {
    #[schema(value_type = schemas::Mode)]
    mode: Mode,
    /// The answer says that nothing was persisted.
    #[serde(default, rename = "persist")]
    #[schema(value_type = Option<Value>)]
    _persist: IgnoredAny,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModeChange {
    session_id: String,
    #[schema(value_type = schemas::Mode)]
    mode: Mode,
    #[schema(value_type = Option<schemas::Mode>)]
    previous: Option<Mode>,
    persisted: bool,
}

/// Set a session's mode.
#[utoipa::path(post, path = "/session/{id}/approval-mode", tag = "sessions", params(ClientId), request_body = SetMode,
    responses((status = 200, description = "The change", body = ModeChange)))]
pub async fn set_mode(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
    Body(SetMode { mode, .. }): Body<SetMode>,
) -> Result<Json<ModeChange>, Error> {
    let session = gateway.session(&who, &id).await?;
    let client = gateway.client_if_sent(&who, &session, client.as_deref()).await?;
    let previous = gateway.set_mode(&who, &session, mode, client.as_ref()).await?;
    Ok(Json(ModeChange { session_id: id, mode, previous, persisted: false }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenChild {
    /// A ceiling: the child may use only these tools and rules.
    allowed_tools: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Child {
    child_session_id: String,
    /// An agent credential for this child alone.
    child_token: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Open a child, which reads its parent's rules and grants and keeps its own to itself.
#[utoipa::path(post, path = "/session/{id}/children", tag = "sessions", request_body = Option<OpenChild>,
    responses((status = 200, description = "The child and its credential", body = Child)))]
pub async fn open_child(
    State(gateway): Shared,
    who: Authenticated,
    Path(parent_id): Path<String>,
    Body(body): Body<OpenChild>,
) -> Result<Json<Child>, Error> {
    let ceiling = body.allowed_tools.map(|entries| proto::Ceiling { entries });
    let request = proto::CreateChildSessionRequest { caller: who.caller(), parent_id, ceiling, ..Default::default() };
    let child = gateway.upstream.policy.sessions.create_child_session(Request::new(request)).await?.into_inner();
    let child_session_id = child.session.unwrap_or_default().id;
    Ok(Json(Child { child_session_id, child_token: child.token, warnings: child.warnings }))
}
