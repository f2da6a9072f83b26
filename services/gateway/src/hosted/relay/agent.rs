//! One agent process, from its start to its exit.

use std::{
    collections::HashSet,
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Arc, OnceLock},
    time::Duration,
};

use agent_client_protocol::{
    RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcParams, RawJsonRpcRequest, TransportFrame,
};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_agents::profile::{Profile, PromptCapabilities};
use skillgate_api::events::{AgentExit, EventData};
use skillgate_runner::{Pipes, Process, Reader};
use skillgate_wire::{DEFAULT_TENANT, ErrorCode, Fault};
use tokio::{
    io::AsyncReadExt,
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    sync::CancellationToken,
};

use super::{
    Hosted, RpcError, calls::Calls, connection::AgentConnection, failure, launch::Permits, set,
};
use crate::hosted::rpc::Reply;

const MAX_FRAME_BYTES: usize = 32 << 20;
const MAX_OPEN_REQUESTS: usize = 128;
const KEPT_ERROR_BYTES: usize = 600;

/// How long to wait for end of output after an exit, or for an exit after end of output.
const EXIT_GRACE: Duration = Duration::from_secs(2);

pub struct Agent {
    pub hosted: Arc<Hosted>,
    pub connection: AgentConnection,
    /// See [`Pipes::gateway_url`].
    pub gateway_url: Option<String>,
    /// The agent's own id for the session. Set once it is ready for a prompt.
    pub session_id: OnceLock<String>,
    /// Set if it was given the MCP door.
    pub has_door: OnceLock<()>,
    /// As it has declared.
    pub takes: OnceLock<PromptCapabilities>,
    pub calls: Mutex<Calls>,
    /// The editor's terminals that it has opened.
    pub terminals: Mutex<HashSet<String>>,
    /// Cancelling this ends the process.
    pub stopping: CancellationToken,
    pub gone: CancellationToken,
    request_permits: Arc<Semaphore>,
    last_use: Mutex<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Crashed,
    FrameTooLarge,
    Idle,
    Stopped,
}

impl Agent {
    pub fn supervise(
        hosted: &Arc<Hosted>,
        process: Box<dyn Process>,
        pipes: Pipes,
        permits: Permits,
    ) -> Arc<Self> {
        let agent = Arc::new(Self {
            hosted: Arc::clone(hosted),
            connection: AgentConnection::new(pipes.input),
            gateway_url: pipes.gateway_url,
            session_id: OnceLock::new(),
            has_door: OnceLock::new(),
            takes: OnceLock::new(),
            calls: Mutex::default(),
            terminals: Mutex::default(),
            stopping: hosted.ended.child_token(),
            gone: CancellationToken::new(),
            request_permits: Arc::new(Semaphore::new(MAX_OPEN_REQUESTS)),
            last_use: Mutex::new(Instant::now()),
        });
        tokio::spawn(
            agent
                .clone()
                .watch(process, pipes.output, pipes.errors, permits),
        );
        agent
    }

    pub fn profile(&self) -> &Profile {
        &self.hosted.launcher.profile
    }

    pub fn note_use(&self) {
        *self.last_use.lock() = Instant::now();
    }

    /// `params`, naming the session as the agent knows it.
    pub fn in_session(&self, mut params: Value) -> Value {
        set(&mut params, "sessionId", json!(self.session_id.get()));
        params
    }

    async fn watch(
        self: Arc<Self>,
        mut process: Box<dyn Process>,
        output: Reader,
        errors: Reader,
        permits: Permits,
    ) {
        let errors = tokio::spawn(last_errors(errors));
        let ending = tokio::select! {
            ending = self.read(output) => ending,
            // A child of the agent may keep the pipe open.
            () = async { process.wait().await.ok(); sleep(EXIT_GRACE).await } => Ending::Crashed,
            () = self.idle() => Ending::Idle,
            () = self.stopping.cancelled() => Ending::Stopped,
        };
        self.stopping.cancel();
        if ending == Ending::Crashed {
            timeout(EXIT_GRACE, process.wait()).await.ok();
        }
        let stopped = process.stop().await;
        drop((process, permits));

        let mut message = ending.explain(&stopped);
        let status = stopped.ok();
        if matches!(ending, Ending::Crashed | Ending::FrameTooLarge) {
            tracing::warn!(session = self.hosted.id(), "{message}");
        }
        if self.session_id.get().is_some() {
            let exit = AgentExit {
                session_id: self.hosted.id().to_owned(),
                reason: ending.tag().to_owned(),
                exit_code: status.and_then(|status| status.code()),
                signal_code: status.and_then(|status| status.signal()),
            };
            if !self.hosted.ended.is_cancelled() {
                self.hosted
                    .publish(EventData::AgentExited(exit), None)
                    .await;
            }
        } else if let Ok(Ok(errors)) = timeout(EXIT_GRACE, errors).await {
            // Stderr is shown only if the start failed: later it may quote files the agent read.
            message += " while starting";
            // It names the server's files, which only the operator's own tenant may learn.
            message = match self.hosted.who.tenant() {
                DEFAULT_TENANT => format!("{message}. {errors}").trim_end().to_owned(),
                _ => {
                    Fault::because(ErrorCode::Unavailable, &message, format!("{errors:?}")).message
                }
            };
        }
        self.connection
            .pending
            .close(&failure("agent_exited", message));
        self.gone.cancel();
        self.hosted
            .agent
            .lock()
            .await
            .take_if(|current| Arc::ptr_eq(current, &self));
    }

