//! A session's events as clients get them. The ring keeps a request for approval without its
//! secrets, so one that is still open is filled in from its own key, which the answer overwrites.

use std::{sync::LazyLock, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use skillgate_api::events::EventData;
use skillgate_engine::count_values;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{
    Result,
    load::{Held, Turns},
};
use tokio::time::sleep;

use super::{
    events::{Frame, Reading, Subscription, reader},
    requests::{Approval, Requests},
    store::SessionKey,
};
use crate::quotas::large::{MEMORY, weight};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A request's size is not known until it has been read, so few are read at once.
static READS: LazyLock<Turns> = LazyLock::new(|| Turns::new(2, 8, Duration::ZERO));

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
        let filler = Filler {
            requests: self.requests.clone(),
            tenant: tenant.to_owned(),
            held: MEMORY.nothing_yet(tenant),
            wanted: 0,
        };
        let stopping = self.ring.lifetimes.stopping.clone().cancelled_owned();
        Ok(subscription.with_frames(|frames| {
            let next = |(mut frames, mut filler): (BoxStream<'static, Frame>, Filler)| async {
                filler.held.insist(0);
                let frame = filler.fill_in(frames.next().await?).await;
                Some((frame, (frames, filler)))
            };
            stream::unfold((frames, filler), next)
                .take_until(stopping)
                .boxed()
        }))
    }
}

struct Filler {
    requests: Requests,
    tenant: String,
    /// Counts the last request until the client asks for the next frame.
    held: Held,
    /// The weight of a request that did not fit. It is not read again until there is room.
    wanted: usize,
}

impl Filler {
    async fn fill_in(&mut self, mut frame: Frame) -> Frame {
        if let EventData::PermissionRequest(request) = &mut frame.event.data {
            // An approver must see what will run, so this waits for the store and for room.
            let stored = loop {
                match self.read(&request.request_id).await {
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

    /// `None` also for one that cannot be read, since no vote on that succeeds.
    async fn read(&mut self, id: &str) -> Result<Option<Approval>> {
        self.held.resize(self.wanted)?;
        let _turn = READS.wait(&self.tenant).await?;
        let text = self.requests.store.approval(&self.tenant, id).await?;
        let text = text.unwrap_or_default();
        self.wanted = weight(text.len(), count_values(text.as_bytes(), &[]));
        self.held.resize(self.wanted)?;
        self.wanted = 0;
        Ok(serde_json::from_str(&text).ok())
    }
}
