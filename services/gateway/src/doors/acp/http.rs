//! ACP over Streamable HTTP. Each connection has an SDK server of its own, behind our checks and
//! limits.

use std::sync::{Arc, LazyLock, OnceLock};

use agent_client_protocol::{
    Channel, Error as RpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcParams, TransportFrame,
};
use agent_client_protocol_http::AcpHttpServer;
use axum::{
    Extension, Json, Router,
    body::{Body, HttpBody},
    extract::{
        FromRequest, Request, State,
        ws::{WebSocketUpgrade, rejection::WebSocketUpgradeRejection},
    },
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, channel::mpsc::UnboundedReceiver, stream};
use parking_lot::Mutex;
use skillgate_wire::{ErrorCode, load::Held};
use tokio::sync::{mpsc, watch};
use tower::ServiceExt;

use super::{
    CONNECTION_HEADER, MAX_FRAME_BYTES, PATH, SESSION_HEADER,
    connection::Connection,
    failure::invalid_request,
    hosts::{Login, SessionHost},
    peer::Peer,
    registry::ConnectionPermit,
    socket,
};
use crate::{
    auth::Authenticated,
    doors::{App, Shared, schemas},
    error::Error,
    http::extract::{Bytes, Matched},
};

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

pub struct HttpConnection {
    id: String,
    sdk: Router,
    sdk_id: OnceLock<HeaderValue>,
    peer: Arc<Peer>,
    inbox: mpsc::Sender<TransportFrame>,
    /// What the large messages count for that have been accepted, until the inbox is next empty.
    unhandled: Mutex<Vec<Arc<Held>>>,
    /// Counts the requests, and has a receiver for each one in progress.
    activity: watch::Sender<u64>,
    /// An unread stream keeps its queue after the connection ends, so it must keep the permit too.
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
        Self::Protocol(status, invalid_request(message))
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
            Self::Protocol(status, error) => {
                let body = RawJsonRpcMessage::response(RawJsonRpcId::Null, Err(error));
                (status, Json(body)).into_response()
            }
        }
    }
}

/// Send one ACP message. `initialize` opens a connection.
#[utoipa::path(post, path = "/acp", tag = "doors",
    params(
        ("Acp-Connection-Id" = Option<String>, Header, nullable = false,
            description = "From the answer to `initialize`"),
        ("Acp-Session-Id" = Option<String>, Header, nullable = false),
    ), request_body = schemas::RpcMessage,
    responses(
        (status = 200, description = "The answer to `initialize`", body = schemas::RpcMessage),
        (status = 202, description = "Accepted. Any answer comes on a stream"),
        (status = "4XX", description = "The gateway or the protocol refuses it",
            body = schemas::RpcRefusal),
        (status = 501, description = "A batch", body = schemas::RpcMessage),
    ))]
pub async fn send_acp(
    State(app): Shared,
    who: Authenticated,
    Extension(Matched { held, .. }): Extension<Matched>,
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
    let slot = connection
        .inbox
        .reserve()
        .await
        .map_err(|_| Refusal::unknown_connection())?;
    connection.unhandled.lock().extend(held.clone());
    if bypasses_sdk(&message) {
        slot.send(TransportFrame::Single(message));
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    drop((slot, message));
    let response = connection.call(Method::POST, headers, body).await;
    if let Some(held) = held.filter(|_| !response.status().is_success()) {
        let mut unhandled = connection.unhandled.lock();
        unhandled.retain(|other| !Arc::ptr_eq(other, &held));
    }
    Ok(response)
}

/// Speak ACP over a WebSocket, or follow the stream of an HTTP connection or of one of its
/// sessions.
#[utoipa::path(get, path = "/acp", tag = "doors",
    params(
        ("Acp-Connection-Id" = Option<String>, Header, nullable = false,
            description = "From the answer to `initialize`"),
        ("Acp-Session-Id" = Option<String>, Header, nullable = false),
    ),
    responses(
        (status = 101, description = "A WebSocket"),
        (status = 200, description = "One message per event",
            content_type = "text/event-stream", body = schemas::EventStream),
        (status = "4XX", description = "The gateway or the protocol refuses it",
            body = schemas::RpcRefusal),
    ))]
pub async fn follow_acp(
    State(app): Shared,
    who: Authenticated,
    Extension(Matched { link, .. }): Extension<Matched>,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    if let Ok(upgrade) = upgrade {
        return Ok(socket::accept(app, who, link, upgrade)?);
    }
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
    let response = connection.call(Method::GET, headers, Vec::new()).await;
    Ok(response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect_ok(move |event| {
            let _active = &active;
            if let Some(message) = event.strip_prefix(b"data: ") {
                connection.peer.delivered(message.trim_ascii_end().len());
            }
        }))
    }))
}

