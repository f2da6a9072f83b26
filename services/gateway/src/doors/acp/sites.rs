//! Where a connection's sessions live.

use std::{error::Error, path::Path, sync::Arc};

use agent_client_protocol::Error as RpcError;
use async_trait::async_trait;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    duplex::FAREWELL,
    failure::{internal, invalid_params},
};
use crate::{Gateway, auth::Authenticated};

/// Builds a gateway for each session of an editor on this machine, since each folder has rules of its own.
#[async_trait]
pub trait LocalGateways: Send + Sync + 'static {
    /// A gateway whose workspace is `folder`, and where it is to listen. The editor acts with its configured token.
    async fn build(
        &self,
        folder: &Path,
        shutdown: &CancellationToken,
    ) -> Result<(Gateway, TcpListener), Box<dyn Error + Send + Sync>>;
}

pub enum Sites {
    /// On the gateway that the client has connected to.
    Here {
        gateway: Arc<Gateway>,
        who: Authenticated,
    },
    Local(Box<dyn LocalGateways>),
}

/// The gateway of one session, and who the client is there.
#[derive(Clone)]
pub struct Site {
    pub gateway: Arc<Gateway>,
    pub who: Authenticated,
}

/// A local gateway that is serving. Dropping this stops it.
pub struct Running {
    shutdown: DropGuard,
    serving: JoinHandle<std::io::Result<()>>,
}

impl Sites {
    pub fn are_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    pub fn here(&self) -> Option<Site> {
        let Self::Here { gateway, who } = self else { return None };
        Some(Site { gateway: Arc::clone(gateway), who: who.clone() })
    }

    pub async fn for_new_session(&self, cwd: Option<&str>) -> Result<(Site, Option<Running>), RpcError> {
        let gateways = match self {
            Self::Here { gateway, who } => return Ok((Site { gateway: Arc::clone(gateway), who: who.clone() }, None)),
            Self::Local(gateways) => gateways,
        };
        let folder = cwd.map(Path::new).filter(|folder| folder.is_absolute());
        let folder = folder.ok_or_else(|| invalid_params("`cwd` must be an absolute path"))?;
        let shutdown = CancellationToken::new();
        let (gateway, listener) =
            gateways.build(folder, &shutdown).await.map_err(|error| internal(error.to_string()))?;
        let gateway = Arc::new(gateway);
        let who = gateway.authenticate(gateway.config().token.as_ref().map(|token| token.expose())).await?;
        let serving = tokio::spawn(Arc::clone(&gateway).serve_shared(listener, shutdown.clone()));
        Ok((
            Site { gateway, who: who.through(skillgate_wire::Door::Acp) },
            Some(Running { shutdown: shutdown.drop_guard(), serving }),
        ))
    }
}

impl Running {
    pub async fn stop(self) {
        drop(self.shutdown);
        tokio::time::timeout(FAREWELL, self.serving).await.ok();
    }
}
