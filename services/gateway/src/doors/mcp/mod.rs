//! The MCP door. It is stateless, so any replica can serve a request: the credential and the path
//! identify the caller.

mod handler;
mod in_flight;
pub mod oauth;
mod skills;

use std::sync::Arc;

use axum::{
    body::Body,
    extract::State,
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use rmcp::{
    model::RequestId,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde::Deserialize;

use self::handler::Handler;
pub use self::in_flight::InFlight;
use super::{Shared, schemas};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    http::extract::{Bytes, MAX_BODY_BYTES, Params},
};

/// The members that the gateway reads before it hands a message to the SDK.
#[derive(Default, Deserialize)]
struct Envelope {
    method: String,
    params: Option<Cancellation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    request_id: Option<RequestId>,
}

// `GET` and `DELETE` get 405, which tells clients that there is no stream and no MCP session.
/// Send one MCP message, over Streamable HTTP.
///
/// The server offers the session's toolsets and skills, and checks each call.
#[utoipa::path(post, path = "/session/{id}/mcp", tag = "doors", request_body = schemas::RpcMessage,
    responses(
        (status = 200, description = "The response; for `tools/call`, a stream that ends with it",
            content((schemas::RpcMessage = "application/json"),
                (schemas::EventStream = "text/event-stream"))),
        (status = 202, description = "The notification was accepted"),
        (status = "4XX", description = "The gateway or the protocol refuses it",
            body = schemas::RpcRefusal),
    ))]
pub async fn send_mcp(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    parts: Parts,
    Bytes(body): Bytes,
) -> Result<Response> {
    let session = app.core.session(&who, &id).await?;
    // The SDK reports a malformed message.
    let Envelope { method, params } = serde_json::from_slice(&body).unwrap_or_default();
    // Without sessions of its own, the SDK drops notifications.
    if method == "notifications/cancelled"
        && let Some(request) = params.and_then(|params| params.request_id)
    {
        app.mcp_calls.cancel(&who, &session, request);
    }

    // The gateway has already checked Host and Origin. A tool call may wait long, so it gets a
    // stream with keep-alives.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(method != "tools/call")
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    app.live.leases.keep_agent_at_holder(&who, &session).await?;
    let hosted = app.relay.hosted_caller(&who, &session);
    let handler = Arc::new(Handler {
        who: who.as_agent_of(&session)?,
        app,
        session,
        hosted,
    });
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let response = service
        .handle(axum::http::Request::from_parts(parts, Body::from(body)))
        .await
        .into_response();
    let is_json = response
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return Ok(response);
    }
    // The SDK refuses some requests in bare text, with no content type.
    let status = response.status();
    let cause = axum::body::to_bytes(response.into_body(), MAX_BODY_BYTES)
        .await
        .unwrap_or_default();
    Ok((status, Error::invalid(String::from_utf8_lossy(&cause))).into_response())
}
