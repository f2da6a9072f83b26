//! Liveness, readiness and capabilities.

use axum::{
    Json,
    extract::{RawQuery, State},
    http::HeaderMap,
    response::IntoResponse,
};
use serde::Serialize;
use serde_json::{Value, json};
use skillgate_proto::policy::v1::ListSessionsRequest;
use skillgate_wire::{DEFAULT_TENANT, ErrorCode, Fault, MAX_SESSIONS_PER_TENANT, Role};
use tonic::Request;
use utoipa::ToSchema;

use super::Shared;
use crate::{
    auth::{self, Authenticated},
    error::Error,
    hosting::MAX_PENDING_PROMPTS,
};

/// One page, so that a probe stays cheap however many there are.
const COUNTED_SESSIONS: u32 = 1_000;

#[derive(Serialize, ToSchema)]
pub struct Health {
    /// Always `ok`.
    status: &'static str,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = HealthCounts)]
struct Counts {
    #[serde(skip_serializing_if = "Option::is_none")]
    sessions: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_more_sessions: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    active_prompts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pending_permissions: Option<usize>,
}

fn well(counts: Counts) -> Json<Health> {
    Json(Health { status: "ok", counts })
}

/// Liveness.
///
/// `?deep=1` adds counts of what the caller could list anyway, so a probe without a credential gets none.
#[utoipa::path(get, path = "/health", tag = "status", params(("deep" = Option<bool>, Query)),
    responses((status = 200, description = "The process runs", body = Health), (status = 504)))]
pub async fn health(
    State(gateway): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Json<Health>, Error> {
    let is_deep =
        query.is_some_and(|query| query.split('&').any(|pair| ["deep", "deep=1", "deep=true"].contains(&pair)));
    let who = if is_deep { gateway.authenticate(auth::bearer(&headers)).await.ok() } else { None };
    let Some(who) = who.filter(|who| who.role() >= Role::User) else { return Ok(well(Counts::default())) };
    let request = ListSessionsRequest { caller: who.caller(), page_size: COUNTED_SESSIONS, ..Default::default() };
    let page = gateway.upstream.policy.sessions.list_sessions(Request::new(request)).await?.into_inner();
    Ok(well(Counts {
        sessions: Some(page.sessions.len()),
        has_more_sessions: Some(!page.next_cursor.is_empty()),
        active_prompts: Some(gateway.count_active_prompts(who.tenant(), &page.sessions).await?),
        pending_permissions: Some(gateway.open_request_ids(&who, None).await?.len()),
    }))
}

/// Readiness.
#[utoipa::path(get, path = "/ready", tag = "status",
    responses((status = 200, description = "The store and the other services answer", body = Health)))]
pub async fn ready(State(gateway): Shared) -> Result<Json<Health>, Error> {
    gateway.leases.require_open()?;
    // A frozen service is as unready as a stopped one.
    let unready = |fault| Fault { code: ErrorCode::Unavailable, ..fault };
    (gateway.upstream.ready)().await.map_err(unready)?;
    Ok(well(Counts::default()))
}

/// Read this gateway's figures.
///
/// They are of all tenants together, so only the admin of the tenant `default` may.
#[utoipa::path(get, path = "/metrics", tag = "status",
    responses((status = 200, description = "Prometheus's text format", body = String, content_type = "text/plain")))]
pub async fn metrics(who: Authenticated) -> Result<impl IntoResponse, Error> {
    if who.tenant() != DEFAULT_TENANT || who.role() != Role::Admin {
        return Err(Fault::new(ErrorCode::Forbidden, "metrics are for the admin of the tenant `default`").into());
    }
    Ok(skillgate_wire::metrics_page())
}

/// In the form of Qwen Code's daemon.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    v: u8,
    #[schema(value_type = Object)]
    protocol_versions: Value,
    skillgate_version: &'static str,
    mode: &'static str,
    /// Only those that work as configured.
    features: Vec<&'static str>,
    model_services: Vec<String>,
    workspace_cwd: Option<String>,
    #[schema(value_type = Object)]
    policy: Value,
    #[schema(value_type = Object)]
    limits: Value,
    transports: Vec<&'static str>,
}

/// List what this gateway can do.
#[utoipa::path(get, path = "/capabilities", tag = "status",
    responses((status = 200, description = "Features and limits", body = Capabilities)))]
pub async fn capabilities(State(gateway): Shared, who: Authenticated) -> Json<Capabilities> {
    Json(Capabilities {
        v: 1,
        protocol_versions: json!({ "current": "v1", "supported": ["v1"] }),
        skillgate_version: env!("CARGO_PKG_VERSION"),
        mode: "http-bridge",
        features: gateway.features(),
        model_services: Vec::new(),
        workspace_cwd: gateway.workspaces.root(who.tenant()),
        policy: json!({ "permission": "first-responder" }),
        limits: json!({
            "maxPendingPromptsPerSession": MAX_PENDING_PROMPTS,
            "maxSessionsPerWorkspace": MAX_SESSIONS_PER_TENANT,
            "maxTotalSessions": null,
        }),
        transports: vec!["rest"],
    })
}
