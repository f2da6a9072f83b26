//! The MCP door. Every request stands alone, so any replica can take it: the credential and the path say who calls.

mod handler;
mod in_flight;
mod skills;

use std::sync::Arc;

use axum::{
    Extension, Router,
    body::Body,
    extract::State,
    http::{Method, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use rmcp::{
    model::RequestId,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use skillgate_wire::Door;

use self::{handler::Handler, in_flight::InFlight};
use super::rest::extract::{Bytes, MAX_BODY_BYTES, Path};
use crate::{Gateway, auth::Authenticated, error::Error};

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/session/{id}/mcp", any(serve)).layer(Extension(InFlight::default()))
}

/// What has to be known of a message before the SDK gets it.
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

async fn serve(
    State(gateway): State<Arc<Gateway>>,
    Extension(in_flight): Extension<InFlight>,
    who: Authenticated,
    Path(id): Path<String>,
    parts: Parts,
    Bytes(body): Bytes,
) -> Result<Response, Error> {
    let who = who.through(Door::Mcp);
    let session = gateway.session(&who, &id).await?;
    // This is how clients learn that there is no stream to listen to, and no MCP session to end.
    if parts.method != Method::POST {
        return Ok(([(header::ALLOW, "POST")], Error::WrongMethod).into_response());
    }
    // The SDK answers what cannot be read.
    let Envelope { method, params } = serde_json::from_slice(&body).unwrap_or_default();
    // Without sessions of its own, the SDK drops notifications.
    if let ("notifications/cancelled", Some(request)) = (&*method, params.and_then(|params| params.request_id)) {
        in_flight.cancel(&who, &session, request);
    }

    // The gateway's guards have seen Host and Origin. A call may wait long, so it gets a stream with keep-alives.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(method != "tools/call")
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let hosted = gateway.hosted_caller(&who, &session);
    let handler = Arc::new(Handler { who: who.as_agent_of(&session)?, gateway, session, hosted, in_flight });
    let service =
        StreamableHttpService::new(move || Ok(Arc::clone(&handler)), Arc::new(NeverSessionManager::default()), config);
    Ok(service.handle(axum::http::Request::from_parts(parts, Body::from(body))).await.into_response())
}
