//! Accepts connections and speaks HTTP on them, with a limit on each wait for a peer.

use std::{
    convert::Infallible,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::serve::Listener;
use futures::future::Abortable;
use hyper::{Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    router::Router,
    stalls::{SHUTDOWN_STALL_TIMEOUT, TimedStream},
    strangers::{Link, Strangers},
    tls::Certificate,
};

/// For the TLS handshake, and again for the header of a connection's first request.
const OPENING_DEADLINE: Duration = Duration::from_secs(10);

/// For each later header, counted from the last answer. Proxies and clients keep an idle connection
/// for 60 to 90 seconds, and this is longer so that they close it first.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);

/// How long an HTTP/2 peer may be silent before it gets a ping, and how long it then has to answer.
const PING_AFTER: Duration = Duration::from_secs(60);

/// For a request's header, which may hold a JWT of 32 KiB, and for what a connection has buffered.
const BUFFER_BYTES: usize = 64 << 10;

/// Serves until `stopping`, then until the requests in flight are answered.
pub async fn serve(
    mut listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    router: Arc<Router>,
    stopping: &CancellationToken,
) {
    let connections = TaskTracker::new();
    let strangers = Strangers::new();
    while let Some((stream, _)) = stopping
        .run_until_cancelled(Listener::accept(&mut listener))
        .await
    {
        let (link, closing) = strangers.admit().await;
        // A child token, because with a shared one all connections would contend for its lock.
        let stopping = stopping.child_token();
        let serving = open(stream, link, certificate.clone(), router.clone(), stopping);
        connections.spawn(Abortable::new(serving, closing));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn open(
    stream: TcpStream,
    link: Arc<Link>,
    certificate: Option<Arc<Certificate>>,
    router: Arc<Router>,
    stopping: CancellationToken,
) {
    if let Err(error) = stream.set_nodelay(true) {
        tracing::debug!(%error, "cannot set TCP_NODELAY");
    }
    let connection = TimedStream::new(stream, link.clone(), stopping.clone());
    let Some(certificate) = certificate else {
        return serve_http(connection, link, router, stopping).await;
    };
    // Boxed, so that the TLS state does not enlarge a plain connection's task.
    Box::pin(async move {
        match stopping
            .run_until_cancelled(timeout(OPENING_DEADLINE, certificate.handshake(connection)))
            .await
        {
            Some(Ok(Ok(secured))) => serve_http(secured, link, router, stopping).await,
            Some(Ok(Err(error))) => tracing::debug!(%error, "a TLS handshake failed"),
            Some(Err(_)) | None => {}
        }
    })
    .await;
}

async fn serve_http<Io>(io: Io, link: Arc<Link>, router: Arc<Router>, stopping: CancellationToken)
where
    Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let has_request = AtomicBool::new(false);
    let service = service_fn(|request: Request<Incoming>| {
        has_request.store(true, Ordering::Relaxed);
        let router = router.clone();
        let link = link.clone();
        let request = request.map(axum::body::Body::new);
        async move { Ok::<_, Infallible>(router.answer(request, &link).await) }
    });
    // WebSocket over HTTP/2 is not offered: no route takes CONNECT, and without the offer browsers
    // use HTTP/1.1.
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .max_buf_size(BUFFER_BYTES)
        .header_read_timeout(IDLE_DEADLINE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_send_buf_size(BUFFER_BYTES)
        .keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_AFTER);
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(io), service));
    let stays_silent_for = async |time_limit| {
        sleep(time_limit).await;
        if has_request.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };

    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = stays_silent_for(OPENING_DEADLINE) => return,
        () = stopping.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    tokio::select! {
        _ = connection => {}
        () = stays_silent_for(SHUTDOWN_STALL_TIMEOUT) => {}
    }
}
