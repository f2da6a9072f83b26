//! A session's clients: joining, staying and leaving, and what they see of the session's state.

use axum::{extract::FromRequestParts, http::request::Parts};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::{clock, convert};
use utoipa::{IntoParams, ToSchema};

use super::*;
use crate::live::{clients, events, store::SessionKey};

const SUMMARIES_AT_ONCE: usize = 16;

/// `X-Qwen-Client-Id`, if it was sent. It is well formed, and may or may not be bound.
#[derive(IntoParams)]
#[into_params(names("X-Qwen-Client-Id"), parameter_in = Header)]
pub struct ClientId(
    /// The `clientId` that opening or loading the session returned.
    #[param(nullable = false)]
    pub Option<String>,
);

impl<S: Sync> FromRequestParts<S> for ClientId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let Some(sent) = parts
            .headers
            .get("x-qwen-client-id")
            .filter(|sent| !sent.is_empty())
        else {
            return Ok(Self(None));
        };
        let id = sent
            .to_str()
            .ok()
            .filter(|id| clients::is_well_formed(id))
            .ok_or(Error::MalformedClientId)?;
        Ok(Self(Some(id.to_owned())))
    }
}

async fn summary(
    app: &App,
    who: &Authenticated,
    session: proto::Session,
) -> Result<SessionSummary, Error> {
    Ok(SessionSummary {
        client_count: app.live.clients.count(who.tenant(), &session).await?,
        has_active_prompt: app
            .live
            .leases
            .has_active_prompt(who.tenant(), &session)
            .await?,
        is_waiting_for_permission: app
            .live
            .requests
            .any_open(&SessionKey::new(who.tenant(), &session.instance))
            .await?,
        session: session.into(),
    })
}

/// Join a live session as a client.
#[utoipa::path(post, path = "/session/{id}/load", tag = "clients", params(ClientId), request_body = Option<LoadSession>,
    responses((status = 200, description = "The session, and the id of this client", body = LoadedSession)))]
pub async fn load_session(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    ClientId(offered): ClientId,
    Body(body): Body<LoadSession>,
) -> Result<Json<LoadedSession>, Error> {
    let mut session = app.core.session(&who, &id).await?;
    if let Some(mode) = body.approval_mode {
        app.live.set_mode(&who, &session, mode, None).await?;
        session.set_mode(convert::mode_to_proto(mode));
    }
    Ok(Json(LoadedSession {
        client_id: app
            .live
            .clients
            .bind(&who, &session, offered.as_deref())
            .await?
            .id()
            .to_owned(),
        event_epoch: app.live.events.head(who.tenant(), &session).await?.epoch,
        summary: summary(&app, &who, session).await?,
        attached: true,
        state: json!({}),
    }))
}

/// Leave a session.
#[utoipa::path(post, path = "/session/{id}/detach", tag = "clients", params(ClientId),
    responses((status = 204, description = "The client has left")))]
pub async fn detach_client(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    ClientId(client): ClientId,
) -> Result<StatusCode, Error> {
    let session = app.core.session(&who, &id).await?;
    if let Some(client) = client {
        app.live.detach(&who, &session, &client).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Keep a session and its client alive.
#[utoipa::path(post, path = "/session/{id}/heartbeat", tag = "clients", params(ClientId),
    responses((status = 200, description = "It is alive", body = Heartbeat)))]
pub async fn send_heartbeat(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    ClientId(client): ClientId,
) -> Result<Json<Heartbeat>, Error> {
    let session = app.core.session(&who, &id).await?;
    let client = app
        .live
        .clients
        .require_if_sent(&who, &session, client.as_deref())
        .await?;
    let client_id = client.map(|client| client.id().to_owned());
    Ok(Json(Heartbeat {
        session_id: id,
        last_seen_at: clock::now_millis(),
        client_id,
    }))
}

/// Read a session's state, and where its events stand.
#[utoipa::path(get, path = "/session/{id}/status", tag = "clients",
    responses((status = 200, description = "The state", body = SessionStatus)))]
pub async fn get_session_status(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<Json<SessionStatus>, Error> {
    let session = app.core.session(&who, &id).await?;
    events::permit_reading(&who, &session)?;
    // Read first, so that a client which subscribes from this id misses no request.
    let head = app.live.events.head(who.tenant(), &session).await?;
    let open = app
        .live
        .approvals
        .list_open(&who, Some(&session), None, usize::MAX)
        .await?;
    Ok(Json(SessionStatus {
        summary: summary(&app, &who, session).await?,
        pending_interactions: open.requests.iter().map(interaction).collect(),
        last_event_id: head.last,
        event_epoch: head.epoch,
    }))
}

fn interaction(request: &ApprovalRequest) -> Value {
    let option = |offered: &ApprovalOption| json!({ "optionId": offered.option_id, "kind": offered.kind, "label": offered.name });
    let call = &request.tool_call;
    json!({
        "kind": "permission",
        "requestId": request.request_id,
        "sessionId": request.session_id,
        "createdAt": request.created_at,
        "reason": request.reason,
        "action": { "type": request.tool, "title": call.get("title"), "input": call.get("rawInput") },
        "options": request.options.iter().map(option).collect::<Vec<_>>(),
    })
}

/// Clients add parameters of their own, so unknown ones are ignored.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct WorkspacePaging {
    cursor: String,
    #[serde(alias = "limit")]
    size: u32,
}

/// List the caller's sessions in one folder.
#[utoipa::path(get, path = "/workspace/{cwd}/sessions", tag = "sessions",
    params(("cwd" = String, Path, description = "The folder's absolute path", pattern = "^/"), WorkspacePaging),
    responses((status = 200, description = "Newest first", body = SessionSummaryPage)))]
pub async fn list_workspace_sessions(
    State(app): Shared,
    who: Authenticated,
    Params([cwd]): Params<1>,
    Query(WorkspacePaging { cursor, size }): Query<WorkspacePaging>,
) -> Result<Json<SessionSummaryPage>, Error> {
    if !cwd.starts_with('/') {
        return Err(Error::invalid(
            "the workspace is named by its absolute path, URL-encoded",
        ));
    }
    // A hosted session's folder has its links resolved, and an external one's is as it was given.
    let cwd = app
        .core
        .runner
        .workspace(who.tenant(), Some(&cwd))
        .await
        .map_or(cwd, |workspace| workspace.cwd);
    let request = proto::ListSessionsRequest {
        caller: who.caller(),
        cursor,
        page_size: size,
        cwd,
    };
    let page = app
        .core
        .policy()?
        .sessions
        .list_sessions(Request::new(request))
        .await?
        .into_inner();
    let summaries: Vec<_> = page
        .sessions
        .into_iter()
        .map(|session| summary(&app, &who, session))
        .collect();
    let sessions = stream::iter(summaries)
        .buffered(SUMMARIES_AT_ONCE)
        .try_collect()
        .await?;
    Ok(Json(SessionSummaryPage {
        sessions,
        next_cursor: present(page.next_cursor),
    }))
}
