//! ACP over Streamable HTTP. Each connection has an SDK server of its own, behind our checks and
//! limits.

use std::sync::{Arc, LazyLock, OnceLock};

use agent_client_protocol::{
    Channel, Error as RpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcParams, TransportFrame,
};
use agent_client_protocol_http::AcpHttpServer;
use axum::{
    Json, Router,
    body::{Body, HttpBody},
    extract::{FromRequest, Request},
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, channel::mpsc::UnboundedReceiver};
use parking_lot::Mutex;
use skillgate_wire::ErrorCode;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tower::ServiceExt;

use super::{
    CONNECTION_HEADER, MAX_FRAME_BYTES, PATH, SESSION_HEADER, connection::Connection,
    hosts::SessionHost, peer::Peer, registry::ConnectionPermit,
};
use crate::{auth::Authenticated, doors::App, error::Error, http::extract::Bytes};

/// Messages accepted ahead of the one being handled. A further POST waits.
const MAX_WAITING_MESSAGES: usize = 4;

/// A connection lives in one gateway's memory. A load balancer that sticks to this cookie keeps its
/// requests there.
static AFFINITY_COOKIE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "skillgate_affinity={}; Path={PATH}; HttpOnly; SameSite=Lax",
        uuid::Uuid::new_v4().simple()
    )
});

/// One HTTP connection.
pub struct HttpConnection {
    id: String,
    sdk: Router,
    sdk_id: OnceLock<HeaderValue>,
    peer: Arc<Peer>,
    inbox: mpsc::Sender<TransportFrame>,
    /// Counts the requests, and has a receiver for each one in progress.
    activity: watch::Sender<u64>,
    /// A stream that nobody reads keeps its queue after the connection has ended, so it keeps the
    /// slot too.
    _permit: ConnectionPermit,
}

/// Why a request to `/acp` fails.
pub enum Refusal {
    Gateway(Error),
    Protocol(StatusCode, RpcError),
}

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Gateway(error.into())
    }
}

impl Refusal {
    fn new(status: StatusCode, message: &str) -> Self {
        Self::Protocol(
            status,
            RpcError::new(agent_client_protocol::ErrorCode::INVALID_REQUEST, message),
        )
    }

    fn unknown_connection() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "no such connection: it is unknown, closed, another credential's or on another gateway",
        )
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Gateway(error) => error.into_response(),
            Self::Protocol(status, error) => (
                status,
                Json(RawJsonRpcMessage::response(RawJsonRpcId::Null, Err(error))),
            )
                .into_response(),
        }
    }
}

pub async fn post(
    app: Arc<App>,
    who: Authenticated,
    request: Request,
) -> Result<Response, Refusal> {
    let headers = request.headers().clone();
    if !text(&headers, &header::CONTENT_TYPE)
        .is_some_and(|kind| kind.starts_with("application/json"))
    {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Content-Type must be application/json",
        ));
    }
    let Bytes(body) = Bytes::from_request(request, &()).await?;
    let message = single_message(&body)?;
    if matches!(&message, RawJsonRpcMessage::Request(request) if &*request.method == "initialize") {
        return open(app, who, headers, body).await;
    }
    let connection = find(&app, &who, &headers)?;
    let _active = connection.in_use();
    let place = connection
        .inbox
        .reserve()
        .await
        .map_err(|_| Refusal::unknown_connection())?;
    if is_answered_on_the_connection_stream(&message) {
        place.send(TransportFrame::Single(message));
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    drop(place);
    Ok(connection.call(Method::POST, headers, body).await)
}

pub async fn stream(
    app: Arc<App>,
    who: Authenticated,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    if !text(&headers, &header::ACCEPT).is_some_and(|accept| accept.contains("text/event-stream")) {
        return Err(Refusal::new(
            StatusCode::NOT_ACCEPTABLE,
            "Accept must name text/event-stream",
        ));
    }
    let connection = find(&app, &who, &headers)?;
    // Clients open a session's stream before they load it. It stays empty until they have.
    if let Some(id) = text(&headers, &SESSION_HEADER) {
        app.core
            .session(&who, id)
            .await
            .map_err(|fault| match fault.code {
                ErrorCode::SessionNotFound => Refusal::new(StatusCode::FORBIDDEN, &fault.message),
                _ => fault.into(),
            })?;
    }
    let active = connection.in_use();
    Ok(connection
        .call(Method::GET, headers, Vec::new())
        .await
        .map(|body| {
            Body::from_stream(body.into_data_stream().inspect_ok(move |event| {
                let _active = &active;
                if let Some(message) = event.strip_prefix(b"data: ") {
                    connection.peer.delivered(message.trim_ascii_end().len());
                }
            }))
        }))
}

/// Answers once the connection has left its sessions.
pub async fn close(
    app: &App,
    who: &Authenticated,
    headers: &HeaderMap,
) -> Result<StatusCode, Refusal> {
    let connection = find(app, who, headers)?;
    connection.peer.closed.cancel();
    connection.inbox.closed().await;
    Ok(StatusCode::ACCEPTED)
}

