//! One client's conversation, on any transport.
//!
//! Messages are handled in order, so a cancel never overtakes its prompt. Only requests that wait
//! for an agent or a shell command run concurrently.

use std::{pin::pin, sync::Arc};

use agent_client_protocol::{
    Error as RpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcNotification, RawJsonRpcParams,
    RawJsonRpcRequest,
    TransportFrame::{self, Malformed, Single},
};
use futures::{Stream, StreamExt};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use skillgate_wire::Fault;
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{
    attachment::{Attachment, EditorClient},
    client::SessionClient,
    failure::{invalid_params, invalid_request},
    hosts::{Login, SessionHost},
    initialize, modes,
    peer::Peer,
};
use crate::{
    error::Error,
    hosted::rpc::Reply,
    live::sessions::Leaving,
    quotas::{Lane, large::hold_trees},
};

const MAX_SESSIONS: usize = 64;
const MAX_REQUESTS_IN_FLIGHT: usize = 32;
/// Each session keeps a copy.
const MAX_CAPABILITIES_BYTES: usize = 16 << 10;

/// Never forwarded: they would let the agent use sessions of its own that no policy session covers.
const BLOCKED_METHODS: [&str; 4] = [
    "session/list",
    "session/resume",
    "session/fork",
    "session/delete",
];

