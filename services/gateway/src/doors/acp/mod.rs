//! The ACP door. The gateway acts as an ACP agent, and each connection joins sessions as an
//! ordinary client.

mod attachment;
mod client;
mod connection;
mod duplex;
mod failure;
mod feed;
mod hosts;
pub mod http;
mod initialize;
mod modes;
mod peer;
mod permission;
mod registry;
mod socket;

use std::time::Duration;

use agent_client_protocol::TransportFrame;
use axum::http::HeaderName;
use futures::{Sink, Stream};
use tokio_util::sync::CancellationToken;

use self::{connection::Connection, hosts::SessionHost};
pub use self::{
    hosts::{LocalGateway, LocalGateways},
    registry::Registry,
};
use crate::http::extract::MAX_BODY_BYTES;

pub const PATH: &str = "/acp";

/// The largest ACP message that a client may send.
pub const MAX_FRAME_BYTES: usize = MAX_BODY_BYTES;

const CONNECTION_HEADER: HeaderName = HeaderName::from_static("acp-connection-id");
const SESSION_HEADER: HeaderName = HeaderName::from_static("acp-session-id");

/// Speaks ACP to an editor on this machine, until `incoming` ends or `stop` is cancelled.
///
/// Each item of `outgoing` is one message. An editor that reads none for `time_limit` is
/// disconnected.
pub async fn serve_editor(
    gateways: impl LocalGateways,
    incoming: impl Stream<Item = TransportFrame>,
    outgoing: impl Sink<String>,
    time_limit: Duration,
    stop: CancellationToken,
) {
    let host = SessionHost::Local(Box::new(gateways));
    let id = Connection::new_id();
    duplex::serve(host, id, incoming, outgoing, time_limit, stop).await;
}
