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
    error::to_rpc,
    hosted::{rpc::Reply, shell::ShellEnabled},
    live::{clients::BoundClient, sessions::LAST_CLIENT_DETACHED},
};

pub struct SessionClient {
    pub login: Login,
    pub peer: Arc<Peer>,
    /// As it was when the client came.
    pub session: Session,
    pub client: BoundClient,
    /// The client's requests by the prompt that answers each. Locked while one is queued, since it
    /// may end at once.
    pub prompts: Mutex<HashMap<String, RawJsonRpcId>>,
    /// The id of the last event that was passed on.
    pub passed_on: watch::Sender<u64>,
}

impl SessionClient {
    pub async fn take(
        login: Login,
        peer: Arc<Peer>,
        session: Session,
    ) -> Result<Arc<Self>, RpcError> {
        let client = login
            .app
            .live
            .clients
            .bind(&login.who, &session, None)
            .await
            .map_err(to_rpc)?;
        Ok(Arc::new(Self {
            login,
            peer,
            session,
            client,
            prompts: Mutex::default(),
            passed_on: watch::Sender::new(0),
        }))
    }

    /// A session with no other client closes, even in mid-turn: nobody is left to answer for it.
    pub async fn leave(&self) {
        self.end_prompts(Ok(json!({ "stopReason": "cancelled" })))
            .await;
        let Login { app, who } = &self.login;
        // Its client can load it on another replica.
        if app.live.stopping.is_cancelled() {
            return;
        }
        let leaving = async {
            app.live
                .detach(who, &self.session, self.client.id())
                .await?;
            let is_still_there =
                app.core.session(who, &self.session.id).await?.instance == self.session.instance;
            let is_deserted = app.live.clients.count(who.tenant(), &self.session).await? == 0;
            if is_still_there && is_deserted && self.session.parent_id.is_empty() {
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
        let queued = app
            .relay
            .prompt(
                who,
                &session,
                blocks,
                meta,
                Some(self.client.id().to_owned()),
            )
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
        Ok(self
            .login
            .app
            .relay
            .cancel_turn(&self.login.who, &self.session)
            .await?)
    }

    pub async fn set_mode(&self, mode: Mode) -> Result<Modes, RpcError> {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        app.live
            .set_mode(who, &session, mode, Some(&self.client))
            .await
            .map_err(to_rpc)?;
        Ok(Modes {
            current: mode,
            ..self.modes(&session)
        })
    }

    pub fn modes(&self, session: &Session) -> Modes {
        Modes {
            current: convert::mode_from_proto(session.mode()).unwrap_or_default(),
            widest: self
                .login
                .app
                .core
                .config()
                .max_mode_of(self.login.who.tenant()),
        }
    }

    pub async fn heartbeat(&self) -> Reply {
        self.login
            .app
            .live
            .clients
            .require(&self.login.who, &self.current().await?, self.client.id())
            .await?;
        Ok(
            json!({ "sessionId": self.session.id, "clientId": self.client.id(), "lastSeenAt": clock::now_millis() }),
        )
    }

    pub async fn run_shell(&self, enabled: ShellEnabled, command: &str) -> Reply {
        let Login { app, who } = &self.login;
        let session = self.current().await?;
        crate::hosted::shell::validate(command).map_err(|fault| invalid_params(fault.message))?;
        let result = app
            .shell
            .run(enabled, who, &session, &self.client, command)
            .await?;
        self.catch_up().await;
        Ok(json!(result))
    }

    pub async fn ask_agent(&self, method: &str, params: Value) -> Reply {
        let reply = self
            .login
            .app
            .relay
            .ask_agent(&self.login.who, &self.current().await?, method, params)
            .await;
        self.catch_up().await;
        reply
    }

    pub async fn tell_agent(&self, method: &str, params: Value) -> Result<(), RpcError> {
        self.login
            .app
            .relay
            .tell_agent(&self.login.who, &self.current().await?, method, params)
            .await
    }

    /// Waits until the events so far have been passed on, so that a result follows the updates that
    /// led to it.
    async fn catch_up(&self) {
        if let Ok(head) = self
            .login
            .app
            .live
            .events
            .head(self.login.who.tenant(), &self.session)
            .await
        {
            self.passed_on
                .subscribe()
                .wait_for(|id| *id >= head.last)
                .await
                .ok();
        }
    }

    /// Reading the session keeps it alive.
    async fn current(&self) -> Result<Session, RpcError> {
        let session = self
            .login
            .app
            .core
            .session(&self.login.who, &self.session.id)
            .await
            .map_err(to_rpc)?;
        if session.instance != self.session.instance {
            return Err(to_rpc(Fault::session_not_found(&session.id)));
        }
        Ok(session)
    }
}
