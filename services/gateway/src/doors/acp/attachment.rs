//! Joining a session and leaving it.

use std::sync::Arc;

use agent_client_protocol::RawJsonRpcId;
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
    error::Result,
    hosted::{
        relay::editor::{AttachedEditor, Editor},
        rpc::Reply,
        volumes::Wanted,
    },
    live::sessions::Leaving,
};

/// Lets the session's agent call the ACP client.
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
        self.peer.request(method, params).await?.answer().await
    }

    async fn notify(&self, method: &str, params: Value) {
        self.peer.notify(method, params).await;
    }
}

/// A session that a connection has opened or loaded.
pub struct Attachment {
    pub client: Arc<SessionClient>,
    feed: AbortOnDropHandle<()>,
    editor: AttachedEditor,
    local: Option<LocalGateway>,
}

impl Attachment {
    /// The feed answers `request`, which keeps the answer in order with the session's updates.
    pub async fn open(
        login: Login,
        local: Option<LocalGateway>,
        editor: EditorClient,
        cwd: Option<String>,
        request: RawJsonRpcId,
    ) -> Result<Self> {
        let Login { app, who } = &login;
        let wanted = Wanted {
            cwd: cwd.as_deref(),
            ..Wanted::default()
        };
        let settings = CreateSessionRequest::default();
        let opened = app
            .volumes
            .open_session(who, wanted, Sharing::Own, settings)
            .await?;
        let session = opened.session.unwrap_or_default();
        let client = SessionClient::join(login, editor.peer.clone(), session.clone()).await?;
        Self::attach(client, &session, local, editor, PendingOpen::New(request)).await
    }

    /// `earlier` is reused if this connection has already joined the session.
    pub async fn load(
        login: Login,
        editor: EditorClient,
        id: &str,
        earlier: Option<Arc<SessionClient>>,
        request: RawJsonRpcId,
    ) -> Result<Self> {
        let session = login.app.core.session(&login.who, id).await?;
        login.who.require(Role::User, "loading a session")?;
        let client = match earlier {
            Some(client) => client,
            None => SessionClient::join(login, editor.peer.clone(), session.clone()).await?,
        };
        Self::attach(client, &session, None, editor, PendingOpen::Loaded(request)).await
    }

    async fn attach(
        client: Arc<SessionClient>,
        session: &Session,
        local: Option<LocalGateway>,
        editor: EditorClient,
        pending_open: PendingOpen,
    ) -> Result<Self> {
        let Login { app, who } = &client.login;
        let frames = app
            .live
            .readers
            .subscribe(who.tenant(), session, Some(0))
            .await?;
        let editor = app
            .relay
            .attach_editor(who.tenant(), session, Arc::new(editor));
        let feed = Feed::new(client.clone(), client.modes(session), pending_open);
        let opened = feed.opened.clone();
        let feed = AbortOnDropHandle::new(tokio::spawn(feed.run(frames)));
        // The client may disconnect after its next message, so answer this one first.
        opened.cancelled().await;
        Ok(Self {
            client,
            feed,
            editor,
            local,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.feed.is_finished()
    }

    pub async fn leave(self, how: Leaving) {
        drop((self.feed, self.editor));
        self.client.leave(how).await;
        if let Some(local) = self.local {
            local.stop().await;
        }
    }
}
