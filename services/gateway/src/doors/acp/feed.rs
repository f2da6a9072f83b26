//! Turns a session's events into what an ACP client expects: updates, permission requests and the ends of turns.

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{Error as RpcError, ErrorCode, RawJsonRpcId};
use futures::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use skillgate_engine::Mode;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{failure::internal, modes::Modes, permission, seat::Seat, sites::Site};
use crate::events::{Event, Frame, Subscription};

/// The request that is answered once the session's past has been told.
pub enum Greeting {
    New(RawJsonRpcId),
    Loaded(RawJsonRpcId),
}

pub struct Feed {
    seat: Arc<Seat>,
    modes: Modes,
    greeting: Option<Greeting>,
    /// Cancelled once that request has its answer.
    pub greeted: CancellationToken,
    /// Requests for approval from the past that nothing has answered yet.
    left_open: Vec<Value>,
    /// By request id. Dropping one withdraws it from the client.
    asking: HashMap<String, DropGuard>,
}

impl Feed {
    pub fn new(seat: Arc<Seat>, modes: Modes, greeting: Greeting) -> Self {
        Self {
            seat,
            modes,
            greeting: Some(greeting),
            greeted: CancellationToken::new(),
            left_open: Vec::new(),
            asking: HashMap::new(),
        }
    }

    pub async fn run(mut self, mut frames: Subscription) {
        let _at_the_latest = self.greeted.clone().drop_guard();
        let mut cause = "the gateway is shutting down".to_owned();
        while let Some(Frame { id, event, .. }) = frames.next().await {
            match event.kind.as_str() {
                "session_closed" => cause = "the session was closed".to_owned(),
                "stream_error" => cause = field(&event.data, "error").to_owned(),
                "client_evicted" => cause = "the client fell too far behind the session's events".to_owned(),
                _ => {}
            }
            // A client that has missed events may be waiting for one of them.
            let is_cut_off =
                matches!(event.kind.as_str(), "client_evicted" | "stream_error") && self.greeting.is_none();
            if self.greeting.is_some() {
                self.recall(event).await
            } else {
                self.pass_on(event).await
            }
            self.seat.passed_on.send_modify(|last| *last = id.unwrap_or(*last));
            if is_cut_off {
                self.seat.end_prompts(Err(internal(&cause))).await;
                self.seat.peer.closed.cancel();
            }
        }
        self.seat.passed_on.send_replace(u64::MAX);
        self.seat.end_prompts(Err(internal(&cause))).await;
        if let Some(Greeting::New(request) | Greeting::Loaded(request)) = self.greeting {
            self.seat.peer.respond(request, Err(internal(cause))).await;
        }
    }

    /// Of the past, a client is told the conversation and what still waits for an answer.
    async fn recall(&mut self, event: Event) {
        match event.kind.as_str() {
            "session_update" if update_kind(&event) != "shell_output" => self.forward_update(event.data).await,
            "permission_request" => self.left_open.push(event.data),
            "permission_resolved" => self.left_open.retain(|open| open.get("requestId") != event.data.get("requestId")),
            "turn_complete" | "turn_error" => self.end_turn(event).await,
            "replay_complete" => self.greet().await,
            _ => {}
        }
    }

    async fn greet(&mut self) {
        let Seat { site: Site { gateway, who }, peer, session, .. } = &*self.seat;
        let (modes, options) = (self.modes.state(), self.modes.config_options());
        let (request, result) = match self.greeting.take() {
            Some(Greeting::New(id)) => {
                (id, json!({ "sessionId": session.id, "modes": modes, "configOptions": options }))
            }
            Some(Greeting::Loaded(id)) => (id, json!({ "modes": modes, "configOptions": options })),
            None => return,
        };
        peer.respond(request, Ok(result)).await;
        match gateway.available_commands(who, session).await {
            Ok(all) => {
                self.update(json!({ "sessionUpdate": "available_commands_update", "availableCommands": all })).await
            }
            Err(error) => tracing::warn!(%error, "cannot list a session's skills"),
        }
        for request in std::mem::take(&mut self.left_open) {
            self.ask(request).await;
        }
        self.greeted.cancel();
    }

    async fn pass_on(&mut self, event: Event) {
        let is_own = event.originator.as_deref() == Some(self.seat.client.id());
        match event.kind.as_str() {
            "session_update" => match update_kind(&event) {
                // Standard clients cannot read the shell's output, and a client shows its own prompt itself.
                "shell_output" if !is_own => {}
                "user_message_chunk" if is_own => {}
                _ => self.forward_update(event.data).await,
            },
            "permission_request" => self.ask(event.data).await,
            kind => {
                self.seat.peer.notify("_qwen/notify", self.notice(&event)).await;
                match kind {
                    "permission_resolved" => drop(self.asking.remove(field(&event.data, "requestId"))),
                    "approval_mode_changed" => self.change_mode(&event.data).await,
                    "turn_complete" | "turn_error" => self.end_turn(event).await,
                    _ => {}
                }
            }
        }
    }

    /// `sessionId` puts it on the session's HTTP stream, in order with the updates.
    fn notice(&self, event: &Event) -> Value {
        json!({ "sessionId": self.seat.session.id, "kind": event.kind, "data": event.data })
    }

    async fn forward_update(&self, data: Value) {
        self.seat.peer.notify("session/update", data).await;
    }

    async fn update(&self, update: Value) {
        self.forward_update(json!({ "sessionId": self.seat.session.id, "update": update })).await;
    }

    async fn change_mode(&mut self, change: &Value) {
        let Some(Ok(mode)) = change.get("next").map(Mode::deserialize) else { return };
        self.modes.current = mode;
        for update in self.modes.updates() {
            self.update(update).await;
        }
    }

    async fn ask(&mut self, request: Value) {
        let settled = CancellationToken::new();
        self.asking.insert(field(&request, "requestId").to_owned(), settled.clone().drop_guard());
        permission::put_to_the_client(&self.seat, request, settled).await;
    }

    async fn end_turn(&self, Event { kind, mut data, .. }: Event) {
        let Some(request) = self.seat.prompts.lock().await.remove(field(&data, "promptId")) else { return };
        let reply = if kind == "turn_complete" {
            if let Value::Object(result) = &mut data {
                result.retain(|name, _| name != "sessionId" && name != "promptId");
            }
            Ok(data)
        } else {
            let code = field(&data, "code").parse().map_or(ErrorCode::INTERNAL_ERROR, ErrorCode::new);
            Err(RpcError::new(code, field(&data, "message"))
                .data(data.get("data").filter(|data| !data.is_null()).cloned()))
        };
        self.seat.peer.respond(request, reply).await;
    }
}

fn update_kind(event: &Event) -> &str {
    event.data.get("update").map_or("", |update| field(update, "sessionUpdate"))
}

pub fn field<'a>(object: &'a Value, name: &str) -> &'a str {
    object.get(name).and_then(Value::as_str).unwrap_or_default()
}
