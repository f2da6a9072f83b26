//! Joining a session and leaving it.

use std::sync::Arc;

use agent_client_protocol::{Error as RpcError, RawJsonRpcId};
use async_trait::async_trait;
use serde_json::Value;
use skillgate_proto::policy::v1::{CreateSessionRequest, Session};
use skillgate_wire::Role;
use tokio_util::task::AbortOnDropHandle;

use super::{
    failure::from_fault,
    feed::{Feed, Greeting},
    peer::{Peer, Reply},
    seat::Seat,
    sites::{Running, Site},
};
use crate::{
    hosting::{AttachedEditor, Editor},
    sessions::{Location, Sharing},
};

/// The client, as the session's agent may use it.
pub struct Client {
    pub peer: Arc<Peer>,
    pub capabilities: Value,
    pub mcp_servers: Vec<Value>,
}

#[async_trait]
impl Editor for Client {
    fn capabilities(&self) -> Value {
        self.capabilities.clone()
    }

    fn mcp_servers(&self) -> Vec<Value> {
        self.mcp_servers.clone()
    }

    async fn request(&self, method: &str, params: Value) -> Reply {
        self.peer.ask(method, params).await?.answer().await
    }

    async fn notify(&self, method: &str, params: Value) {
        self.peer.notify(method, params).await;
    }
}

/// A session of a connection.
pub struct Attachment {
    pub seat: Arc<Seat>,
    feed: AbortOnDropHandle<()>,
    editor: AttachedEditor,
    running: Option<Running>,
}

impl Attachment {
    /// The feed answers `request`, so that the answer has its place among the session's updates.
    pub async fn open(
        site: Site,
        running: Option<Running>,
        client: Client,
        cwd: Option<String>,
        request: RawJsonRpcId,
    ) -> Result<Self, RpcError> {
        let location = Location::Hosted { cwd, filters_searches: false };
        let opened =
            site.gateway.open_session(&site.who, location, Sharing::Own, CreateSessionRequest::default()).await?;
        let session = opened.session.unwrap_or_default();
        let seat = Seat::take(site, Arc::clone(&client.peer), session.clone()).await?;
        Self::attend(seat, &session, running, client, Greeting::New(request)).await
    }

    /// `earlier` is this connection's seat, if it has the session already.
    pub async fn load(
        site: Site,
        client: Client,
        id: &str,
        earlier: Option<Arc<Seat>>,
        request: RawJsonRpcId,
    ) -> Result<Self, RpcError> {
        let session = site.gateway.session(&site.who, id).await.map_err(from_fault)?;
        site.who.require(Role::User, "loading a session").map_err(from_fault)?;
        let seat = match earlier {
            Some(seat) => seat,
            None => Seat::take(site, Arc::clone(&client.peer), session.clone()).await?,
        };
        Self::attend(seat, &session, None, client, Greeting::Loaded(request)).await
    }

    async fn attend(
        seat: Arc<Seat>,
        session: &Session,
        running: Option<Running>,
        client: Client,
        greeting: Greeting,
    ) -> Result<Self, RpcError> {
        let Site { gateway, who } = &seat.site;
        let frames = gateway.subscribe(who.tenant(), session, Some(0)).await.map_err(from_fault)?;
        let editor = gateway.attach_editor(who.tenant(), session, Arc::new(client));
        let feed = Feed::new(Arc::clone(&seat), seat.modes(session), greeting);
        let greeted = feed.greeted.clone();
        let feed = AbortOnDropHandle::new(tokio::spawn(feed.run(frames)));
        // The next message may be the client's last.
        greeted.cancelled().await;
        Ok(Self { seat, feed, editor, running })
    }

    pub fn has_ended(&self) -> bool {
        self.feed.is_finished()
    }

    /// Stops following the session, but stays its client.
    pub fn stop(self) -> Arc<Seat> {
        self.seat
    }

    pub async fn leave(self) {
        drop((self.feed, self.editor));
        self.seat.give_up().await;
        if let Some(running) = self.running {
            running.stop().await;
        }
    }
}
