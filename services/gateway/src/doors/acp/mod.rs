//! The ACP door. To its clients the gateway is an agent; behind it, they are clients of sessions
//! like any other.

mod attachment;
mod client;
mod connection;
mod duplex;
mod failure;
mod feed;
mod hosts;
mod http;
mod initialize;
mod modes;
pub mod peer;
mod permission;
mod registry;
mod socket;

use std::time::Duration;

use agent_client_protocol::TransportFrame;
use axum::{
    extract::{
        Request, State,
        ws::{WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    http::{HeaderMap, HeaderName, StatusCode},
    response::Response,
};
use futures::{Sink, Stream};
use tokio_util::sync::CancellationToken;

use self::{connection::Connection, hosts::SessionHost, http::Refusal};
pub use self::{
    hosts::{LocalGateway, LocalGateways},
    registry::Registry,
};
use super::{Shared, schemas};
use crate::{auth::Authenticated, http::extract::MAX_BODY_BYTES};

pub const PATH: &str = "/acp";

/// The largest ACP message that a client may send.
pub const MAX_FRAME_BYTES: usize = MAX_BODY_BYTES;

const CONNECTION_HEADER: HeaderName = HeaderName::from_static("acp-connection-id");
const SESSION_HEADER: HeaderName = HeaderName::from_static("acp-session-id");

/// Speaks ACP to an editor on this machine, until `incoming` ends or `stop` is cancelled.
///
/// Each item of `outgoing` is one message. An editor that leaves them unread for `time_limit` is
/// given up.
pub async fn serve_editor(
    gateways: impl LocalGateways,
    incoming: impl Stream<Item = TransportFrame>,
    outgoing: impl Sink<String>,
    time_limit: Duration,
    stop: CancellationToken,
) {
    duplex::serve(
        SessionHost::Local(Box::new(gateways)),
        Connection::new_id(),
        incoming,
        outgoing,
        time_limit,
        stop,
    )
    .await;
}

/// Speak ACP over a WebSocket, or follow the stream of an HTTP connection or of one of its
/// sessions.
#[utoipa::path(get, path = "/acp", tag = "doors",
    params(
        ("Acp-Connection-Id" = Option<String>, Header, nullable = false, description = "From the answer to `initialize`"),
        ("Acp-Session-Id" = Option<String>, Header, nullable = false),
    ),
    responses(
        (status = 101, description = "A WebSocket"),
        (status = 200, description = "One message an event",
            content_type = "text/event-stream", body = schemas::EventStream),
        (status = "4XX", description = "The gateway or the protocol refuses it", body = schemas::RpcRefusal),
    ))]
pub async fn follow_acp(
    State(app): Shared,
    who: Authenticated,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    match upgrade {
        Ok(upgrade) => Ok(socket::accept(app, who, upgrade)?),
        Err(_) => http::stream(app, who, headers).await,
    }
}

/// Send one ACP message. `initialize` opens a connection.
#[utoipa::path(post, path = "/acp", tag = "doors",
    params(
        ("Acp-Connection-Id" = Option<String>, Header, nullable = false, description = "From the answer to `initialize`"),
        ("Acp-Session-Id" = Option<String>, Header, nullable = false),
    ), request_body = schemas::RpcMessage,
    responses(
        (status = 200, description = "The answer to `initialize`", body = schemas::RpcMessage),
        (status = 202, description = "Taken: any answer comes on a stream"),
        (status = "4XX", description = "The gateway or the protocol refuses it", body = schemas::RpcRefusal),
        (status = 501, description = "A batch", body = schemas::RpcMessage),
    ))]
pub async fn send_acp(
    State(app): Shared,
    who: Authenticated,
    request: Request,
) -> Result<Response, Refusal> {
    http::post(app, who, request).await
}

/// Close an ACP connection.
#[utoipa::path(delete, path = "/acp", tag = "doors", params(("Acp-Connection-Id" = String, Header)),
    responses(
        (status = 202, description = "It has left its sessions"),
        (status = "4XX", description = "The gateway or the protocol refuses it", body = schemas::RpcRefusal),
    ))]
pub async fn close_acp(
    State(app): Shared,
    who: Authenticated,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    http::close(&app, &who, &headers).await
}
