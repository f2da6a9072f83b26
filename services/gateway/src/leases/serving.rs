//! A gateway as one of several: its port for the others, and how it drains.

use std::{io, sync::Arc, time::Duration};

use skillgate_wire::{Dialer, Server, ServiceTls, ServiceToken};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{host::Host, tenure::STOP_DEADLINE};
use crate::Gateway;

/// For this gateway's own readers to get a turn's last event. One that misses it resumes on another gateway.
const LAST_EVENTS: Duration = Duration::from_millis(500);

/// How a gateway meets the others on its store.
pub struct Peers {
    /// Where it serves `HostService`.
    pub listener: TcpListener,
    /// How the others reach that listener.
    pub url: String,
    pub token: ServiceToken,
    pub tls: Option<ServiceTls>,
}

impl Gateway {
    /// Without this, a gateway can neither pass on a call for a session that another holds, nor be passed one.
    pub fn with_peers(mut self, peers: Peers) -> Self {
        self.leases.url.clone_from(&peers.url);
        self.leases.dialer = Some(Dialer::new(peers.token.clone(), peers.tls.clone()));
        *self.leases.door.get_mut() = Some(peers);
        self
    }

    /// Runs `serving`, and cancels the token that it is given once `shutdown` has come and the turns have drained.
    pub(crate) async fn serve_and_drain<F: Future<Output = io::Result<()>>>(
        self: Arc<Self>,
        shutdown: CancellationToken,
        serving: impl FnOnce(Arc<Self>, CancellationToken) -> F,
    ) -> io::Result<()> {
        let drained = CancellationToken::new();
        let draining = async {
            shutdown.cancelled().await;
            self.drain().await;
            drained.cancel();
            timeout(STOP_DEADLINE * 2, self.leases.keepers.wait()).await.ok();
            Ok(())
        };
        tokio::try_join!(serving(Arc::clone(&self), drained.clone()), self.serve_peers(drained.clone()), draining)?;
        Ok(())
    }

    async fn serve_peers(self: &Arc<Self>, stop: CancellationToken) -> io::Result<()> {
        let peers = self.leases.door.lock().take();
        let Some(Peers { listener, token, tls, .. }) = peers else { return Ok(()) };
        let server = Server::host(&Arc::new(Host(Arc::clone(self))), &token).with_tls(tls);
        // Its health says only that it is alive: no other gateway could stand in for it.
        let serving = server.serve(listener, Arc::new(|| Box::pin(async { Ok(()) })), stop.clone());
        // A frozen gateway would never let go of its connection.
        tokio::select! {
            outcome = serving => outcome.map_err(io::Error::other),
            () = async { stop.cancelled().await; sleep(STOP_DEADLINE).await } => Ok(()),
        }
    }

    /// Readiness fails and idle leases go at once. Checks, events and votes go on, since the turns need them.
    async fn drain(&self) {
        let (leases, limit) = (&self.leases, self.config().hosting.drain_timeout);
        leases.draining.cancel();
        if leases.turns.is_empty() {
            return;
        }
        tracing::info!(turns = leases.turns.len(), "letting turns finish");
        if timeout(limit, leases.turns.wait()).await.is_err() {
            leases.overdue.cancel();
            timeout(STOP_DEADLINE * 2, leases.keepers.wait()).await.ok();
        }
        sleep(LAST_EVENTS).await;
    }
}
