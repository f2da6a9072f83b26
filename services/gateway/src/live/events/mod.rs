//! A session's events. They are kept in the store's ring, and each reader pulls from there at its
//! own pace.

pub mod reader;

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures::{Stream, StreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use skillgate_api::events::EventData;
use skillgate_core::is_hosted;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{Fault, Result, Role, clock};

use super::{
    Address, Store,
    clients::BoundClient,
    store::{Head, SessionKey},
};
use crate::auth::Authenticated;

/// Fits a call of the largest request size, with its explanation.
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    #[serde(flatten)]
    pub data: EventData,
    #[serde(rename = "promptId", skip_serializing_if = "Option::is_none")]
    pub prompt_id: Option<String>,
    /// The id of the client that caused it.
    #[serde(rename = "originatorClientId", skip_serializing_if = "Option::is_none")]
    pub originator: Option<String>,
}

impl From<EventData> for Event {
    fn from(data: EventData) -> Self {
        Self {
            data,
            prompt_id: None,
            originator: None,
        }
    }
}

impl Event {
    pub fn caused_by(self, client: Option<&BoundClient>) -> Self {
        Self {
            originator: client.map(|client| client.id().to_owned()),
            ..self
        }
    }

    /// The stored form, timestamped now.
    pub fn into_stored(self) -> String {
        serde_json::json!(Frame::now(self)).to_string()
    }
}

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
        Self {
            id: None,
            event,
            at: clock::now_millis(),
        }
    }
}

/// Where a reader starts, and how far it may lag.
#[derive(Default)]
pub struct Reading {
    /// The last id that it has. `None` asks for new events only.
    pub after: Option<u64>,
    /// The epoch that `after` belongs to, if the reader knows it.
    pub epoch: Option<String>,
    /// With `None`, it is evicted only when the ring drops an event that it has not read.
    pub max_behind: Option<u64>,
}

impl From<Option<u64>> for Reading {
    fn from(after: Option<u64>) -> Self {
        Self {
            after,
            ..Self::default()
        }
    }
}

/// Ends after `session_closed`, `client_evicted` or `stream_error`, or when the gateway shuts down.
pub struct Subscription {
    pub id: String,
    pub epoch: String,
    frames: Frames,
}

type Frames = BoxStream<'static, Frame>;

impl Subscription {
    pub fn with_frames(self, change: impl FnOnce(Frames) -> Frames) -> Self {
        Self {
            frames: change(self.frames),
            ..self
        }
    }
}

impl Stream for Subscription {
    type Item = Frame;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Frame>> {
        self.frames.poll_next_unpin(cx)
    }
}

/// A hosted session's events hold what a person typed and saw, which no rule lets an agent read.
pub fn permit_reading(who: &Authenticated, session: &Session) -> Result<()> {
    who.require(
        if is_hosted(session) {
            Role::User
        } else {
            Role::Agent
        },
        "watching a hosted session",
    )
}

#[derive(Clone)]
pub struct Events(pub Store);

impl Events {
    /// The epoch of the session's events, and the newest id.
    pub async fn head(&self, tenant: &str, session: &Session) -> Result<Head> {
        Ok(self
            .0
            .head(&SessionKey::new(tenant, &session.instance))
            .await?)
    }

    /// Returns the event's id.
    pub async fn publish(&self, tenant: &str, session: &Address, event: Event) -> Result<u64> {
        let text = event.into_stored();
        Fault::check_limit("bytes in one event", text.len(), MAX_EVENT_BYTES)?;
        let id = self
            .0
            .append(&SessionKey::new(tenant, &session.instance), &text)
            .await?;
        id.ok_or_else(|| Fault::session_not_found(&session.id))
    }

    /// Like [`Self::publish`], but a failure is only logged: the event has happened anyway.
    pub async fn announce(&self, tenant: &str, session: &Address, event: Event) {
        if let Err(fault) = self.publish(tenant, session, event).await {
            tracing::debug!(%fault, "an event was lost");
        }
    }
}
