//! JSON-RPC with an agent, a message a line.
//!
//! The SDK reads and writes each message. Its own connection is not used, because its queues and
//! lines are unbounded.

use std::sync::atomic::{AtomicI64, Ordering};

use agent_client_protocol::{RawJsonRpcId, RawJsonRpcMessage};
use serde_json::Value;
use skillgate_runner::Writer;
use tokio::{io::AsyncWriteExt, sync::mpsc};

use super::{RpcError, failure};
use crate::hosted::rpc::{PendingRequests, Reply};

/// Senders wait while the agent has this many messages to read.
const MAX_UNREAD: usize = 16;

pub struct AgentConnection {
    outgoing: mpsc::Sender<RawJsonRpcMessage>,
    next_id: AtomicI64,
    pub pending: PendingRequests,
}

impl AgentConnection {
    pub fn new(mut input: Writer) -> Self {
        let (outgoing, mut messages) = mpsc::channel::<RawJsonRpcMessage>(MAX_UNREAD);
        tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                let mut line = serde_json::to_vec(&message)?;
                line.push(b'\n');
                input.write_all(&line).await?;
            }
            std::io::Result::Ok(())
        });
        Self {
            outgoing,
            next_id: AtomicI64::new(0),
            pending: PendingRequests::new(),
        }
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        let id = RawJsonRpcId::Number(self.next_id.fetch_add(1, Ordering::Relaxed));
        let request = RawJsonRpcMessage::request(method.to_owned(), params, id.clone())?;
        let answer = self.pending.add(id)?;
        // If the agent is gone, `close` gives the answer.
        self.outgoing.send(request).await.ok();
        answer
            .await
            .unwrap_or_else(|_| Err(failure("agent_exited", "the agent is gone")))
    }

    pub async fn notify(&self, method: &str, params: Value) {
        if let Ok(notification) = RawJsonRpcMessage::notification(method.to_owned(), params) {
            self.outgoing.send(notification).await.ok();
        }
    }

    pub async fn respond(&self, id: RawJsonRpcId, reply: Reply) {
        self.outgoing
            .send(RawJsonRpcMessage::response(id, reply))
            .await
            .ok();
    }

    /// Never waits, so an agent that does not read its input cannot block our reader.
    pub fn refuse(&self, id: RawJsonRpcId, error: RpcError) {
        self.outgoing
            .try_send(RawJsonRpcMessage::response(id, Err(error)))
            .ok();
    }
}