pub struct Connection {
    id: String,
    host: SessionHost,
    peer: Arc<Peer>,
    /// The client's, once it has sent `initialize`.
    capabilities: Option<Value>,
    /// Oldest first.
    sessions: Vec<Attachment>,
    in_flight: JoinSet<()>,
    /// Whether to count each request against the tenant's rate limit. Over HTTP, admission already
    /// has.
    is_metered: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewSession {
    cwd: Option<String>,
    mcp_servers: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Prompt {
    prompt: Vec<Value>,
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

impl Connection {
    pub fn new_id() -> String {
        Uuid::new_v4().to_string()
    }

    pub fn new(id: String, host: SessionHost, peer: Arc<Peer>) -> Self {
        Self {
            id,
            host,
            peer,
            capabilities: None,
            sessions: Vec::new(),
            in_flight: JoinSet::new(),
            is_metered: false,
        }
    }

    pub fn metered(self) -> Self {
        Self {
            is_metered: true,
            ..self
        }
    }

    /// Returns when the client has gone and its sessions have been left.
    pub async fn serve(mut self, incoming: impl Stream<Item = TransportFrame>) {
        let closed = self.peer.closed.clone();
        let mut incoming = pin!(incoming);
        while let Some(Some(frame)) = closed.run_until_cancelled(incoming.next()).await {
            while self.in_flight.try_join_next().is_some() {}
            self.handle(frame).await;
        }
        closed.cancel();
        self.in_flight.shutdown().await;
        futures::future::join_all(
            self.sessions
                .into_iter()
                .map(|it| it.leave(Leaving::Detached)),
        )
        .await;
    }

    async fn handle(&mut self, frame: TransportFrame) {
        match frame {
            Single(RawJsonRpcMessage::Request(RawJsonRpcRequest { id, method, params })) => {
                let params = params.map_or(Value::Null, RawJsonRpcParams::into_value);
                if let Err(error) = self.request(id.clone(), &method, params).await {
                    self.peer.respond(id, Err(error)).await;
                }
            }
            Single(RawJsonRpcMessage::Notification(RawJsonRpcNotification { method, params })) => {
                let params = params.map_or(Value::Null, RawJsonRpcParams::into_value);
                if let Err(error) = self.notification(&method, params).await {
                    tracing::debug!(cause = error.message, "an ACP notification had no effect");
                }
            }
            Single(RawJsonRpcMessage::Response(response)) => self.peer.pending.resolve(response),
            Malformed { error, .. } => self.peer.respond(RawJsonRpcId::Null, Err(error)).await,
            _ => {
                self.peer
                    .respond(RawJsonRpcId::Null, Err(RpcError::invalid_request()))
                    .await
            }
        }
    }

    /// On success the answer has been sent, or will be.
    async fn request(
        &mut self,
        id: RawJsonRpcId,
        method: &str,
        params: Value,
    ) -> Result<(), RpcError> {
        if self.is_metered
            && let Some(Login { app, who }) = self.host.remote()
        {
            let lane = match method {
                "session/cancel"
                | "session/close"
                | "session/set_mode"
                | "session/set_config_option" => Lane::Control,
                _ => Lane::Work,
            };
            app.quotas
                .request(who.tenant(), lane.for_role(who.role()))
                .map_err(Error::from)?;
        }
        let result = match method {
            "initialize" => self.initialize(&params)?,
            _ if self.capabilities.is_none() => {
                return Err(invalid_request("send `initialize` first"));
            }
            "session/new" => return self.open(id, &params).await,
            "session/load" => return self.load(id, &params).await,
            "session/prompt" => {
                let Prompt { prompt, meta } = read(&params)?;
                return self.client(&params)?.prompt(id, prompt, meta).await;
            }
            "session/cancel" => self.client(&params)?.cancel().await.map(|()| json!({}))?,
            "session/close" => self.close(&params).await?,
            "session/set_mode" => self
                .client(&params)?
                .set_mode(modes::parse(text(&params, "modeId")?)?)
                .await
                .map(|_| json!({}))?,
            "session/set_config_option" if text(&params, "configId")? == modes::CONFIG_ID => {
                let modes = self
                    .client(&params)?
                    .set_mode(modes::parse(text(&params, "value")?)?)
                    .await?;
                json!({ "configOptions": modes.config_options() })
            }
            initialize::HEARTBEAT => self.client(&params)?.heartbeat().await?,
            initialize::SHELL => {
                let login = self.host.remote().ok_or(Error::ShellDisabled)?;
                // ACP reports a gateway without credentials as having its shell disabled.
                let enabled = login.app.shell.gate().map_err(|_| Error::ShellDisabled)?;
                let client = self.client(&params)?;
                let command = text(&params, "command")?.to_owned();
                return self
                    .answer_later(id, async move { client.run_shell(enabled, &command).await });
            }
            _ => {
                let client = self.recipient(method, &params)?;
                let method = method.to_owned();
                let tenant = self.host.remote().map(|login| login.who.tenant());
                let held = tenant.map(|tenant| hold_trees(tenant, [&params]));
                return self.answer_later(id, async move {
                    let _held = held;
                    client.ask_agent(&method, params).await
                });
            }
        };
        self.peer.respond(id, Ok(result)).await;
        Ok(())
    }

    async fn notification(&mut self, method: &str, params: Value) -> Result<(), RpcError> {
        match method {
            "session/cancel" => self.client(&params)?.cancel().await,
            // These refer to request ids, which the agent does not know.
            _ if method.starts_with("$/") => Ok(()),
            _ => {
                self.recipient(method, &params)?
                    .tell_agent(method, params)
                    .await
            }
        }
    }

    fn initialize(&mut self, params: &Value) -> Reply {
        if self.capabilities.is_some() {
            return Err(invalid_request("this connection is initialized already"));
        }
        let capabilities = params.get("clientCapabilities");
        let bytes = capabilities.map_or(0, |it| it.to_string().len());
        Fault::check_limit(
            "bytes of `clientCapabilities`",
            bytes,
            MAX_CAPABILITIES_BYTES,
        )
        .map_err(Error::from)?;
        self.capabilities = Some(capabilities.cloned().unwrap_or_else(|| json!({})));
        Ok(initialize::answer(&self.id, &self.host))
    }

    async fn open(&mut self, id: RawJsonRpcId, params: &Value) -> Result<(), RpcError> {
        let NewSession { cwd, mcp_servers } = read(params)?;
        self.make_room().await?;
        // Ignore a remote client's MCP servers: they would run commands on the gateway's machine,
        // and connect from it.
        let mcp_servers = mcp_servers.filter(|_| self.host.is_local());
        let editor = self.editor(mcp_servers.unwrap_or_default());
        let (login, local) = self.host.for_new_session(cwd.as_deref()).await?;
        self.sessions
            .push(Attachment::open(login, local, editor, cwd, id).await?);
        Ok(())
    }

    async fn load(&mut self, id: RawJsonRpcId, params: &Value) -> Result<(), RpcError> {
        let login = self
            .host
            .remote()
            .cloned()
            .ok_or_else(RpcError::method_not_found)?;
        let session_id = text(params, "sessionId")?;
        let earlier = self.position(session_id);
        if earlier.is_none() {
            self.make_room().await?;
        }
        let editor = self.editor(Vec::new());
        // Ends the earlier feed without leaving the session.
        let client = earlier.map(|index| self.sessions.remove(index).client);
        self.sessions
            .push(Attachment::load(login, editor, session_id, client, id).await?);
        Ok(())
    }

    async fn close(&mut self, params: &Value) -> Reply {
        let index = self
            .position(text(params, "sessionId")?)
            .ok_or_else(not_attached)?;
        self.sessions.remove(index).leave(Leaving::Closed).await;
        Ok(json!({}))
    }

    async fn make_room(&mut self) -> Result<(), RpcError> {
        let ended: Vec<_> = self
            .sessions
            .extract_if(.., |attachment| attachment.has_ended())
            .collect();
        futures::future::join_all(ended.into_iter().map(|it| it.leave(Leaving::Detached))).await;
        if self.sessions.len() >= MAX_SESSIONS {
            return Err(invalid_request(&format!(
                "this connection has {MAX_SESSIONS} sessions; close some"
            )));
        }
        Ok(())
    }

    fn editor(&self, mcp_servers: Vec<Value>) -> EditorClient {
        EditorClient {
            peer: self.peer.clone(),
            capabilities: self.capabilities.clone().unwrap_or_default(),
            mcp_servers,
        }
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.sessions
            .iter()
            .position(|attachment| attachment.client.session.id == id && !attachment.has_ended())
    }

    fn client(&self, params: &Value) -> Result<Arc<SessionClient>, RpcError> {
        self.position(text(params, "sessionId")?)
            .and_then(|index| self.sessions.get(index))
            .map(|attachment| attachment.client.clone())
            .ok_or_else(not_attached)
    }

    /// The session whose agent gets an unknown method: the one in `sessionId`, or else the newest.
    fn recipient(&self, method: &str, params: &Value) -> Result<Arc<SessionClient>, RpcError> {
        match params.get("sessionId") {
            _ if BLOCKED_METHODS.contains(&method) => Err(RpcError::method_not_found()),
            Some(_) => self.client(params),
            None => self
                .sessions
                .last()
                .map(|newest| newest.client.clone())
                .ok_or_else(RpcError::method_not_found),
        }
    }

    fn answer_later(
        &mut self,
        id: RawJsonRpcId,
        work: impl Future<Output = Reply> + Send + 'static,
    ) -> Result<(), RpcError> {
        if self.in_flight.len() >= MAX_REQUESTS_IN_FLIGHT {
            return Err(invalid_request(&format!(
                "{MAX_REQUESTS_IN_FLIGHT} requests are in flight; wait for some"
            )));
        }
        let peer = self.peer.clone();
        self.in_flight
            .spawn(async move { peer.respond(id, work.await).await });
        Ok(())
    }
}

fn not_attached() -> RpcError {
    invalid_params("no such session on this connection: it is unknown, closed, or not loaded here")
}

fn read<T: DeserializeOwned>(params: &Value) -> Result<T, RpcError> {
    serde_path_to_error::deserialize(params).map_err(|error| invalid_params(error.to_string()))
}

fn text<'a>(params: &'a Value, name: &str) -> Result<&'a str, RpcError> {
    params
        .get(name)
        .and_then(Value::as_str)
        .ok_or_else(|| invalid_params(format!("`{name}` must be a string")))
}
