//! Liveness, readiness and capabilities.

use axum::{Json, extract::State};
use serde_json::{Value, json};

use super::Shared;
use crate::{auth::Authenticated, error::Error};

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub async fn ready(State(gateway): Shared) -> Result<Json<Value>, Error> {
    // A frozen service is as unready as a stopped one.
    let unready = |fault| skillgate_wire::Fault { code: skillgate_wire::ErrorCode::Unavailable, ..fault };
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
        "transports": ["rest"],
    }))
}
