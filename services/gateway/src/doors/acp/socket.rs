//! ACP over a WebSocket, one message in each text frame.
//!
//! The SDK's WebSocket server queues without limit and does not report what the client has read, so
//! only the SDK's frame type is used.

use std::sync::Arc;

use agent_client_protocol::{Error as RpcError, TransportFrame};
use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    http::HeaderValue,
    response::Response,
};
use futures::{SinkExt, StreamExt, future, stream};
use tokio::{sync::Mutex, time::timeout};

use super::{
    CONNECTION_HEADER, MAX_FRAME_BYTES,
    connection::Connection,
    duplex,
    hosts::{Login, SessionHost},
    registry::ConnectionPermit,
};
use crate::{auth::Authenticated, doors::App, error::Result};

/// Selected for a client that offers its token as another subprotocol, which must not be echoed.
const SUBPROTOCOL: &str = "qwen-ws";

pub fn accept(app: Arc<App>, who: Authenticated, upgrade: WebSocketUpgrade) -> Result<Response> {
    let permit = ConnectionPermit::acquire(&app, &who)?;
    let id = Connection::new_id();
    let header = HeaderValue::from_str(&id).ok();
    let upgrade = upgrade
        .protocols([SUBPROTOCOL])
        .max_message_size(MAX_FRAME_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    let mut response = upgrade.on_upgrade(async move |socket| {
        serve(app, who, id, socket).await;
        drop(permit);
    });
    response
        .headers_mut()
        .extend(header.map(|id| (CONNECTION_HEADER, id)));
    Ok(response)
}

async fn serve(app: Arc<App>, who: Authenticated, id: String, socket: WebSocket) {
    let time_limit = app.core.config().acp.idle_timeout;
    let closed = app.live.stopping.child_token();
    who.cancel_when_lost(&closed);
    let (writer, reader) = socket.split();
    let writer = Arc::new(Mutex::new(writer));

    // A client that is still there answers the pings, so silence means that it is gone.
    let incoming = stream::unfold(Some(reader), move |reader| async move {
        let mut reader = reader?;
        loop {
            let frame = match timeout(time_limit, reader.next()).await.ok()?? {
                Ok(Message::Text(text)) => TransportFrame::parse_json(&text),
                Ok(Message::Binary(_)) => unreadable("ACP messages are text frames".to_owned()),
                Ok(Message::Ping(_) | Message::Pong(_)) => continue,
                Ok(Message::Close(_)) => return None,
                Err(error) => return Some((unreadable(error.to_string()), None)),
            };
            return Some((frame, Some(reader)));
        }
    });
    let outgoing = futures::sink::unfold(writer.clone(), |writer, text: String| async move {
        let sent = writer.lock().await.send(Message::text(text)).await;
        sent.map(|()| writer)
    });
    let pinging = async {
        loop {
            tokio::time::sleep(time_limit / 4).await;
            let ping = Message::Ping(Default::default());
            writer.lock().await.send(ping).await.ok();
        }
    };
    let host = SessionHost::Remote(Login { app, who });
    let serving = duplex::serve(host, id, incoming, outgoing, time_limit, closed);
    future::select(Box::pin(serving), Box::pin(pinging)).await;
    timeout(duplex::CLOSE_TIMEOUT, writer.lock().await.close())
        .await
        .ok();
}

fn unreadable(cause: String) -> TransportFrame {
    TransportFrame::Malformed {
        raw: String::new(),
        error: RpcError::invalid_request().data(cause),
    }
}
