//! Serves clients and other gateways, and shuts down in order.

use std::{io, sync::Arc};

use skillgate_transport::{Server, ServiceTls, ServiceToken, always_ready};
use tokio::{net::TcpListener, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Gateway,
    doors::{App, acp::LocalGateway},
    hosted::forwarded::ForwardedCalls,
    http::listener,
    live::leases::held::STOP_DEADLINE,
};

/// How a gateway talks to the other gateways that share its store.
pub struct Peers {
    /// Where it serves `HostService`.
    pub listener: TcpListener,
    /// How the others reach that listener.
    pub url: String,
    pub token: ServiceToken,
    pub tls: Option<ServiceTls>,
}

impl Gateway {
    /// Serves until `shutdown`, and lets running turns finish. It then ends streams, waits and
    /// commands, and finishes the other requests in flight.
    pub async fn serve(
        mut self,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> io::Result<()> {
        let peers = self.peers.take();
        let App {
            core,
            live,
            relay,
            tenants,
            volumes,
            ..
        } = &*self.app;
        let draining = async {
            shutdown.cancelled().await;
            live.leases.drain(core.config().hosting.drain_timeout).await;
            live.stopping.cancel();
            live.leases.released().await;
            relay.context.usage.flush().await;
            Ok(())
        };
        let serving = async {
            tokio::try_join!(
                self.serve_clients(listener),
                self.serve_peers(peers),
                draining
            )
        };
        tokio::select! {
            outcome = serving => outcome.map(drop),
            never = tenants.follow() => match never {},
            never = volumes.keep_swept() => match never {},
        }
    }

    /// Serves one editor's session on this machine. It has no turns to wait for once the editor has
    /// left.
    pub fn serve_locally(self, listener: TcpListener) -> LocalGateway {
        let app = self.app.clone();
        LocalGateway::new(
            app,
            tokio::spawn(async move { self.serve_clients(listener).await }),
        )
    }

    async fn serve_clients(&self, listener: TcpListener) -> io::Result<()> {
        let stopping = &self.app.live.stopping;
        let serve = |listener, certificate| {
            listener::serve(listener, certificate, self.router.clone(), stopping)
        };
        match &self.tls {
            None => serve(listener, None).await,
            Some(tls) => {
                let plain_listener = tls.take_plain_listener()?;
                tokio::join!(
                    serve(listener, Some(tls.certificate.clone())),
                    serve(plain_listener, None),
                    stopping.run_until_cancelled(tls.certificate.follow_files())
                );
            }
        }
        Ok(())
    }

    async fn serve_peers(&self, peers: Option<Peers>) -> io::Result<()> {
        let Some(peers) = peers else {
            return Ok(());
        };
        let App {
            relay, shell, live, ..
        } = &*self.app;
        let service = Arc::new(ForwardedCalls {
            relay: Arc::clone(relay),
            shell: Arc::clone(shell),
        });
        // It always reports ready, since no other gateway could serve these calls instead.
        let serving = Server::host(&service, &peers.token)
            .with_tls(peers.tls)
            .serve(peers.listener, always_ready(), live.stopping.clone());
        // Shutdown has a deadline, since a frozen peer would never close its connection.
        tokio::select! {
            outcome = serving => outcome.map_err(io::Error::other),
            () = async { live.stopping.cancelled().await; sleep(STOP_DEADLINE).await } => Ok(()),
        }
    }
}
