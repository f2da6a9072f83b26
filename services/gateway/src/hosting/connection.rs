//! JSON-RPC with an agent, a message a line.
//!
//! The SDK reads and writes each message. Its own connection is not used, because its queues and lines are unbounded.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicI64, Ordering},
};

use agent_client_protocol::{RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcResponse};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::ChildStdin,
    sync::{mpsc, oneshot},
};

use super::{RpcError, failure};

/// Senders wait while the agent has this many messages to read.
const MAX_UNREAD: usize = 16;

pub type Reply = Result<Value, RpcError>;

pub struct Connection {
    outgoing: mpsc::Sender<RawJsonRpcMessage>,
    next_id: AtomicI64,
    /// Who waits for which answer or, once the agent is gone, why it is.
    waiting: Mutex<Result<HashMap<RawJsonRpcId, oneshot::Sender<Reply>>, RpcError>>,
}

impl Connection {
    pub fn new(mut input: ChildStdin) -> Self {
        let (outgoing, mut messages) = mpsc::channel::<RawJsonRpcMessage>(MAX_UNREAD);
        tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                let mut line = serde_json::to_vec(&message)?;
                line.push(b'\n');
                input.write_all(&line).await?;
            }
            std::io::Result::Ok(())
        });
        Self { outgoing, next_id: AtomicI64::new(0), waiting: Mutex::new(Ok(HashMap::new())) }
    }

    pub async fn request(&self, method: &str, params: Value) -> Reply {
        let id = RawJsonRpcId::Number(self.next_id.fetch_add(1, Ordering::Relaxed));
        let request = RawJsonRpcMessage::request(method.to_owned(), params, id.clone())?;
        let (sender, answer) = oneshot::channel();
        match &mut *self.waiting.lock() {
            Ok(waiting) => {
                waiting.retain(|_, asker| !asker.is_closed());
                waiting.insert(id, sender);
            }
            Err(cause) => return Err(cause.clone()),
        }
        // If the agent is gone, `close` gives the answer.
        self.outgoing.send(request).await.ok();
        answer.await.unwrap_or_else(|_| Err(failure("agent_exited", "the agent is gone")))
    }

    pub async fn notify(&self, method: &str, params: Value) {
        if let Ok(notification) = RawJsonRpcMessage::notification(method.to_owned(), params) {
            self.outgoing.send(notification).await.ok();
        }
    }

    pub async fn respond(&self, id: RawJsonRpcId, reply: Reply) {
        self.outgoing.send(RawJsonRpcMessage::response(id, reply)).await.ok();
    }

    /// Never waits, so that an agent that writes and does not read cannot stop the reader.
    pub fn refuse(&self, id: RawJsonRpcId, error: RpcError) {
        self.outgoing.try_send(RawJsonRpcMessage::response(id, Err(error))).ok();
    }

    pub fn take_answer(&self, response: RawJsonRpcResponse) {
        let (id, reply) = match response {
            RawJsonRpcResponse::Result { id, result } => (id, Ok(result)),
            RawJsonRpcResponse::Error { id, error } => (id, Err(error.into_acp_error())),
        };
        if let Some(asker) = self.waiting.lock().as_mut().ok().and_then(|waiting| waiting.remove(&id)) {
            asker.send(reply).ok();
        }
    }

    /// Fails every request, open or yet to come, with `cause`.
    pub fn close(&self, cause: &RpcError) {
        let waiting = std::mem::replace(&mut *self.waiting.lock(), Err(cause.clone()));
        for asker in waiting.unwrap_or_default().into_values() {
            asker.send(Err(cause.clone())).ok();
        }
    }
}
