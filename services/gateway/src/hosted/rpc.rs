//! The JSON-RPC requests that wait for an answer, from an agent or from an editor.

use std::collections::HashMap;

use agent_client_protocol::{Error as RpcError, RawJsonRpcId, RawJsonRpcResponse};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

pub type Reply = Result<Value, RpcError>;

/// The waiters by request id or, once closed, the cause.
pub struct PendingRequests(Mutex<Result<HashMap<RawJsonRpcId, oneshot::Sender<Reply>>, RpcError>>);

impl PendingRequests {
    pub fn new() -> Self {
        Self(Mutex::new(Ok(HashMap::new())))
    }

    pub fn add(&self, id: RawJsonRpcId) -> Result<oneshot::Receiver<Reply>, RpcError> {
        let (sender, answer) = oneshot::channel();
        let mut state = self.0.lock();
        let waiting = state.as_mut().map_err(|cause| cause.clone())?;
        waiting.retain(|_, asker| !asker.is_closed());
        waiting.insert(id, sender);
        Ok(answer)
    }

    /// An answer that nobody waits for is dropped, since the request may just have been withdrawn.
    pub fn resolve(&self, response: RawJsonRpcResponse) {
        let (id, reply) = match response {
            RawJsonRpcResponse::Result { id, result } => (id, Ok(result)),
            RawJsonRpcResponse::Error { id, error } => (id, Err(error.into_acp_error())),
        };
        if let Some(asker) = self
            .0
            .lock()
            .as_mut()
            .ok()
            .and_then(|waiting| waiting.remove(&id))
        {
            asker.send(reply).ok();
        }
    }

    /// Fails every request, open or yet to come, with `cause`.
    pub fn close(&self, cause: &RpcError) {
        let waiting = std::mem::replace(&mut *self.0.lock(), Err(cause.clone()));
        for asker in waiting.unwrap_or_default().into_values() {
            asker.send(Err(cause.clone())).ok();
        }
    }
}
