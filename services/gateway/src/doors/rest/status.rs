//! Liveness, readiness and capabilities.

use axum::{
    Json,
    extract::{RawQuery, State},
    http::HeaderMap,
};
use serde_json::{Value, json};
use skillgate_proto::policy::v1::ListSessionsRequest;
use skillgate_wire::{ErrorCode, Fault, MAX_SESSIONS_PER_TENANT, Role};
use tonic::Request;

use super::Shared;
use crate::{
    auth::{self, Authenticated},
    error::Error,
    hosting::MAX_PENDING_PROMPTS,
};

/// One page, so that a probe stays cheap however many there are.
const COUNTED_SESSIONS: u32 = 1_000;

/// `?deep=1` adds counts of what the caller could list anyway, so a probe without a credential gets none.
pub async fn health(
    State(gateway): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Json<Value>, Error> {
    let is_deep =
        query.is_some_and(|query| query.split('&').any(|pair| ["deep", "deep=1", "deep=true"].contains(&pair)));
    let who = if is_deep { gateway.authenticate(auth::bearer(&headers)).await.ok() } else { None };
    let Some(who) = who.filter(|who| who.role() >= Role::User) else { return Ok(Json(json!({ "status": "ok" }))) };
    let request = ListSessionsRequest { caller: who.caller(), page_size: COUNTED_SESSIONS, ..Default::default() };
    let page = gateway.upstream.policy.sessions.list_sessions(Request::new(request)).await?.into_inner();
    Ok(Json(json!({
        "status": "ok",
        "sessions": page.sessions.len(),
        "hasMoreSessions": !page.next_cursor.is_empty(),
        "activePrompts": page.sessions.iter().filter(|session| gateway.has_active_prompt(who.tenant(), session)).count(),
        "pendingPermissions": gateway.open_request_ids(&who, None).await?.len(),
    })))
}

pub async fn ready(State(gateway): Shared) -> Result<Json<Value>, Error> {
    // A frozen service is as unready as a stopped one.
    let unready = |fault| Fault { code: ErrorCode::Unavailable, ..fault };
    (gateway.upstream.ready)().await.map_err(unready)?;
    Ok(Json(json!({ "status": "ok" })))
}

pub async fn capabilities(State(gateway): Shared, who: Authenticated) -> Json<Value> {
    Json(json!({
        "v": 1,
        "protocolVersions": { "current": "v1", "supported": ["v1"] },
        "skillgateVersion": env!("CARGO_PKG_VERSION"),
        "mode": "http-bridge",
        "features": gateway.features(),
        "modelServices": [],
        "workspaceCwd": gateway.workspaces.root(who.tenant()),
        "policy": { "permission": "first-responder" },
        "limits": {
            "maxPendingPromptsPerSession": MAX_PENDING_PROMPTS,
            "maxSessionsPerWorkspace": MAX_SESSIONS_PER_TENANT,
            "maxTotalSessions": null,
        },
        "transports": ["rest"],
    }))
}
