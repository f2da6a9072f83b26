//! What a connection does as a client of one session.

use std::{collections::HashMap, sync::Arc};

use agent_client_protocol::{Error as RpcError, RawJsonRpcId};
use serde_json::{Value, json};
use skillgate_engine::Mode;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{Fault, convert};
use tokio::sync::{Mutex, watch};

use super::{
    failure::{from_fault, invalid_params},
    modes::Modes,
    peer::{Peer, Reply},
    sites::Site,
};
use crate::{clients::BoundClient, hub, shell::ShellEnabled};

pub struct Seat {
    pub site: Site,
    pub peer: Arc<Peer>,
    /// As it was when the client came.
    pub session: Session,
    pub client: BoundClient,
    /// The client's requests by the prompt that answers each. Locked while one is queued, since it may end at once.
    pub prompts: Mutex<HashMap<String, RawJsonRpcId>>,
    /// The id of the last event that was passed on.
    pub passed_on: watch::Sender<u64>,
}

impl Seat {
    pub async fn take(site: Site, peer: Arc<Peer>, session: Session) -> Result<Arc<Self>, RpcError> {
        let client = site.gateway.bind_client(&site.who, &session, None).await.map_err(from_fault)?;
        Ok(Arc::new(Self { site, peer, session, client, prompts: Mutex::default(), passed_on: watch::Sender::new(0) }))
    }

    /// A session with no other client closes, even in mid-turn: nobody is left to answer for it.
    pub async fn give_up(&self) {
        self.end_prompts(Ok(json!({ "stopReason": "cancelled" }))).await;
        let Site { gateway, who } = &self.site;
        // Its client can load it on another replica.
        if gateway.hub.stopping.is_cancelled() {
            return;
        }
        let leaving = async {
            gateway.detach(who, &self.session, self.client.id()).await?;
            let is_still_there = gateway.session(who, &self.session.id).await?.instance == self.session.instance;
            let is_deserted = gateway.count_clients(who.tenant(), &self.session).await? == 0;
            if is_still_there && is_deserted && self.session.parent_id.is_empty() {
                gateway.close_session_because(who, &self.session.id, "last_client_detached").await?;
            }
            Ok::<_, Fault>(())
        };
        if let Err(fault) = leaving.await {
            tracing::debug!(%fault, "a session was not closed by its last client");
        }
    }

    /// The feed answers `request` when the turn ends.
    pub async fn prompt(&self, request: RawJsonRpcId, blocks: Vec<Value>, meta: Option<Value>) -> Result<(), RpcError> {
        let (Site { gateway, who }, session) = (&self.site, self.current().await?);
        let mut prompts = self.prompts.lock().await;
        let queued = gateway.prompt(who, &session, blocks, meta, Some(self.client.id().to_owned())).await?;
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
        Ok(self.site.gateway.cancel_turn(&self.site.who, &self.session).await?)
    }

    pub async fn set_mode(&self, mode: Mode) -> Result<Modes, RpcError> {
        let (Site { gateway, who }, session) = (&self.site, self.current().await?);
        gateway.set_mode(who, &session, mode, Some(&self.client)).await.map_err(from_fault)?;
        Ok(Modes { current: mode, ..self.modes(&session) })
    }

    pub fn modes(&self, session: &Session) -> Modes {
        let config = self.site.gateway.config();
        let of_tenant = config.tenant(self.site.who.tenant()).max_approval_mode;
        Modes {
            current: convert::mode_from_proto(session.mode()).unwrap_or_default(),
            widest: of_tenant.unwrap_or(config.max_approval_mode),
        }
    }

    pub async fn heartbeat(&self) -> Reply {
        self.site.gateway.bound_client(&self.site.who, &self.current().await?, self.client.id()).await?;
        Ok(json!({ "sessionId": self.session.id, "clientId": self.client.id(), "lastSeenAt": hub::now_millis() }))
    }

    pub async fn run_shell(&self, enabled: ShellEnabled, command: &str) -> Reply {
        let (Site { gateway, who }, session) = (&self.site, self.current().await?);
        crate::shell::validate(command).map_err(|fault| invalid_params(fault.message))?;
        let result = gateway.run_shell(enabled, who, &session, &self.client, command).await?;
        self.catch_up().await;
        Ok(json!(result))
    }

    pub async fn ask_agent(&self, method: &str, params: Value) -> Reply {
        let reply = self.site.gateway.ask_agent(&self.site.who, &self.current().await?, method, params).await;
        self.catch_up().await;
        reply
    }

    pub async fn tell_agent(&self, method: &str, params: Value) -> Result<(), RpcError> {
        self.site.gateway.tell_agent(&self.site.who, &self.current().await?, method, params).await
    }

    /// Waits until the events so far have been passed on, so that a result follows the updates that led to it.
    async fn catch_up(&self) {
        if let Ok(head) = self.site.gateway.event_head(self.site.who.tenant(), &self.session).await {
            self.passed_on.subscribe().wait_for(|id| *id >= head.last).await.ok();
        }
    }

    /// Reading the session keeps it alive.
    async fn current(&self) -> Result<Session, RpcError> {
        let session = self.site.gateway.session(&self.site.who, &self.session.id).await.map_err(from_fault)?;
        if session.instance != self.session.instance {
            return Err(from_fault(Fault::session_not_found(&session.id)));
        }
        Ok(session)
    }
}
