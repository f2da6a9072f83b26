//! Opening, listing and closing sessions and their children, and changing their mode.

use skillgate_agents::Agent;
use skillgate_core::Sharing;
use skillgate_proto::{skills::v1::ManifestFile, stored::Project};
use skillgate_runner::Source;
use skillgate_wire::convert;

use super::*;
use crate::{
    hosted::volumes::Wanted,
    live::{Live, sessions::CLIENT_CLOSE},
};

/// Open a session, or join the shared one.
#[utoipa::path(post, path = "/session", tag = "sessions", params(ClientId),
    request_body = OpenSession,
    responses((status = 200, description = "The session", body = OpenedSession), (status = 409)))]
pub async fn open_session(
    State(app): Shared,
    who: Authenticated,
    ClientId(offered): ClientId,
    Body(mut body): Body<OpenSession>,
) -> Result<Json<OpenedSession>> {
    let sharing = sharing(&body)?;
    if body.session_id.as_deref() == Some("") {
        return Err(Error::invalid("`sessionId` is empty"));
    }
    let external = take_external(&app, &who, &mut body)?;
    let mut warnings = ignored(&body);
    let settings = proto::CreateSessionRequest {
        session_id: body.session_id.unwrap_or_default(),
        agent: body.agent.unwrap_or_default(),
        mode: body
            .approval_mode
            .map(convert::mode_to_proto)
            .unwrap_or_default()
            .into(),
        allow_reads: body.allow_reads,
        rules: body.rules.map(Into::into),
        tools: body.tools.into_iter().flatten().map(Into::into).collect(),
        ..Default::default()
    };
    let opened = match external {
        Some(workspace) => {
            app.core
                .open_session(&who, workspace, sharing, settings)
                .await?
        }
        None => {
            let wanted = Wanted {
                cwd: body.cwd.as_deref(),
                source: body.source.as_ref().map(|it| Source {
                    git: &it.git,
                    reference: it.reference.as_deref(),
                }),
                filters_searches: body.filters_searches == Some(true),
            };
            app.volumes
                .open_session(&who, wanted, sharing, settings)
                .await?
        }
    };
    warnings.extend(opened.warnings);
    let session = opened.session.unwrap_or_default();
    let Live {
        clients, leases, ..
    } = &*app.live;
    let client = clients.bind(&who, &session, offered.as_deref()).await?;
    Ok(Json(OpenedSession {
        client_id: client.id().to_owned(),
        has_active_prompt: leases.has_active_prompt(who.tenant(), &session).await?,
        session: session.into(),
        attached: opened.attached,
        warnings,
    }))
}

/// Close a session and its descendants.
#[utoipa::path(delete, path = "/session/{id}", tag = "sessions", params(ClientId),
    responses((status = 204, description = "Closed")))]
pub async fn close_session(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    ClientId(client): ClientId,
) -> Result<StatusCode> {
    if let Some(client) = client {
        match app.core.session(&who, &id).await {
            // The close below reports this, after it has waited for the store's replicas.
            Err(fault) if fault.code == skillgate_wire::ErrorCode::SessionNotFound => {}
            found => drop(app.live.clients.require(&who, &found?, &client).await?),
        }
    }
    app.live.close(&who, &id, CLIENT_CLOSE).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read a checkout's changes as a patch.
///
/// It is against the commit that was cloned, and has the untracked files too. `git apply` takes it.
#[utoipa::path(get, path = "/session/{id}/diff", tag = "sessions",
    responses((status = 200, description = "Bytes in the files' own encodings. Empty if nothing has changed",
        body = String, content_type = "text/x-diff")))]
pub async fn get_diff(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<impl IntoResponse> {
    let patch = app.volumes.diff(&who, &id).await?;
    let headers = [
        (header::CONTENT_TYPE, "text/x-diff"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, patch))
}

/// List sessions: a user's own, or all for an admin.
#[utoipa::path(get, path = "/sessions", tag = "sessions", params(Paging),
    responses((status = 200, description = "Newest first", body = SessionPage)))]
pub async fn list_sessions(
    State(app): Shared,
    who: Authenticated,
    Query(paging): Query<Paging>,
) -> Result<Json<SessionPage>> {
    let page = read_page(&app, &who, paging, String::new()).await?;
    Ok(Json(SessionPage {
        sessions: page.sessions.into_iter().map(Into::into).collect(),
        next_cursor: present(page.next_cursor),
    }))
}

/// An empty `cwd` means every folder.
pub async fn read_page(
    app: &App,
    who: &Authenticated,
    paging: Paging,
    cwd: String,
) -> Result<proto::ListSessionsResponse> {
    let request = Request::new(proto::ListSessionsRequest {
        caller: who.caller(),
        cursor: paging.cursor,
        page_size: paging.limit,
        cwd,
    });
    let page = app.core.policy()?.sessions.list_sessions(request).await?;
    Ok(page.into_inner())
}