    /// Stops the agent and returns once it has been idle for too long.
    async fn idle(&self) {
        let limit = self.hosted.core().config().hosting.idle_timeout;
        loop {
            let unused = self.last_use.lock().elapsed();
            sleep(limit.saturating_sub(unused)).await;
            let _lock = self.hosted.agent.lock().await;
            if self.hosted.turn().is_some()
                || self.request_permits.available_permits() < MAX_OPEN_REQUESTS
            {
                self.note_use();
            } else if self.last_use.lock().elapsed() >= limit {
                return self.stopping.cancel();
            }
        }
    }

    /// Handles notifications in order, so a turn's updates precede its end and a flood waits in the
    /// pipe.
    async fn read(self: &Arc<Self>, output: Reader) -> Ending {
        let mut lines = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_FRAME_BYTES));
        loop {
            let line = match lines.next().await {
                Some(Ok(line)) if line.trim().is_empty() => continue,
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => return Ending::FrameTooLarge,
                Some(Err(LinesCodecError::Io(_))) | None => return Ending::Crashed,
            };
            match TransportFrame::parse_json(&line) {
                TransportFrame::Single(RawJsonRpcMessage::Response(response)) => {
                    self.connection.pending.resolve(response)
                }
                TransportFrame::Single(RawJsonRpcMessage::Request(request)) => {
                    self.take_request(request)
                }
                TransportFrame::Single(RawJsonRpcMessage::Notification(notification)) => {
                    match (&*notification.method, to_value(notification.params)) {
                        ("session/update", params) => self.take_update(params).await,
                        (method, params) => self.pass_notification(method, params).await,
                    }
                }
                TransportFrame::Malformed { error, .. } => {
                    self.connection.refuse(RawJsonRpcId::Null, error)
                }
                _ => self
                    .connection
                    .refuse(RawJsonRpcId::Null, RpcError::invalid_request()),
            }
        }
    }

    fn take_request(self: &Arc<Self>, RawJsonRpcRequest { id, method, params }: RawJsonRpcRequest) {
        let Ok(permit) = self.request_permits.clone().try_acquire_owned() else {
            let message = format!("{MAX_OPEN_REQUESTS} requests are open already");
            return self
                .connection
                .refuse(id, failure("limit_exceeded", message));
        };
        let agent = Arc::clone(self);
        tokio::spawn(async move {
            let reply = agent.answer(&method, to_value(params)).await;
            agent.connection.respond(id, reply).await;
            drop(permit);
        });
    }

    async fn answer(&self, method: &str, params: Value) -> Reply {
        match method {
            "session/request_permission" => self.answer_permission(&params).await,
            "fs/read_text_file" | "fs/write_text_file" => self.use_file(method, params).await,
            "terminal/create" => self.open_terminal(params).await,
            "terminal/output" | "terminal/wait_for_exit" | "terminal/kill" | "terminal/release" => {
                self.use_terminal(method, params).await
            }
            _ => self.pass_request(method, params).await,
        }
    }
}

impl Ending {
    fn tag(self) -> &'static str {
        match self {
            Self::Crashed => "crashed",
            Self::FrameTooLarge => "frame_too_large",
            Self::Idle => "idle",
            Self::Stopped => "stopped",
        }
    }

    fn explain(self, status: &io::Result<ExitStatus>) -> String {
        match (self, status) {
            (Self::Crashed, Ok(status)) => format!("the agent ended ({status})"),
            (Self::Crashed, Err(loss)) => loss.to_string(),
            (Self::FrameTooLarge, _) => format!(
                "the agent sent a message over {} MiB",
                MAX_FRAME_BYTES >> 20
            ),
            _ => "the agent was stopped".to_owned(),
        }
    }
}

fn to_value(params: Option<RawJsonRpcParams>) -> Value {
    params.map_or(Value::Null, RawJsonRpcParams::into_value)
}

/// Drains stderr, so that the agent never blocks on it, and returns its tail.
async fn last_errors(mut errors: Reader) -> String {
    let mut kept = Vec::new();
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = errors.read(&mut chunk).await {
        kept.extend(chunk.iter().take(length));
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
    }
    String::from_utf8_lossy(&kept).into_owned()
}
