//! Liveness, readiness and capabilities.

use std::sync::OnceLock;

use axum::extract::RawQuery;
use serde_json::json;
use skillgate_wire::{ErrorCode, MAX_SESSIONS_PER_TENANT, Role};

use super::*;
use crate::{
    hosted::relay::queue::MAX_PENDING_PROMPTS,
    http::{admission::bearer, openapi},
};

/// The features that do not depend on the configuration.
const FIXED_FEATURES: &[&str] = &[
    "health",
    "capabilities",
    "session_create",
    "session_scope_override",
    "session_id_override",
    "session_close",
    "session_list",
    "session_load",
    "session_status",
    "session_events",
    "session_approval_mode_control",
    "client_identity",
    "client_heartbeat",
    "permission_vote",
    "session_permission_vote",
    "session_check_wait",
    "session_external",
    "session_check",
    "session_check_batch",
    "session_children",
    "session_grants",
    "session_skills",
    "session_tools",
    "session_mcp",
    "decision_log",
    "agent_hooks",
];

/// `?deep=1` counts one page of sessions, so that the probe stays cheap.
const COUNTED_SESSIONS: u32 = 1_000;

fn ok() -> Health {
    Health {
        status: "ok".to_owned(),
        ..Health::default()
    }
}

/// Liveness.
///
/// `?deep=1` adds counts of what the caller may list. Without a credential there are no counts.
#[utoipa::path(get, path = "/health", tag = "status", params(("deep" = Option<bool>, Query)),
    responses((status = 200, description = "The process runs", body = Health), (status = 504)))]
pub async fn get_health(
    State(app): Shared,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Json<Health>> {
    let is_deep = query.is_some_and(|query| {
        query
            .split('&')
            .any(|pair| ["deep", "deep=1", "deep=true"].contains(&pair))
    });
    let who = if is_deep {
        app.auth.authenticate(bearer(&headers)).await.ok()
    } else {
        None
    };
    let Some(who) = who.filter(|who| who.role() >= Role::User) else {
        return Ok(Json(ok()));
    };
    let paging = Paging {
        cursor: String::new(),
        limit: COUNTED_SESSIONS,
    };
    let page = sessions::read_page(&app, &who, paging, String::new()).await?;
    Ok(Json(Health {
        sessions: Some(page.sessions.len()),
        has_more_sessions: Some(!page.next_cursor.is_empty()),
        active_prompts: Some(
            app.live
                .leases
                .count_active_prompts(who.tenant(), &page.sessions)
                .await?,
        ),
        pending_permissions: Some(app.live.approvals.open_ids(&who, None).await?.len()),
        ..ok()
    }))
}

/// Readiness.
#[utoipa::path(get, path = "/ready", tag = "status",
    responses((status = 200, description = "The store and the other services answer",
        body = Health)))]
pub async fn get_readiness(State(app): Shared) -> Result<Json<Health>> {
    app.live.leases.require_open()?;
    // A service that times out is reported as unavailable too.
    let unready = |fault| Fault {
        code: ErrorCode::Unavailable,
        ..fault
    };
    (app.ready)().await.map_err(unready)?;
    Ok(Json(ok()))
}

/// Read this gateway's metrics.
///
/// They cover all tenants, so only the admin of the tenant `default` may read them.
#[utoipa::path(get, path = "/metrics", tag = "status",
    responses((status = 200, description = "Prometheus's text format", body = String,
        content_type = "text/plain")))]
pub async fn get_metrics(who: Authenticated) -> Result<impl IntoResponse> {
    who.require_operator("reading the metrics")?;
    Ok(skillgate_transport::metrics_page())
}

/// List what this gateway can do.
#[utoipa::path(get, path = "/capabilities", tag = "status",
    responses((status = 200, description = "Features and limits", body = Capabilities)))]
pub async fn get_capabilities(State(app): Shared, who: Authenticated) -> Json<Capabilities> {
    Json(Capabilities {
        v: 1,
        protocol_versions: json!({ "current": "v1", "supported": ["v1"] }),
        skillgate_version: env!("CARGO_PKG_VERSION").to_owned(),
        mode: "http-bridge".to_owned(),
        features: features(&app, who.tenant()),
        model_services: Vec::new(),
        workspace_cwd: app.core.runner.root(who.tenant()),
        policy: json!({ "permission": "first-responder" }),
        limits: json!({
            "maxPendingPromptsPerSession": MAX_PENDING_PROMPTS,
            "maxSessionsPerWorkspace": MAX_SESSIONS_PER_TENANT,
            "maxTotalSessions": null,
        }),
        transports: vec!["rest".to_owned()],
    })
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "status",
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn get_openapi() -> Response {
    static TEXT: OnceLock<String> = OnceLock::new();
    let text = TEXT.get_or_init(|| json!(openapi::build(crate::doors::routes())).to_string());
    ([(header::CONTENT_TYPE, "application/json")], text.as_str()).into_response()
}

/// Say who the caller is.
#[utoipa::path(get, path = "/me", tag = "status",
    responses((status = 200, description = "The credential's tenant, subject and role",
        body = Me)))]
pub async fn get_caller(State(app): Shared, who: Authenticated) -> Json<Me> {
    let role = match who.role() {
        Role::Admin => skillgate_api::Role::Admin,
        Role::User => skillgate_api::Role::User,
        _ => skillgate_api::Role::Agent,
    };
    Json(Me {
        tenant: who.tenant().to_owned(),
        subject: who.subject().to_owned(),
        role,
        groups: who.groups().to_vec(),
        credential_required: app.auth.credentials.are_configured(),
    })
}

fn features(app: &App, tenant: &str) -> Vec<String> {
    let hosts_agents = app.relay.hosts_agents();
    let conditional = [
        ("session_shell_command", app.shell.gate().is_ok()),
        ("session_prompt", hosts_agents),
        ("non_blocking_prompt", hosts_agents),
        ("session_cancel", hosts_agents),
        (
            "session_source",
            !app.core.config().sources_of(tenant).is_empty(),
        ),
        ("allow_origin", !app.core.config().allow_origin.is_empty()),
    ];
    let enabled = conditional
        .into_iter()
        .filter_map(|(feature, enabled)| enabled.then_some(feature));
    FIXED_FEATURES
        .iter()
        .copied()
        .chain(enabled)
        .map(str::to_owned)
        .collect()
}
