//! Sends messages to the client, with a limit on unread bytes for every transport.

use std::{sync::Arc, time::Duration};

use agent_client_protocol::{Error as RpcError, RawJsonRpcId, RawJsonRpcMessage, TransportFrame};
use futures::channel::mpsc::UnboundedSender;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_wire::load::Held;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    hosted::rpc::{PendingRequests, Reply},
    quotas::large::MEMORY,
};

/// Writers wait while this much is unread. A larger message waits until nothing is unread.
const MAX_UNREAD_BYTES: u32 = 4 << 20;
/// A message waits as a tree, and then as text.
const COPIES: usize = 2;

pub struct Peer {
    frames: UnboundedSender<TransportFrame>,
    room: Semaphore,
    /// The unread bytes, as they count against the tenant's memory.
    unread: Mutex<Held>,
    /// How long a writer waits for room before the connection ends.
    pub time_limit: Duration,
    pub pending: PendingRequests,
    /// Cancelling this ends the connection.
    pub closed: CancellationToken,
}

impl Peer {
    /// Whoever drains `frames` reports each one to [`Self::delivered`].
    pub fn new(
        tenant: &str,
        frames: UnboundedSender<TransportFrame>,
        time_limit: Duration,
        closed: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            frames,
            room: Semaphore::new(MAX_UNREAD_BYTES as usize),
            unread: Mutex::new(MEMORY.nothing_yet(tenant)),
            time_limit,
            pending: PendingRequests::new(),
            closed,
        })
    }

    /// A message of this many bytes has left for the client.
    pub fn delivered(&self, bytes: usize) {
        let mut unread = self.unread.lock();
        let left = unread.bytes().saturating_sub(COPIES * bytes);
        unread.insist(left);
        self.room.add_permits(cost(bytes) as usize);
    }

    pub async fn respond(&self, id: RawJsonRpcId, reply: Reply) {
        self.send(RawJsonRpcMessage::response(id, reply)).await;
    }

    pub async fn notify(&self, method: &str, params: Value) {
        if let Ok(message) = RawJsonRpcMessage::notification(method.to_owned(), params) {
            self.send(message).await;
        }
    }

    /// Returns once the request is queued.
    pub async fn request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
    ) -> Result<SentRequest, RpcError> {
        let id = RawJsonRpcId::Str(Uuid::new_v4().to_string());
        let request = RawJsonRpcMessage::request(method.to_owned(), params, id.clone())?;
        let answer = self.pending.add(id.clone())?;
        let sent = SentRequest {
            peer: Arc::clone(self),
            id,
            answer,
        };
        self.send(request).await;
        Ok(sent)
    }

    async fn send(&self, message: RawJsonRpcMessage) {
        let frame = TransportFrame::Single(message);
        let bytes = frame.to_json().map_or(0, |text| text.len());
        let room = tokio::time::timeout(self.time_limit, self.room.acquire_many(cost(bytes)));
        match self.closed.run_until_cancelled(room).await {
            Some(Ok(Ok(room))) => {
                room.forget();
                let mut unread = self.unread.lock();
                let total = unread.bytes() + COPIES * bytes;
                unread.insist(total);
                self.frames.unbounded_send(frame).ok();
            }
            Some(_) => {
                tracing::info!("closing an ACP connection whose client does not read");
                self.closed.cancel();
            }
            None => {}
        }
    }
}

fn cost(bytes: usize) -> u32 {
    u32::try_from(bytes)
        .unwrap_or(u32::MAX)
        .min(MAX_UNREAD_BYTES)
}

pub struct SentRequest {
    peer: Arc<Peer>,
    id: RawJsonRpcId,
    answer: oneshot::Receiver<Reply>,
}

impl SentRequest {
    pub async fn answer(&mut self) -> Reply {
        match self.peer.closed.run_until_cancelled(&mut self.answer).await {
            Some(Ok(reply)) => reply,
            _ => Err(RpcError::internal_error().data("the client has disconnected")),
        }
    }

    /// Tells the client to close its dialog.
    pub async fn withdraw(self) {
        self.peer
            .notify("$/cancel_request", json!({ "requestId": self.id }))
            .await;
    }
}
