//! Joining a session as a client, leaving it, and reading its state.

use axum::{extract::FromRequestParts, http::request::Parts};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_wire::{clock, convert};
use utoipa::IntoParams;

use super::*;
use crate::live::{
    Live,
    clients::{BoundClient, is_well_formed},
    events,
    store::SessionKey,
};

const SUMMARIES_AT_ONCE: usize = 16;

/// `X-Qwen-Client-Id`, if it was sent. Only its syntax has been checked.
#[derive(IntoParams)]
#[into_params(names("X-Qwen-Client-Id"), parameter_in = Header)]
pub struct ClientId(
    /// The `clientId` that opening or loading the session returned.
    #[param(nullable = false)]
    pub Option<String>,
);

impl<S: Sync> FromRequestParts<S> for ClientId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let sent = parts.headers.get("x-qwen-client-id");
        let Some(sent) = sent.filter(|sent| !sent.is_empty()) else {
            return Ok(Self(None));
        };
        let id = sent.to_str().ok().filter(|id| is_well_formed(id));
        Ok(Self(Some(id.ok_or(Error::MalformedClientId)?.to_owned())))
    }
}

impl ClientId {
    /// Reads the session `id`. A client id that was sent must be one that the session issued.
    pub async fn resolve(
        &self,
        app: &App,
        who: &Authenticated,
        id: &str,
    ) -> Result<(proto::Session, Option<BoundClient>)> {
        let session = app.core.session(who, id).await?;
        let clients = &app.live.clients;
        let client = clients
            .require_if_sent(who, &session, self.0.as_deref())
            .await?;
        Ok((session, client))
    }
}

async fn summary(
    app: &App,
    who: &Authenticated,
    session: proto::Session,
) -> Result<SessionSummary> {
    let Live {
        clients,
        leases,
        requests,
        ..
    } = &*app.live;
    let key = SessionKey::new(who.tenant(), &session.instance);
    Ok(SessionSummary {
        client_count: clients.count(who.tenant(), &session).await?,
        has_active_prompt: leases.has_active_prompt(who.tenant(), &session).await?,
        is_waiting_for_permission: requests.any_open(&key).await?,
        session: session.into(),
    })
}

/// Join a live session as a client.
#[utoipa::path(post, path = "/session/{id}/load", tag = "clients", params(ClientId),
    request_body = LoadSession,
    responses((status = 200, description = "The session, and the id of this client",
        body = LoadedSession)))]
pub async fn load_session(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    ClientId(offered): ClientId,
    Body(body): Body<LoadSession>,
) -> Result<Json<LoadedSession>> {
    let mut session = app.core.session(&who, &id).await?;
    if let Some(mode) = body.approval_mode {
        app.live.set_mode(&who, &session, mode, None).await?;
        session.set_mode(convert::mode_to_proto(mode));
    }
    let binding = app.live.clients.bind(&who, &session, offered.as_deref());
    Ok(Json(LoadedSession {
        client_id: binding.await?.id().to_owned(),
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
) -> Result<StatusCode> {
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
    client: ClientId,
) -> Result<Json<Heartbeat>> {
    let (_, client) = client.resolve(&app, &who, &id).await?;
    Ok(Json(Heartbeat {
        session_id: id,
        last_seen_at: clock::now_millis(),
        client_id: client.map(|client| client.id().to_owned()),
    }))
}

/// Read a session's state, and the id of its latest event.
#[utoipa::path(get, path = "/session/{id}/status", tag = "clients",
    responses((status = 200, description = "The state", body = SessionStatus)))]
pub async fn get_session_status(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<Json<SessionStatus>> {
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
    let options = request.options.iter().map(
        |option| json!({ "optionId": option.option_id, "kind": option.kind, "label": option.name }),
    );
    let call = &request.tool_call;
    json!({
        "kind": "permission",
        "requestId": request.request_id,
        "sessionId": request.session_id,
        "createdAt": request.created_at,
        "reason": request.reason,
        "action": {
            "type": request.tool,
            "title": call.get("title"),
            "input": call.get("rawInput"),
        },
        "options": options.collect::<Value>(),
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
    params(("cwd" = String, Path, description = "The folder's absolute path", pattern = "^/"),
        WorkspacePaging),
    responses((status = 200, description = "Newest first", body = SessionSummaryPage)))]
pub async fn list_workspace_sessions(
    State(app): Shared,
    who: Authenticated,
    Params([cwd]): Params<1>,
    Query(WorkspacePaging { cursor, size }): Query<WorkspacePaging>,
) -> Result<Json<SessionSummaryPage>> {
    if !cwd.starts_with('/') {
        return Err(Error::invalid(
            "the workspace is named by its absolute path, URL-encoded",
        ));
    }
    // A hosted session stores its folder with symbolic links resolved, an external one as given.
    let cwd = app.core.runner.resolve(who.tenant(), &cwd).unwrap_or(cwd);
    let paging = Paging {
        cursor,
        limit: size,
    };
    let page = sessions::read_page(&app, &who, paging, cwd).await?;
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
