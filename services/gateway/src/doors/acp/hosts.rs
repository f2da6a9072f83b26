//! Where a connection's sessions live.

use std::{error::Error, path::Path, sync::Arc};

use agent_client_protocol::Error as RpcError;
use async_trait::async_trait;
use skillgate_agents::profile::PromptCapabilities;
use skillgate_config::Config;
use skillgate_wire::Door;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::{
    duplex::CLOSE_TIMEOUT,
    failure::{internal, invalid_params},
};
use crate::{auth::Authenticated, doors::App, error::to_rpc, hosted::relay::content};

/// Starts a gateway for each session of an editor on this machine, since each folder has rules of
/// its own.
#[async_trait]
pub trait LocalGateways: Send + Sync + 'static {
    /// What those gateways have in common.
    fn config(&self) -> &Config;

    /// Starts a gateway whose workspace is `folder`. The editor acts with its configured token.
    async fn start(&self, folder: &Path) -> Result<LocalGateway, Box<dyn Error + Send + Sync>>;
}

pub enum SessionHost {
    /// On the gateway that the client has connected to.
    Remote(Login),
    Local(Box<dyn LocalGateways>),
}

/// A session's gateway, and the client's identity on it.
#[derive(Clone)]
pub struct Login {
    pub app: Arc<App>,
    pub who: Authenticated,
}

impl SessionHost {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub fn remote(&self) -> Option<&Login> {
        match self {
            Self::Remote(login) => Some(login),
            Self::Local(_) => None,
        }
    }

    pub fn prompt_capabilities(&self) -> PromptCapabilities {
        match self {
            Self::Remote(Login { app, who }) => app.relay.prompt_capabilities(who.tenant()),
            Self::Local(gateways) => content::expected_capabilities(gateways.config()),
        }
    }

    pub async fn for_new_session(
        &self,
        cwd: Option<&str>,
    ) -> Result<(Login, Option<LocalGateway>), RpcError> {
        let gateways = match self {
            Self::Remote(login) => return Ok((login.clone(), None)),
            Self::Local(gateways) => gateways,
        };
        let folder = cwd.map(Path::new).filter(|folder| folder.is_absolute());
        let folder = folder.ok_or_else(|| invalid_params("`cwd` must be an absolute path"))?;
        let local = gateways
            .start(folder)
            .await
            .map_err(|error| internal(error.to_string()))?;
        let app = local.app.clone();
        let who = app
            .auth
            .authenticate(app.core.config().token.as_ref().map(|token| token.expose()))
            .await
            .map_err(to_rpc)?;
        let who = who.through(Door::Acp);
        Ok((Login { app, who }, Some(local)))
    }
}

/// A gateway that serves one session of an editor on this machine. Dropping this stops it.
pub struct LocalGateway {
    app: Arc<App>,
    stop: DropGuard,
    serving: JoinHandle<std::io::Result<()>>,
}

impl LocalGateway {
    pub(crate) fn new(app: Arc<App>, serving: JoinHandle<std::io::Result<()>>) -> Self {
        Self {
            stop: app.live.stopping.clone().drop_guard(),
            app,
            serving,
        }
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        tokio::time::timeout(CLOSE_TIMEOUT, self.serving).await.ok();
    }
}
