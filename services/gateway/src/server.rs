//! The HTTP server and its router.

use std::{convert::Infallible, io, sync::Arc};

use axum::{Router, http::Request, middleware, response::Response};
use futures::{FutureExt, future::Either};
use hyper::body::Incoming;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::{
    Gateway,
    api::{self, Gate},
    edge,
    error::Error,
    listener, shortcut,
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
        let (routes, stopping) =
            (Routes { gateway: Arc::clone(&self), router: router(Arc::clone(&self)) }, &self.hub.stopping);
        let stop = async {
            shutdown.cancelled().await;
            stopping.cancel();
        };
        let Some(tls) = &self.tls else {
            tokio::join!(stop, listener::serve(listener, None, routes, stopping));
            return Ok(());
        };
        let plain_listener = tls.take_plain_listener()?;
        tokio::join!(
            stop,
            listener::serve(listener, Some(Arc::clone(&tls.certificate)), routes.clone(), stopping),
            listener::serve(plain_listener, None, routes, stopping),
            stopping.run_until_cancelled(tls.certificate.follow_files()),
        );
        Ok(())
    }
}

#[derive(Clone)]
pub struct Routes {
    gateway: Arc<Gateway>,
    router: Router,
}

impl Routes {
    pub fn answer(&self, request: Request<Incoming>) -> impl Future<Output = Result<Response, Infallible>> + use<> {
        if shortcut::takes(&request) {
            Either::Left(shortcut::check(Arc::clone(&self.gateway), request).map(Ok))
        } else {
            Either::Right(self.router.clone().call(request))
        }
    }
}

/// Authentication also covers unknown routes.
fn router(gateway: Arc<Gateway>) -> Router {
    let behind = |gate: Gate, routes: Router<Arc<Gateway>>| {
        let edge = middleware::from_fn_with_state((Arc::clone(&gateway), gate), edge::pass);
        routes.method_not_allowed_fallback(|| async { Error::WrongMethod }).layer(edge)
    };
    behind(Gate::Public, api::router(Gate::Public))
        .merge(behind(Gate::Credential, api::router(Gate::Credential).fallback(|| async { Error::UnknownRoute })))
        .merge(behind(Gate::Own, api::router(Gate::Own)))
        .with_state(gateway)
}
