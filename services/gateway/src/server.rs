//! The HTTP server and the order of its layers.

use std::{io, sync::Arc};

use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    Gateway,
    api::{self, Gate},
    auth,
    error::Error,
    guards, listener, observe,
};

impl Gateway {
    /// Serves until `shutdown` and lets running turns finish. It then ends streams, waits and commands, and finishes
    /// the other requests in flight.
    pub async fn serve(self, listener: TcpListener, shutdown: CancellationToken) -> io::Result<()> {
        Arc::new(self).serve_and_drain(shutdown, |gateway, drained| gateway.serve_shared(listener, drained)).await
    }

    pub(crate) async fn serve_shared(
        self: Arc<Self>,
        listener: TcpListener,
        shutdown: CancellationToken,
    ) -> io::Result<()> {
        let (router, stopping) = (router(Arc::clone(&self)), &self.hub.stopping);
        let stop = async {
            shutdown.cancelled().await;
            stopping.cancel();
        };
        let Some(tls) = &self.tls else {
            tokio::join!(stop, listener::serve(listener, None, router, stopping));
            return Ok(());
        };
        let plain_listener = tls.take_plain_listener()?;
        tokio::join!(
            stop,
            listener::serve(listener, Some(Arc::clone(&tls.certificate)), router.clone(), stopping),
            listener::serve(plain_listener, None, router, stopping),
            stopping.run_until_cancelled(tls.certificate.follow_files()),
        );
        Ok(())
    }
}

/// From the outside in: the span, so that refusals are traced too; the Host and Origin guards; CORS, since a preflight
/// has no token; then authentication, which also covers unknown routes. The hook route refuses in its own way.
fn router(gateway: Arc<Gateway>) -> Router {
    let wrong_method = || async { Error::WrongMethod };
    let guarded = api::router(Gate::Credential)
        .fallback(|| async { Error::UnknownRoute })
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(Arc::clone(&gateway), auth::require));
    api::router(Gate::Public)
        .method_not_allowed_fallback(wrong_method)
        .merge(guarded)
        .layer(gateway.guards.cors())
        .layer(middleware::from_fn_with_state(Arc::clone(&gateway), guards::enforce))
        .merge(api::router(Gate::Own).method_not_allowed_fallback(wrong_method))
        .layer(middleware::from_fn(observe::request))
        .with_state(gateway)
}