/// Close an ACP connection.
#[utoipa::path(delete, path = "/acp", tag = "doors", params(("Acp-Connection-Id" = String, Header)),
    responses(
        (status = 202, description = "The connection has left its sessions"),
        (status = "4XX", description = "The gateway or the protocol refuses it",
            body = schemas::RpcRefusal),
    ))]
pub async fn close_acp(
    State(app): Shared,
    who: Authenticated,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    let connection = find(&app, &who, &headers)?;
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
    let permit = ConnectionPermit::acquire(&app, &who)?;
    let (ours, theirs) = Channel::duplex();
    let (from_sdk, frames) = ours.into_parts();
    let theirs = Mutex::new(Some(theirs));
    let sdk =
        AcpHttpServer::new(move || theirs.lock().take().unwrap_or_else(|| Channel::duplex().0))
            .into_router();
    let (inbox, incoming) = mpsc::channel(MAX_WAITING_MESSAGES);
    let peer = Peer::new(
        who.tenant(),
        frames,
        app.core.config().acp.idle_timeout,
        app.live.stopping.child_token(),
    );
    who.cancel_when_lost(&peer.closed);
    let id = Connection::new_id();
    let connection = Arc::new(HttpConnection {
        id: id.clone(),
        sdk,
        sdk_id: OnceLock::new(),
        peer,
        inbox,
        unhandled: Mutex::default(),
        activity: watch::Sender::new(0),
        _permit: permit,
    });
    app.acp.insert(&who, &id, connection.clone());
    tokio::spawn(
        connection
            .clone()
            .serve(Login { app, who }, from_sdk, incoming),
    );

    let response = connection.call(Method::POST, headers, body).await;
    connection
        .peer
        .delivered(usize::try_from(response.size_hint().lower()).unwrap_or_default());
    Ok(([(header::SET_COOKIE, AFFINITY_COOKIE.as_str())], response).into_response())
}

impl HttpConnection {
    async fn serve(
        self: Arc<Self>,
        login: Login,
        mut from_sdk: UnboundedReceiver<TransportFrame>,
        mut inbox: mpsc::Receiver<TransportFrame>,
    ) {
        let host = SessionHost::Remote(login.clone());
        let mut has_taken_one = false;
        let mut incoming = stream::poll_fn(|task| {
            // The connection asks for a message only when it has handled the last.
            if std::mem::take(&mut has_taken_one) && inbox.is_empty() {
                self.unhandled.lock().clear();
            }
            let next = inbox.poll_recv(task);
            has_taken_one = next.is_ready();
            next
        });
        let serving =
            Connection::new(self.id.clone(), host, self.peer.clone()).serve(&mut incoming);
        let forwarding = async {
            while let Some(frame) = from_sdk.next().await {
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
        login.app.acp.remove(&login.who, &self.id);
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

    /// Passes a request to the SDK, and swaps connection ids. Clients get the gateway's id, because
    /// the answer to `initialize` must contain one before the SDK reveals its own.
    async fn call(&self, method: Method, mut headers: HeaderMap, body: Vec<u8>) -> Response {
        if let Some(id) = self.sdk_id.get() {
            headers.insert(CONNECTION_HEADER, id.clone());
        }
        let mut request = Request::new(Body::from(body));
        *request.method_mut() = method;
        *request.uri_mut() = Uri::from_static(PATH);
        *request.headers_mut() = headers;
        let Ok(mut response) = self.sdk.clone().oneshot(request).await;
        if let Some(id) = response.headers_mut().get_mut(CONNECTION_HEADER)
            && let Ok(ours) = self.id.parse()
        {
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
    let id = text(headers, &CONNECTION_HEADER).ok_or_else(missing)?;
    app.acp
        .find(who, id)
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

/// The SDK would answer these requests on their session's stream, but clients of Qwen Code's daemon
/// expect the answer on the connection's stream.
fn bypasses_sdk(message: &RawJsonRpcMessage) -> bool {
    let RawJsonRpcMessage::Request(request) = message else {
        return false;
    };
    matches!(&request.params, Some(RawJsonRpcParams::Object(map)) if map.contains_key("sessionId"))
        && (&*request.method == "session/load" || !request.method.starts_with("session/"))
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
