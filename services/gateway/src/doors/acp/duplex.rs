//! A connection on a transport that is one ordered pipe each way: a WebSocket, or standard input
//! and output.

use std::{pin::pin, time::Duration};

use agent_client_protocol::TransportFrame;
use futures::{Sink, SinkExt, Stream, StreamExt, channel::mpsc, future};
use skillgate_wire::DEFAULT_TENANT;
use tokio_util::sync::CancellationToken;

use super::{connection::Connection, hosts::SessionHost, peer::Peer};

/// How long the client has to read what was queued when the connection ends.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn serve(
    host: SessionHost,
    id: String,
    incoming: impl Stream<Item = TransportFrame>,
    outgoing: impl Sink<String>,
    time_limit: Duration,
    closed: CancellationToken,
) {
    let (sender, mut frames) = mpsc::unbounded::<TransportFrame>();
    let tenant = host
        .remote()
        .map_or(DEFAULT_TENANT, |login| login.who.tenant());
    let peer = Peer::new(tenant, sender.clone(), time_limit, closed.clone());
    let writing = async {
        let mut outgoing = pin!(outgoing);
        while let Some(Ok(text)) = frames.next().await.map(|frame| frame.to_json()) {
            let bytes = text.len();
            if outgoing.send(text).await.is_err() {
                break;
            }
            peer.delivered(bytes);
        }
        closed.cancel();
    };
    let giving_up = async {
        closed.cancelled().await;
        tokio::time::sleep(CLOSE_TIMEOUT).await;
    };
    let serving = async {
        Connection::new(id, host, peer.clone())
            .metered()
            .serve(incoming)
            .await;
        sender.close_channel();
    };
    future::join(serving, future::select(pin!(writing), pin!(giving_up))).await;
}