async fn open(
    app: Arc<App>,
    who: Authenticated,
    headers: HeaderMap,
    body: Vec<u8>,
) -> Result<Response, Refusal> {
    let permit = app
        .acp
        .reserve(&who, app.core.config().acp.max_connections, &app.quotas)?;
    let (ours, theirs) = Channel::duplex();
    let (through_sdk, frames) = ours.into_parts();
    let theirs = Mutex::new(Some(theirs));
    let sdk =
        AcpHttpServer::new(move || theirs.lock().take().unwrap_or_else(|| Channel::duplex().0))
            .into_router();
    let (inbox, incoming) = mpsc::channel(MAX_WAITING_MESSAGES);
    let peer = Peer::new(
        frames,
        app.core.config().acp.idle_timeout,
        app.live.stopping.child_token(),
    );
    who.cancel_when_lost(&peer.closed);
    let id = Connection::new_id();
    let activity = watch::Sender::new(0);
    let connection = Arc::new(HttpConnection {
        id: id.clone(),
        sdk,
        sdk_id: OnceLock::new(),
        peer,
        inbox,
        activity,
        _permit: permit,
    });
    app.acp.insert(&who, &id, Arc::clone(&connection));
    tokio::spawn(Arc::clone(&connection).serve(app, who, through_sdk, incoming));

    let response = connection.call(Method::POST, headers, body).await;
    connection
        .peer
        .delivered(usize::try_from(response.size_hint().lower()).unwrap_or_default());
    Ok(([(header::SET_COOKIE, AFFINITY_COOKIE.as_str())], response).into_response())
}

impl HttpConnection {
    async fn serve(
        self: Arc<Self>,
        app: Arc<App>,
        who: Authenticated,
        mut through_sdk: UnboundedReceiver<TransportFrame>,
        incoming: mpsc::Receiver<TransportFrame>,
    ) {
        let host = SessionHost::Here {
            app: Arc::clone(&app),
            who: who.clone(),
        };
        let mut incoming = ReceiverStream::new(incoming);
        let serving =
            Connection::new(self.id.clone(), host, Arc::clone(&self.peer)).serve(&mut incoming);
        let forwarding = async {
            while let Some(frame) = through_sdk.next().await {
                self.inbox.send(frame).await.ok();
            }
        };
        let watching = async {
            tokio::select! {
                () = forwarding => self.peer.closed.cancel(),
                () = self.idle() => self.peer.closed.cancel(),
                () = self.peer.closed.cancelled() => {}
            }
        };
        tokio::join!(serving, watching);
        app.acp.remove(&who, &self.id);
        self.call(Method::DELETE, HeaderMap::new(), Vec::new())
            .await;
    }

    /// Returns once the client has had no stream open, and sent nothing, for the idle time.
    async fn idle(&self) {
        loop {
            self.activity.closed().await;
            let requests = *self.activity.borrow();
            tokio::time::sleep(self.peer.time_limit).await;
            if self.activity.is_closed() && *self.activity.borrow() == requests {
                return;
            }
        }
    }

    /// The connection is not idle while the result is held.
    fn in_use(&self) -> watch::Receiver<u64> {
        self.activity.send_modify(|requests| *requests += 1);
        self.activity.subscribe()
    }

    /// The answer to `initialize` names the connection before the SDK reveals its id, so clients
    /// see one of ours.
    async fn call(&self, method: Method, mut headers: HeaderMap, body: Vec<u8>) -> Response {
        if let Some(id) = self.sdk_id.get() {
            headers.insert(CONNECTION_HEADER, id.clone());
        }
        let mut request = Request::new(Body::from(body));
        *request.method_mut() = method;
        *request.uri_mut() = Uri::from_static(PATH);
        *request.headers_mut() = headers;
        let Ok(mut response) = self.sdk.clone().oneshot(request).await;
        if let (Some(id), Ok(ours)) = (
            response.headers_mut().get_mut(CONNECTION_HEADER),
            self.id.parse(),
        ) {
            self.sdk_id.set(std::mem::replace(id, ours)).ok();
        }
        let status = response.status();
        if status.is_success() {
            return response;
        }
        let cause = axum::body::to_bytes(response.into_body(), MAX_FRAME_BYTES)
            .await
            .unwrap_or_default();
        Refusal::new(status, &String::from_utf8_lossy(&cause)).into_response()
    }
}

fn find(
    app: &App,
    who: &Authenticated,
    headers: &HeaderMap,
) -> Result<Arc<HttpConnection>, Refusal> {
    let missing = || {
        Refusal::new(
            StatusCode::BAD_REQUEST,
            "Acp-Connection-Id is missing: send `initialize` first",
        )
    };
    let connection = app
        .acp
        .find(who, text(headers, &CONNECTION_HEADER).ok_or_else(missing)?);
    connection
        .filter(|connection| !connection.peer.closed.is_cancelled())
        .ok_or_else(Refusal::unknown_connection)
}

fn single_message(body: &[u8]) -> Result<RawJsonRpcMessage, Refusal> {
    let unreadable = || Refusal::Protocol(StatusCode::BAD_REQUEST, RpcError::parse_error());
    match TransportFrame::parse_json(str::from_utf8(body).map_err(|_| unreadable())?) {
        TransportFrame::Single(message) => Ok(message),
        _ if body.trim_ascii_start().starts_with(b"[") => Err(Refusal::new(
            StatusCode::NOT_IMPLEMENTED,
            "batches are not supported: send one message at a time",
        )),
        TransportFrame::Malformed { error, .. } => {
            Err(Refusal::Protocol(StatusCode::BAD_REQUEST, error))
        }
        _ => Err(unreadable()),
    }
}

/// The SDK would answer these on their session's stream. Clients of Qwen's daemon wait on the
/// connection's.
fn is_answered_on_the_connection_stream(message: &RawJsonRpcMessage) -> bool {
    let RawJsonRpcMessage::Request(request) = message else {
        return false;
    };
    let names_a_session = matches!(&request.params, Some(RawJsonRpcParams::Object(map)) if map.contains_key("sessionId"));
    names_a_session
        && (&*request.method == "session/load" || !request.method.starts_with("session/"))
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
