//! Joining a session and leaving it.

use std::sync::Arc;

use agent_client_protocol::{Error as RpcError, RawJsonRpcId};
use async_trait::async_trait;
use serde_json::Value;
use skillgate_core::Sharing;
use skillgate_proto::policy::v1::{CreateSessionRequest, Session};
use skillgate_wire::Role;
use tokio_util::task::AbortOnDropHandle;

use super::{
    client::SessionClient,
    feed::{Feed, PendingOpen},
    hosts::{LocalGateway, Login},
    peer::Peer,
};
use crate::{
    error::to_rpc,
    hosted::{
        relay::editor::{AttachedEditor, Editor},
        rpc::Reply,
    },
};

/// The client, as the session's agent may use it.
pub struct EditorClient {
    pub peer: Arc<Peer>,
    pub capabilities: Value,
    pub mcp_servers: Vec<Value>,
}

#[async_trait]
impl Editor for EditorClient {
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
    pub member: Arc<SessionClient>,
    feed: AbortOnDropHandle<()>,
    editor: AttachedEditor,
    local: Option<LocalGateway>,
}

impl Attachment {
    /// The feed answers `request`, so that the answer has its place among the session's updates.
    pub async fn open(
        login: Login,
        local: Option<LocalGateway>,
        client: EditorClient,
        cwd: Option<String>,
        request: RawJsonRpcId,
    ) -> Result<Self, RpcError> {
        let core = &login.app.core;
        let workspace = core
            .hosted_workspace(&login.who, cwd.as_deref())
            .await
            .map_err(to_rpc)?;
        let opened = core
            .open_session(
                &login.who,
                workspace,
                Sharing::Own,
                CreateSessionRequest::default(),
            )
            .await
            .map_err(to_rpc)?;
        let session = opened.session.unwrap_or_default();
        let member = SessionClient::take(login, Arc::clone(&client.peer), session.clone()).await?;
        Self::attach(member, &session, local, client, PendingOpen::New(request)).await
    }

    /// `earlier` is this connection's seat, if it has the session already.
    pub async fn load(
        login: Login,
        client: EditorClient,
        id: &str,
        earlier: Option<Arc<SessionClient>>,
        request: RawJsonRpcId,
    ) -> Result<Self, RpcError> {
        let session = login
            .app
            .core
            .session(&login.who, id)
            .await
            .map_err(to_rpc)?;
        login
            .who
            .require(Role::User, "loading a session")
            .map_err(to_rpc)?;
        let member = match earlier {
            Some(member) => member,
            None => SessionClient::take(login, Arc::clone(&client.peer), session.clone()).await?,
        };
        Self::attach(member, &session, None, client, PendingOpen::Loaded(request)).await
    }

    async fn attach(
        member: Arc<SessionClient>,
        session: &Session,
        local: Option<LocalGateway>,
        client: EditorClient,
        pending_open: PendingOpen,
    ) -> Result<Self, RpcError> {
        let Login { app, who } = &member.login;
        let frames = app
            .live
            .readers
            .subscribe(who.tenant(), session, Some(0))
            .await
            .map_err(to_rpc)?;
        let editor = app
            .relay
            .attach_editor(who.tenant(), session, Arc::new(client));
        let feed = Feed::new(Arc::clone(&member), member.modes(session), pending_open);
        let opened = feed.opened.clone();
        let feed = AbortOnDropHandle::new(tokio::spawn(feed.run(frames)));
        // The next message may be the client's last.
        opened.cancelled().await;
        Ok(Self {
            member,
            feed,
            editor,
            local,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.feed.is_finished()
    }

    /// Stops following the session, but stays its client.
    pub fn stop(self) -> Arc<SessionClient> {
        self.member
    }

    pub async fn leave(self) {
        drop((self.feed, self.editor));
        self.member.leave().await;
        if let Some(local) = self.local {
            local.stop().await;
        }
    }
}
