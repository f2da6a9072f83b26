//! A session's events as clients get them. The ring keeps a request for approval without its
//! secrets, so one that is still open is filled in from its own key, which the answer overwrites.

use std::time::Duration;

use futures::StreamExt;
use skillgate_api::events::EventData;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::Result;
use tokio::time::sleep;

use super::{
    events::{Frame, Reading, Subscription, reader},
    requests::Requests,
    store::SessionKey,
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Readers {
    pub ring: reader::Readers,
    pub requests: Requests,
}

impl Readers {
    pub async fn any(&self, key: &SessionKey) -> Result<bool> {
        self.ring.any(key).await
    }

    /// The caller has checked that its client may read this session.
    pub async fn subscribe(
        &self,
        tenant: &str,
        session: &Session,
        from: impl Into<Reading>,
    ) -> Result<Subscription> {
        let subscription = self.ring.subscribe(tenant, session, from).await?;
        let (requests, tenant) = (self.requests.clone(), tenant.to_owned());
        let stopping = self.ring.lifetimes.stopping.clone().cancelled_owned();
        Ok(subscription.with_frames(|frames| {
            frames
                .then(move |frame| filled_in(requests.clone(), tenant.clone(), frame))
                .take_until(stopping)
                .boxed()
        }))
    }
}

async fn filled_in(requests: Requests, tenant: String, mut frame: Frame) -> Frame {
    if let EventData::PermissionRequest(request) = &mut frame.event.data {
        // An approver must see what will run, so this waits out an outage of the store.
        let stored = loop {
            match requests.get(&tenant, &request.request_id).await {
                Ok(stored) => break stored,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        };
        if let Some(open) = stored.and_then(|approval| approval.shown) {
            *request = open;
        }
    }
    frame
}
