//! Turns a session's events into what an ACP client expects: updates, permission requests and the
//! ends of turns.

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{Error as RpcError, ErrorCode, RawJsonRpcId};
use futures::StreamExt;
use serde_json::{Value, json};
use skillgate_api::{
    ApprovalRequest,
    events::{EventData, TurnFailure, TurnResult, Update},
};
use skillgate_engine::Mode;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{client::SessionClient, failure::internal, hosts::Login, modes::Modes, permission};
use crate::live::events::{Event, Frame, Subscription};

/// The `session/new` or `session/load` request to answer once past events have been replayed.
pub enum PendingOpen {
    New(RawJsonRpcId),
    Loaded(RawJsonRpcId),
}

pub struct Feed {
    client: Arc<SessionClient>,
    modes: Modes,
    pending_open: Option<PendingOpen>,
    /// Cancelled once that request has its answer.
    pub opened: CancellationToken,
    /// Replayed requests for approval that are still open.
    unresolved: Vec<ApprovalRequest>,
    /// The requests sent to the client, by id. Dropping a guard withdraws its request.
    asking: HashMap<String, DropGuard>,
}

impl Feed {
    pub fn new(client: Arc<SessionClient>, modes: Modes, pending_open: PendingOpen) -> Self {
        Self {
            client,
            modes,
            pending_open: Some(pending_open),
            opened: CancellationToken::new(),
            unresolved: Vec::new(),
            asking: HashMap::new(),
        }
    }

    pub async fn run(mut self, mut frames: Subscription) {
        let _guard = self.opened.clone().drop_guard();
        let mut cause = "the gateway is shutting down".to_owned();
        while let Some(Frame { id, event, .. }) = frames.next().await {
            match &event.data {
                EventData::SessionClosed(_) => cause = "the session was closed".to_owned(),
                EventData::StreamError(failure) => cause.clone_from(&failure.error),
                EventData::ClientEvicted(_) => {
                    cause = "the client fell too far behind the session's events".to_owned()
                }
                _ => {}
            }
            // Disconnect a client that has missed events, or it could wait for one for ever.
            let is_cut_off = matches!(
                event.data,
                EventData::ClientEvicted(_) | EventData::StreamError(_)
            ) && self.pending_open.is_none();
            if self.pending_open.is_some() {
                self.replay(event).await
            } else {
                self.forward(event).await
            }
            self.client
                .last_forwarded_id
                .send_modify(|last| *last = id.unwrap_or(*last));
            if is_cut_off {
                self.client.end_prompts(Err(internal(&cause))).await;
                self.client.peer.closed.cancel();
            }
        }
        self.client.last_forwarded_id.send_replace(u64::MAX);
        self.client.end_prompts(Err(internal(&cause))).await;
        if let Some(PendingOpen::New(request) | PendingOpen::Loaded(request)) = self.pending_open {
            self.client
                .peer
                .respond(request, Err(internal(cause)))
                .await;
        }
    }

    /// Replays only the conversation and the open requests for approval.
    async fn replay(&mut self, event: Event) {
        match event.data {
            EventData::SessionUpdate(update) if update_kind(&update) != "shell_output" => {
                self.forward_update(json!(update)).await
            }
            EventData::PermissionRequest(request) => self.unresolved.push(request),
            EventData::PermissionResolved(resolved) => self
                .unresolved
                .retain(|open| open.request_id != resolved.request_id),
            EventData::ReplayComplete(_) => self.finish_opening().await,
            other => self.end_turn(other).await,
        }
    }

    async fn finish_opening(&mut self) {
        let SessionClient {
            login: Login { app, who },
            peer,
            session,
            ..
        } = &*self.client;
        let modes = self.modes.state();
        let options = self.modes.config_options();
        let (request, result) = match self.pending_open.take() {
            Some(PendingOpen::New(id)) => (
                id,
                json!({ "sessionId": session.id, "modes": modes, "configOptions": options }),
            ),
            Some(PendingOpen::Loaded(id)) => {
                (id, json!({ "modes": modes, "configOptions": options }))
            }
            None => return,
        };
        peer.respond(request, Ok(result)).await;
        match app.relay.available_commands(who, session).await {
            Ok(commands) => {
                let update = json!({
                    "sessionUpdate": "available_commands_update",
                    "availableCommands": commands,
                });
                self.update(update).await
            }
            Err(error) => tracing::warn!(%error, "cannot list a session's skills"),
        }
        for request in std::mem::take(&mut self.unresolved) {
            self.ask(request).await;
        }
        self.opened.cancel();
    }

    async fn forward(&mut self, event: Event) {
        let is_own = event.originator.as_deref() == Some(self.client.id());
        match event.data {
            EventData::SessionUpdate(update) => match update_kind(&update) {
                // Standard clients cannot read the shell's output, and a client shows its own
                // prompt itself.
                "shell_output" if !is_own => {}
                "user_message_chunk" if is_own => {}
                _ => self.forward_update(json!(update)).await,
            },
            EventData::PermissionRequest(request) => self.ask(request).await,
            other => {
                // `sessionId` puts it on the session's HTTP stream, in order with the updates.
                let notice = json!({
                    "sessionId": self.client.session.id,
                    "kind": other.kind(),
                    "data": json!(other).get("data"),
                });
                self.client.peer.notify("_qwen/notify", notice).await;
                match other {
                    EventData::PermissionResolved(resolved) => {
                        drop(self.asking.remove(&resolved.request_id))
                    }
                    EventData::ApprovalModeChanged(change) => self.change_mode(change.next).await,
                    other => self.end_turn(other).await,
                }
            }
        }
    }

    async fn forward_update(&self, data: Value) {
        self.client.peer.notify("session/update", data).await;
    }

    async fn update(&self, update: Value) {
        self.forward_update(json!({ "sessionId": self.client.session.id, "update": update }))
            .await;
    }

    async fn change_mode(&mut self, mode: Mode) {
        self.modes.current = mode;
        for update in self.modes.updates() {
            self.update(update).await;
        }
    }

    async fn ask(&mut self, request: ApprovalRequest) {
        // The editor's user is the one who asked.
        if !request.approvers.is_empty() {
            let text = format!("Skillgate is waiting: {}", request.reason);
            let content =
                json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
            let id = request.tool_call.get("toolCallId");
            let update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "content": content });
            return self.update(update).await;
        }
        let settled = CancellationToken::new();
        self.asking
            .insert(request.request_id.clone(), settled.clone().drop_guard());
        permission::ask(&self.client, request, settled).await;
    }

    /// If the event ends a turn that this client started, answers its `session/prompt`.
    async fn end_turn(&self, event: EventData) {
        let (prompt_id, reply) = match event {
            EventData::TurnComplete(TurnResult {
                prompt_id,
                stop_reason,
                mut rest,
                ..
            }) => {
                rest.insert("stopReason".to_owned(), stop_reason.into());
                (prompt_id, Ok(rest.into()))
            }
            EventData::TurnError(TurnFailure {
                prompt_id,
                code,
                message,
                data,
                ..
            }) => {
                let code = code
                    .parse()
                    .map_or(ErrorCode::INTERNAL_ERROR, ErrorCode::new);
                (prompt_id, Err(RpcError::new(code, message).data(data)))
            }
            _ => return,
        };
        let Some(request) = self.client.prompts.lock().await.remove(&prompt_id) else {
            return;
        };
        self.client.peer.respond(request, reply).await;
    }
}

fn update_kind(event: &Update) -> &str {
    event
        .update
        .get("sessionUpdate")
        .and_then(Value::as_str)
        .unwrap_or_default()
}
