//! Reads a WebSocket's messages within the tenant's share of memory.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use agent_client_protocol::{Error as RpcError, RawJsonRpcId, RawJsonRpcMessage, TransportFrame};
use axum::extract::ws::{Message, WebSocket};
use futures::{
    SinkExt, Stream, StreamExt,
    stream::{self, SplitSink, SplitStream},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;
use skillgate_wire::load::Held;
use tokio::{sync::Mutex, time::timeout};

use crate::{
    error::to_rpc,
    http::strangers::Link,
    quotas::large::{MEMORY, SLOW_BYTES, aside, weigh},
};

const MAX_ID_BYTES: usize = 1_024;

type Writer = Arc<Mutex<SplitSink<WebSocket, Message>>>;

pub struct Incoming {
    tenant: String,
    link: Arc<Link>,
    reader: SplitStream<WebSocket>,
    writer: Writer,
    /// The socket's buffer, which grows to the largest message and never shrinks.
    buffer: Held,
    /// The message that is being handled.
    message: Held,
}

impl Incoming {
    pub fn new(
        tenant: &str,
        link: Arc<Link>,
        reader: SplitStream<WebSocket>,
        writer: Writer,
    ) -> Self {
        Self {
            tenant: tenant.to_owned(),
            link,
            reader,
            writer,
            buffer: MEMORY.nothing_yet(tenant),
            message: MEMORY.nothing_yet(tenant),
        }
    }

    /// A client that is still there answers the pings, so silence for `time_limit` means that it is
    /// gone.
    pub fn frames(self, time_limit: Duration) -> impl Stream<Item = TransportFrame> {
        stream::unfold(Some(self), move |incoming| async move {
            let mut incoming = incoming?;
            loop {
                incoming.message.insist(0);
                let frame = match timeout(time_limit, incoming.receive()).await.ok()?? {
                    Ok(Message::Text(text)) => match incoming.parse(&text).await {
                        Ok(frame) => frame,
                        Err(error) => match request_id(&text) {
                            Some(id) => {
                                incoming.refuse(id, error).await?;
                                continue;
                            }
                            // Somebody may be waiting for the message, and must not wait for ever.
                            None => return Some((malformed(error), None)),
                        },
                    },
                    Ok(Message::Binary(_)) => malformed(unreadable("ACP messages are text frames")),
                    Ok(Message::Ping(_) | Message::Pong(_)) => continue,
                    Ok(Message::Close(_)) => return None,
                    Err(error) => return Some((malformed(error), None)),
                };
                return Some((frame, Some(incoming)));
            }
        })
    }

    /// Counts a message as it arrives, since its end may never come.
    async fn receive(&mut self) -> Option<Result<Message, RpcError>> {
        let before = self.link.bytes_read.load(Relaxed);
        poll_fn(|task| {
            let next = self.reader.poll_next_unpin(task);
            let arrived = self.link.bytes_read.load(Relaxed).wrapping_sub(before);
            if arrived > SLOW_BYTES.max(self.buffer.bytes())
                && let Err(fault) = self.buffer.resize(arrived)
            {
                return Poll::Ready(Some(Err(to_rpc(fault))));
            }
            next.map_err(|error| unreadable(&error.to_string()))
        })
        .await
    }

    async fn parse(&mut self, text: &str) -> Result<TransportFrame, RpcError> {
        let parsing = pin!(async {
            self.message.resize(weigh(text.as_bytes(), &[])?)?;
            skillgate_wire::Result::<_>::Ok(TransportFrame::parse_json(text))
        });
        match text.len() {
            ..=SLOW_BYTES => parsing.await,
            _ => aside(&self.tenant, parsing).await,
        }
        .map_err(to_rpc)
    }

    async fn refuse(&mut self, id: RawJsonRpcId, error: RpcError) -> Option<()> {
        let answer = TransportFrame::Single(RawJsonRpcMessage::response(id, Err(error)));
        let answer = Message::text(answer.to_json().ok()?);
        self.writer.lock().await.send(answer).await.ok()
    }
}

/// Found without building the message.
fn request_id(text: &str) -> Option<RawJsonRpcId> {
    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        id: &'a RawValue,
        #[serde(rename = "method")]
        _method: IgnoredAny,
    }
    let id = serde_json::from_str::<Request>(text).ok()?.id.get();
    (id.len() <= MAX_ID_BYTES).then(|| serde_json::from_str(id).ok())?
}

fn unreadable(cause: &str) -> RpcError {
    RpcError::invalid_request().data(cause.to_owned())
}

fn malformed(error: RpcError) -> TransportFrame {
    TransportFrame::Malformed {
        raw: String::new(),
        error,
    }
}
