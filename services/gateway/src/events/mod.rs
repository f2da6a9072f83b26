//! A session's events. They are kept in the store's ring, and each reader pulls from there at its own pace.

mod reader;

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::{Stream, StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{Fault, Role};

use crate::{
    Gateway,
    auth::Authenticated,
    hub::{self, Address, Hub},
    store::Head,
};

/// Room for a call that fills a request's body, with its explanation.
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    pub data: Value,
    #[serde(rename = "promptId", skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<String>,
    /// The id of the client that caused it.
    #[serde(rename = "originatorClientId", skip_serializing_if = "Option::is_none")]
    pub originator: Option<String>,
}

impl Event {
    pub fn new(kind: &str, data: Value) -> Self {
        Self { kind: kind.to_owned(), data, ..Self::default() }
    }

    /// The text that the ring keeps of it, dated now.
    pub fn into_stored(self) -> String {
        serde_json::json!(Frame::now(self)).to_string()
    }
}

/// What a reader gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    /// `None` for a control frame, which is for this reader alone. The ring keeps ids by position.
    #[serde(skip)]
    pub id: Option<u64>,
    pub event: Event,
    /// Milliseconds since 1970.
    pub at: u64,
}

impl Frame {
    fn now(event: Event) -> Self {
        Self { id: None, event, at: hub::now_millis() }
    }
}

/// Where a reader starts, and how far it may lag.
#[derive(Default)]
pub struct Reading {
    /// The last id that it has. `None` asks for new events only.
    pub after: Option<u64>,
    /// The epoch that `after` belongs to, if the reader knows it.
    pub epoch: Option<String>,
    /// `None` evicts it only when the ring has dropped an event that it has not had.
    pub max_behind: Option<u64>,
}

impl From<Option<u64>> for Reading {
    fn from(after: Option<u64>) -> Self {
        Self { after, ..Self::default() }
    }
}

/// Ends after `session_closed`, `client_evicted` or `stream_error`, or when the gateway shuts down.
pub struct Subscription {
    pub id: String,
    pub epoch: String,
    frames: BoxStream<'static, Frame>,
}

impl Stream for Subscription {
    type Item = Frame;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Frame>> {
        self.frames.poll_next_unpin(cx)
    }
}

/// A hosted session's events hold what a person typed and saw, which no rule lets an agent read.
pub fn permit_reading(who: &Authenticated, session: &Session) -> Result<(), Fault> {
    who.require(if hub::is_hosted(session) { Role::User } else { Role::Agent }, "watching a hosted session")
}

impl Gateway {
    /// Returns the event's id.
    pub(crate) async fn publish(&self, tenant: &str, session: &Session, event: Event) -> Result<u64, Fault> {
        self.hub.publish(tenant, &Address::of(session), event).await
    }

    /// The epoch of the session's events, and the newest id.
    pub(crate) async fn event_head(&self, tenant: &str, session: &Session) -> Result<Head, Fault> {
        Ok(self.hub.store.head(&hub::key(tenant, &session.instance)).await?)
    }
}

impl Hub {
    pub async fn publish(&self, tenant: &str, session: &Address, event: Event) -> Result<u64, Fault> {
        let text = event.into_stored();
        Fault::check_limit("bytes in one event", text.len(), MAX_EVENT_BYTES)?;
        let id = self.store.append(&hub::key(tenant, &session.instance), &text).await?;
        id.ok_or_else(|| Fault::session_not_found(&session.id))
    }

    /// For news of what has happened already, which a failure to tell cannot undo.
    pub async fn announce(&self, tenant: &str, session: &Address, event: Event) {
        if let Err(fault) = self.publish(tenant, session, event).await {
            tracing::debug!(%fault, "an event was lost");
        }
    }
}
