//! ACP over a WebSocket, one message in each text frame.
//!
//! The SDK's WebSocket server queues without limit and does not report what the client has read, so
//! only the SDK's frame type is used.

mod incoming;

use std::sync::Arc;

use axum::{
    extract::ws::{Message, WebSocket, WebSocketUpgrade},
    http::HeaderValue,
    response::Response,
};
use futures::{SinkExt, StreamExt, future};
use tokio::{sync::Mutex, time::timeout};

use self::incoming::Incoming;
use super::{
    CONNECTION_HEADER, MAX_FRAME_BYTES,
    connection::Connection,
    duplex,
    hosts::{Login, SessionHost},
    registry::ConnectionPermit,
};
use crate::{auth::Authenticated, doors::App, error::Result, http::strangers::Link};

/// Selected for a client that offers its token as another subprotocol, which must not be echoed.
const SUBPROTOCOL: &str = "qwen-ws";
const READ_BYTES: usize = 16 << 10;

pub fn accept(
    app: Arc<App>,
    who: Authenticated,
    link: Arc<Link>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let permit = ConnectionPermit::acquire(&app, &who)?;
    let id = Connection::new_id();
    let header = HeaderValue::from_str(&id).ok();
    let upgrade = upgrade
        .protocols([SUBPROTOCOL])
        .read_buffer_size(READ_BYTES)
        .max_message_size(MAX_FRAME_BYTES)
        .max_frame_size(MAX_FRAME_BYTES);
    let mut response = upgrade.on_upgrade(async move |socket| {
        serve(app, who, id, link, socket).await;
        drop(permit);
    });
    response
        .headers_mut()
        .extend(header.map(|id| (CONNECTION_HEADER, id)));
    Ok(response)
}

async fn serve(app: Arc<App>, who: Authenticated, id: String, link: Arc<Link>, socket: WebSocket) {
    let time_limit = app.core.config().acp.idle_timeout;
    let closed = app.live.stopping.child_token();
    who.cancel_when_lost(&closed);
    let (writer, reader) = socket.split();
    let writer = Arc::new(Mutex::new(writer));

    let incoming = Incoming::new(who.tenant(), link, reader, writer.clone()).frames(time_limit);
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