/// Set a session's mode.
#[utoipa::path(post, path = "/session/{id}/approval-mode", tag = "sessions", params(ClientId),
    request_body = SetMode,
    responses((status = 200, description = "The change", body = ModeChange)))]
pub async fn set_mode(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    client: ClientId,
    Body(SetMode { mode, .. }): Body<SetMode>,
) -> Result<Json<ModeChange>> {
    let (session, client) = client.resolve(&app, &who, &id).await?;
    let previous = app
        .live
        .set_mode(&who, &session, mode, client.as_ref())
        .await?;
    Ok(Json(ModeChange {
        session_id: id,
        mode,
        previous,
        persisted: false,
    }))
}

/// Open a child session. It inherits its parent's rules and grants; its own grants stay with it.
#[utoipa::path(post, path = "/session/{id}/children", tag = "sessions",
    request_body = OpenChild,
    responses((status = 200, description = "The child and its credential", body = Child)))]
pub async fn open_child(
    State(app): Shared,
    who: Authenticated,
    Params([parent_id]): Params<1>,
    Body(body): Body<OpenChild>,
) -> Result<Json<Child>> {
    let ceiling = body.allowed_tools.map(|entries| proto::Ceiling { entries });
    let request = proto::CreateChildSessionRequest {
        caller: who.caller(),
        parent_id,
        ceiling,
        ..Default::default()
    };
    let child = app
        .core
        .policy()?
        .sessions
        .create_child_session(Request::new(request))
        .await?
        .into_inner();
    Ok(Json(Child {
        child_session_id: child.session.unwrap_or_default().id,
        child_token: child.token,
        warnings: child.warnings,
    }))
}

/// Joining the shared session would ignore the request's settings, so any setting opens a new one.
fn sharing(body: &OpenSession) -> Result<Sharing> {
    let wants_own = match &body.session_scope {
        None => false,
        Some(scope) if scope == "single" || scope == "thread" => scope == "thread",
        Some(_) => return Err(Error::InvalidSessionScope),
    };
    let settings = [
        body.session_id.is_some(),
        body.external.is_some(),
        body.source.is_some(),
        body.agent.is_some(),
        body.approval_mode.is_some(),
        body.allow_reads.is_some(),
        body.rules.is_some(),
        body.tools.is_some(),
        body.filters_searches.is_some(),
    ];
    Ok(if wants_own || settings.contains(&true) {
        Sharing::Own
    } else {
        Sharing::Shared
    })
}

/// Warnings for the members that Qwen Code's clients may send and the gateway ignores.
fn ignored(body: &OpenSession) -> Vec<String> {
    let members = [
        ("modelServiceId", &body.model_service_id),
        ("sourceType", &body.source_type),
        ("sourceId", &body.source_id),
        ("worktree", &body.worktree),
        ("branch", &body.branch),
    ];
    members
        .iter()
        .filter(|(_, sent)| sent.is_some())
        .map(|(name, _)| format!("`{name}` is not supported, and is ignored"))
        .collect()
}

/// `None` for a hosted session.
fn take_external(
    app: &App,
    who: &Authenticated,
    body: &mut OpenSession,
) -> Result<Option<(proto::Workspace, Project)>> {
    let filters_searches = body.filters_searches == Some(true);
    if body.external != Some(true) {
        if body.home.is_some()
            || body.project_skills.is_some()
            || body.repository.is_some()
            || body.remote.is_some()
            || body.case_insensitive.is_some()
        {
            return Err(Error::invalid(
                "`home`, `projectSkills`, `remote`, `repository` and `caseInsensitive` need \
                 `external: true`: the gateway reads a hosted session's itself",
            ));
        }
        return Ok(None);
    }
    if body.source.is_some() {
        return Err(Error::invalid(
            "an external session has no `source`: its files are with its caller",
        ));
    }
    let root = body
        .cwd
        .take()
        .or_else(|| app.core.runner.root(who.tenant()));
    let config = app.core.config();
    let is_unlisted =
        |name: &mut String| Agent::named(name).is_some() && !config.agents.contains_key(name);
    let workspace = proto::Workspace {
        remote: body.remote.take().unwrap_or_default(),
        external_agent: body.agent.take_if(is_unlisted).unwrap_or_default(),
        root: root.ok_or_else(|| Error::invalid("an external session needs `cwd`"))?,
        home: body.home.take().unwrap_or_default(),
        repository: body.repository == Some(true),
        case_insensitive: body.case_insensitive == Some(true),
        gateway_urls: Vec::from_iter(body.gateway_url.take()),
        filters_searches,
        ..Default::default()
    };
    let file = |skill: ProjectSkill| ManifestFile {
        path: skill.path,
        content: skill.content.into_bytes(),
    };
    let skills = body.project_skills.take().unwrap_or_default();
    let project = Project {
        files: skills.into_iter().map(file).collect(),
        refused: Vec::new(),
    };
    Ok(Some((workspace, project)))
}
