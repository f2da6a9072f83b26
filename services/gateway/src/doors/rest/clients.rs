//! A session's clients: joining, staying and leaving, and what they see of the session's state.

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillgate_engine::Mode;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;
use tonic::Request;
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    extract::{Body, Path, Query},
    present,
    sessions::Session,
};
use crate::{Gateway, api::schemas, auth::Authenticated, clients, error::Error, events, hub};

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
        let Some(sent) = parts.headers.get("x-qwen-client-id").filter(|sent| !sent.is_empty()) else {
            return Ok(Self(None));
        };
        let id = sent.to_str().ok().filter(|id| clients::is_well_formed(id)).ok_or(Error::MalformedClientId)?;
        Ok(Self(Some(id.to_owned())))
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SessionSummary)]
pub struct Summary {
    #[serde(flatten)]
    session: Session,
    client_count: usize,
    has_active_prompt: bool,
    is_waiting_for_permission: bool,
}

async fn summary(gateway: &Gateway, who: &Authenticated, session: proto::Session) -> Result<Summary, Error> {
    Ok(Summary {
        client_count: gateway.count_clients(who.tenant(), &session).await?,
        has_active_prompt: gateway.has_active_prompt(who.tenant(), &session).await?,
        is_waiting_for_permission: gateway.hub.has_open_approvals(&hub::key(who.tenant(), &session.instance)).await?,
        session: session.into(),
    })
}

/// Other members choose how a stored transcript is paged, and there is none.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = LoadSession)]
pub struct Load {
    #[schema(value_type = Option<schemas::Mode>)]
    approval_mode: Option<Mode>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = LoadedSession)]
pub struct Loaded {
    #[serde(flatten)]
    summary: Summary,
    attached: bool,
    client_id: String,
    #[schema(value_type = Object)]
    state: Value,
    event_epoch: String,
}

/// Join a live session as a client.
#[utoipa::path(post, path = "/session/{id}/load", tag = "clients", params(ClientId), request_body = Option<Load>,
    responses((status = 200, description = "The session, and the id of this client", body = Loaded)))]
pub async fn load(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(offered): ClientId,
    Body(body): Body<Load>,
) -> Result<Json<Loaded>, Error> {
    let mut session = gateway.session(&who, &id).await?;
    if let Some(mode) = body.approval_mode {
        gateway.set_mode(&who, &session, mode, None).await?;
        session.set_mode(convert::mode_to_proto(mode));
    }
    Ok(Json(Loaded {
        client_id: gateway.bind_client(&who, &session, offered.as_deref()).await?.id().to_owned(),
        event_epoch: gateway.event_head(who.tenant(), &session).await?.epoch,
        summary: summary(&gateway, &who, session).await?,
        attached: true,
        state: json!({}),
    }))
}

/// Leave a session.
#[utoipa::path(post, path = "/session/{id}/detach", tag = "clients", params(ClientId),
    responses((status = 204, description = "The client has left")))]
pub async fn detach(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
) -> Result<StatusCode, Error> {
    let session = gateway.session(&who, &id).await?;
    if let Some(client) = client {
        gateway.detach(&who, &session, &client).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    session_id: String,
    /// Milliseconds since 1970.
    last_seen_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
}

/// Keep a session and its client alive.
#[utoipa::path(post, path = "/session/{id}/heartbeat", tag = "clients", params(ClientId),
    responses((status = 200, description = "It is alive", body = Heartbeat)))]
pub async fn heartbeat(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
) -> Result<Json<Heartbeat>, Error> {
    let session = gateway.session(&who, &id).await?;
    let client = gateway.client_if_sent(&who, &session, client.as_deref()).await?;
    let client_id = client.map(|client| client.id().to_owned());
    Ok(Json(Heartbeat { session_id: id, last_seen_at: hub::now_millis(), client_id }))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SessionStatus)]
pub struct Status {
    #[serde(flatten)]
    summary: Summary,
    /// The open requests for approval, in the form of Qwen Code's daemon.
    #[schema(value_type = Vec<Object>)]
    pending_interactions: Vec<Value>,
    last_event_id: u64,
    event_epoch: String,
}

/// Read a session's state, and where its events stand.
#[utoipa::path(get, path = "/session/{id}/status", tag = "clients",
    responses((status = 200, description = "The state", body = Status)))]
pub async fn status(State(gateway): Shared, who: Authenticated, Path(id): Path<String>) -> Result<Json<Status>, Error> {
    let session = gateway.session(&who, &id).await?;
    events::permit_reading(&who, &session)?;
    // Read first, so that a client which subscribes from this id misses no request.
    let head = gateway.event_head(who.tenant(), &session).await?;
    let open = gateway.open_approvals(&who, Some(&session), None, usize::MAX).await?;
    Ok(Json(Status {
        summary: summary(&gateway, &who, session).await?,
        pending_interactions: open.requests.iter().map(interaction).collect(),
        last_event_id: head.last,
        event_epoch: head.epoch,
    }))
}

fn interaction(request: &Value) -> Value {
    let at = |path: &str| request.pointer(path);
    let option = |offered: &Value| json!({ "optionId": offered.get("optionId"), "kind": offered.get("kind"), "label": offered.get("name") });
    json!({
        "kind": "permission",
        "requestId": at("/requestId"),
        "sessionId": at("/sessionId"),
        "createdAt": at("/createdAt"),
        "reason": at("/reason"),
        "action": { "type": at("/tool"), "title": at("/toolCall/title"), "input": at("/toolCall/rawInput") },
        "options": at("/options").and_then(Value::as_array).into_iter().flatten().map(option).collect::<Vec<_>>(),
    })
}

/// Clients add parameters of their own, so unknown ones are ignored.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    cursor: String,
    #[serde(alias = "limit")]
    size: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = SessionSummaryPage)]
pub struct Page {
    sessions: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the caller's sessions in one folder.
#[utoipa::path(get, path = "/workspace/{cwd}/sessions", tag = "sessions",
    params(("cwd" = String, Path, description = "The folder's absolute path", pattern = "^/"), Paging),
    responses((status = 200, description = "Newest first", body = Page)))]
pub async fn list_in_workspace(
    State(gateway): Shared,
    who: Authenticated,
    Path(cwd): Path<String>,
    Query(Paging { cursor, size }): Query<Paging>,
) -> Result<Json<Page>, Error> {
    if !cwd.starts_with('/') {
        return Err(Error::invalid("the workspace is named by its absolute path, URL-encoded"));
    }
    // A hosted session's folder has its links resolved, and an external one's is as it was given.
    let cwd = gateway.workspaces.hosted(who.tenant(), Some(&cwd)).map_or(cwd, |workspace| workspace.cwd);
    let request = proto::ListSessionsRequest { caller: who.caller(), cursor, page_size: size, cwd };
    let page = gateway.upstream.policy.sessions.list_sessions(Request::new(request)).await?.into_inner();
    let summaries: Vec<_> = page.sessions.into_iter().map(|session| summary(&gateway, &who, session)).collect();
    let sessions = stream::iter(summaries).buffered(SUMMARIES_AT_ONCE).try_collect().await?;
    Ok(Json(Page { sessions, next_cursor: present(page.next_cursor) }))
}
