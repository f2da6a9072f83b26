//! What a connection does as a client of one session.

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{Error as RpcError, RawJsonRpcId};
use serde_json::{Value, json};
use skillgate_engine::Mode;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{Fault, clock, convert};
use tokio::sync::{Mutex, watch};

use super::{failure::invalid_params, hosts::Login, modes::Modes, peer::Peer};
use crate::{
    error::Result,
    hosted::{
        rpc::Reply,
        shell::{self, ShellEnabled},
    },
    live::{
        clients::BoundClient,
        sessions::{LAST_CLIENT_DETACHED, Leaving, closes_with_its_clients},
    },
};

pub struct SessionClient {
    pub login: Login,
    pub peer: Arc<Peer>,
    /// A snapshot from when the client joined.
    pub session: Session,
    bound: BoundClient,
    /// The open `session/prompt` requests, by prompt id. Locked while a prompt is being queued,
    /// since its turn may end at once.
    pub prompts: Mutex<HashMap<String, RawJsonRpcId>>,
    pub last_forwarded_id: watch::Sender<u64>,
}

impl SessionClient {
    pub async fn join(login: Login, peer: Arc<Peer>, session: Session) -> Result<Arc<Self>> {
        let Login { app, who } = &login;
        let bound = app.live.clients.bind(who, &session, None).await?;
        Ok(Arc::new(Self {
            login,
            peer,
            session,
            bound,
            prompts: Mutex::default(),
            last_forwarded_id: watch::Sender::new(0),
        }))
    }

    pub fn id(&self) -> &str {
        self.bound.id()
    }

    /// Closes the session if this was its last client, even in mid-turn, since nobody could approve
    /// its calls.
    pub async fn leave(&self, how: Leaving) {
        self.end_prompts(Ok(json!({ "stopReason": "cancelled" })))
            .await;
        let Login { app, who } = &self.login;
        // On shutdown the session stays open, so that the client can load it on another replica.
        if app.live.stopping.is_cancelled() {
            return;
        }
        let leaving = async {
            app.live.detach(who, &self.session, self.id()).await?;
            let is_same_session =
                app.core.session(who, &self.session.id).await?.instance == self.session.instance;
            let was_last = app.live.clients.count(who.tenant(), &self.session).await? == 0;
            if is_same_session && was_last && closes_with_its_clients(&self.session, how) {
                app.live
                    .close(who, &self.session.id, LAST_CLIENT_DETACHED)
                    .await?;
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = leaving.await {
            tracing::debug!(%fault, "a session was not closed by its last client");
        }
    }

    /// The feed answers `request` when the turn ends.
    pub async fn prompt(
        &self,
        request: RawJsonRpcId,
        blocks: Vec<Value>,
        meta: Option<Value>,
    ) -> Result<(), RpcError> {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        let mut prompts = self.prompts.lock().await;
        let originator = Some(self.id().to_owned());
        let queued = app
            .relay
            .prompt(who, &session, blocks, meta, originator)
            .await?;
        prompts.insert(queued.prompt_id, request);
        Ok(())
    }

    pub async fn end_prompts(&self, reply: Reply) {
        let open = std::mem::take(&mut *self.prompts.lock().await);
        for request in open.into_values() {
            self.peer.respond(request, reply.clone()).await;
        }
    }

    pub async fn cancel(&self) -> Result<(), RpcError> {
        let Login { app, who } = &self.login;
        Ok(app.relay.cancel_turn(who, &self.session).await?)
    }

    pub async fn set_mode(&self, mode: Mode) -> Result<Modes> {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        app.live
            .set_mode(who, &session, mode, Some(&self.bound))
            .await?;
        Ok(Modes {
            current: mode,
            ..self.modes(&session)
        })
    }

    pub fn modes(&self, session: &Session) -> Modes {
        let Login { app, who } = &self.login;
        Modes {
            current: convert::mode_from_proto(session.mode()).unwrap_or_default(),
            widest: app.core.config().max_mode_of(who.tenant()),
        }
    }

    pub async fn heartbeat(&self) -> Reply {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        app.live.clients.require(who, &session, self.id()).await?;
        let now = clock::now_millis();
        Ok(json!({ "sessionId": session.id, "clientId": self.id(), "lastSeenAt": now }))
    }

    pub async fn run_shell(&self, enabled: ShellEnabled, command: &str) -> Reply {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        shell::validate(command).map_err(|fault| invalid_params(fault.message))?;
        let result = app
            .shell
            .run(enabled, who, &session, &self.bound, command)
            .await?;
        self.catch_up().await;
        Ok(json!(result))
    }

    pub async fn ask_agent(&self, method: &str, params: Value) -> Reply {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        let reply = app.relay.ask_agent(who, &session, method, params).await;
        self.catch_up().await;
        reply
    }

    pub async fn tell_agent(&self, method: &str, params: Value) -> Result<(), RpcError> {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        app.relay.tell_agent(who, &session, method, params).await
    }

    /// Waits until the events so far have been forwarded, so that a result follows the updates that
    /// led to it.
    async fn catch_up(&self) {
        let Login { app, who } = &self.login;
        if let Ok(head) = app.live.events.head(who.tenant(), &self.session).await {
            let mut forwarded = self.last_forwarded_id.subscribe();
            forwarded.wait_for(|id| *id >= head.last).await.ok();
        }
    }

    /// Reading the session keeps it alive.
    async fn current(&self) -> Result<Session> {
        let Login { app, who } = &self.login;
        let session = app.core.session(who, &self.session.id).await?;
        if session.instance != self.session.instance {
            return Err(Fault::session_not_found(&session.id).into());
        }
        Ok(session)
    }
}
