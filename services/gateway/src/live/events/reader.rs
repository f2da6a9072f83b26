//! One reader of a session's events. It holds one page at most, however slow it is.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{StreamExt, stream};
use skillgate_api::events::{Closure, EventData, Eviction, Replay, Resync, StreamFailure};
use skillgate_core::is_hosted;
use skillgate_engine::count_values;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{
    Result,
    load::{Held, Turns},
};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Frame, Reading, Subscription};
use crate::{
    live::{
        POLL_INTERVAL, Store,
        lifetimes::{EXPIRED, Lifetimes},
        store::{Head, Listener, Page, SessionKey},
    },
    quotas::large::{MEMORY, SLOW_BYTES, aside, weight},
};

const READERS_PER_SESSION: usize = 64;

/// A reader is evicted for lag only if it takes longer than this over a page.
const SLOW_PAGE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A page's size is not known until it has been read, so few are read at once: of a tenant's past
/// events, and of one session's new ones.
static REPLAYS: LazyLock<Turns> = LazyLock::new(|| Turns::new(2, 8, Duration::ZERO));
static NEWS: LazyLock<Turns> =
    LazyLock::new(|| Turns::new(4, Semaphore::MAX_PERMITS, Duration::ZERO));

struct Reader {
    readers: Readers,
    key: SessionKey,
    owner: String,
    session_id: String,
    id: String,
    epoch: String,
    listener: Listener,
    /// `None` once it has fired.
    ended: Option<CancellationToken>,
    /// The id of the last event that was queued.
    cursor: u64,
    /// The newest id when the reader came. Replay does not count as lag.
    joined_at: u64,
    /// How many events have been replayed, until `replay_complete` is queued.
    replayed: Option<u64>,
    max_behind: Option<u64>,
    queue: VecDeque<Frame>,
    /// Counts the last page until the client asks for the next.
    held: Held,
    /// The weight of a page that did not fit. It is not read again until there is room.
    wanted: usize,
    read_at: Instant,
    leased_at: Instant,
    is_done: bool,
}

#[derive(Clone)]
pub struct Readers {
    pub store: Store,
    pub lifetimes: Arc<Lifetimes>,
}

impl Readers {
    pub async fn any(&self, key: &SessionKey) -> Result<bool> {
        Ok(!self
            .store
            .members(&key.tenant, &roster(key))
            .await?
            .is_empty())
    }

    /// The caller has checked that its client may read this session.
    pub async fn subscribe(
        &self,
        tenant: &str,
        session: &Session,
        from: impl Into<Reading>,
    ) -> Result<Subscription> {
        let reading: Reading = from.into();
        let key = SessionKey::new(tenant, &session.instance);
        let id = Uuid::new_v4().to_string();
        let listener = self.store.listen(&session.instance);
        let head = self.store.head(&key).await?;
        let lease = self.lifetimes.leases.clone().watch(key.clone());
        let mut reader = Reader {
            readers: self.clone(),
            key,
            owner: session.subject.clone(),
            session_id: session.id.clone(),
            id: id.clone(),
            epoch: head.epoch.clone(),
            listener,
            ended: Some(self.lifetimes.ended(tenant, session)),
            cursor: head.last,
            joined_at: head.last,
            replayed: None,
            max_behind: reading.max_behind,
            queue: VecDeque::new(),
            held: MEMORY.nothing_yet(tenant),
            wanted: 0,
            read_at: Instant::now(),
            leased_at: Instant::now(),
            is_done: false,
        };
        if !reader.lease().await? {
            let error = format!("the session has {READERS_PER_SESSION} readers already");
            reader.fail(error, "subscriber_limit_exceeded");
        } else if let Some(after) = reading.after {
            reader.resume(
                after,
                reading.epoch.is_some_and(|epoch| epoch != head.epoch),
                &head,
            );
        }
        let frames = stream::unfold(reader, |mut reader| async {
            Some((reader.next().await?, reader))
        });
        let frames = frames.take_until(self.lifetimes.stopping.clone().cancelled_owned());
        let frames = if is_hosted(session) {
            frames.take_until(lease).boxed()
        } else {
            frames.boxed()
        };
        Ok(Subscription {
            id,
            epoch: head.epoch,
            frames,
        })
    }
}

fn roster(key: &SessionKey) -> String {
    format!("readers.{}", key.instance)
}

impl Reader {
    fn resume(&mut self, after: u64, is_other_epoch: bool, head: &Head) {
        self.cursor = after;
        self.replayed = Some(0);
        if is_other_epoch || after > head.last {
            self.resync(
                "epoch_reset",
                is_other_epoch.then_some("epoch_mismatch"),
                head,
            );
        }
    }

    fn resync(&mut self, reason: &str, detail: Option<&str>, head: &Head) {
        self.control(EventData::StateResyncRequired(Resync {
            reason: reason.to_owned(),
            last_delivered_id: self.cursor,
            earliest_available_id: head.first,
            detail: detail.map(str::to_owned),
        }));
        self.cursor = head.first - 1;
    }

    async fn next(&mut self) -> Option<Frame> {
        let mut may_evict = self.read_at.elapsed() > SLOW_PAGE;
        while self.queue.is_empty() && !self.is_done {
            match self.fill(may_evict).await {
                Ok(()) if self.queue.is_empty() && !self.is_done => self.wait().await,
                Ok(()) => {}
                // The events stay in the ring during a store outage, or while the tenant has no memory left.
                Err(_) => sleep(RETRY_PAUSE).await,
            }
            self.read_at = Instant::now();
            may_evict = false;
        }
        self.queue.pop_front()
    }

    async fn wait(&mut self) {
        let waiting = timeout(POLL_INTERVAL, self.listener.notified());
        match &self.ended {
            Some(ended) => {
                if ended.run_until_cancelled(waiting).await.is_none() {
                    self.ended = None;
                }
            }
            None => drop(waiting.await),
        }
    }

    async fn lease(&mut self) -> Result<bool> {
        self.leased_at = Instant::now();
        Ok(self
            .readers
            .store
            .join(
                &self.key.tenant,
                &roster(&self.key),
                &self.id,
                READERS_PER_SESSION,
            )
            .await?)
    }

    async fn fill(&mut self, may_evict: bool) -> Result<()> {
        if self.leased_at.elapsed() >= POLL_INTERVAL {
            self.lease().await?;
        }
        self.held.resize(self.wanted)?;
        let _turn = if self.cursor < self.joined_at {
            REPLAYS.wait(&self.key.tenant).await?
        } else {
            NEWS.wait(&self.key.instance).await?
        };
        match self.readers.store.read(&self.key, self.cursor).await? {
            Some(page) if page.head.epoch == self.epoch && page.head.last >= self.cursor => {
                let bytes = page.events.iter().map(String::len).sum();
                let tenant = (bytes > SLOW_BYTES).then(|| self.key.tenant.clone());
                let taking = pin!(async {
                    let values = page
                        .events
                        .iter()
                        .map(|text| count_values(text.as_bytes(), &[]));
                    self.wanted = weight(bytes, values.sum());
                    self.held.resize(self.wanted)?;
                    self.wanted = 0;
                    self.take(page, may_evict);
                    Ok(())
                });
                return match tenant {
                    Some(tenant) => aside(&tenant, taking).await,
                    None => taking.await,
                };
            }
            _ if self
                .readers
                .lifetimes
                .core
                .has_ended(
                    &self.key.tenant,
                    &self.owner,
                    &self.session_id,
                    &self.key.instance,
                )
                .await =>
            {
                self.closed(EXPIRED, None)
            }
            _ => {
                let error = "the store has lost this session's events; connect again";
                self.fail(error.to_owned(), "events_lost");
            }
        }
        Ok(())
    }

    fn take(&mut self, Page { head, events }: Page, may_evict: bool) {
        let has_gap = self.cursor + 1 < head.first;
        let behind = head.last.saturating_sub(self.cursor.max(self.joined_at));
        if has_gap && self.replayed == Some(0) {
            self.resync("ring_evicted", None, &head);
        } else if has_gap || (may_evict && self.max_behind.is_some_and(|most| behind > most)) {
            let eviction = Eviction {
                reason: "queue_overflow".to_owned(),
                dropped_after: self.cursor,
            };
            return self.finish(EventData::ClientEvicted(eviction));
        }
        for text in events {
            self.complete_replay();
            self.cursor += 1;
            self.replayed = self.replayed.map(|count| count + 1);
            match serde_json::from_str(&text) {
                Ok(frame) => self.queue.push_back(Frame {
                    id: Some(self.cursor),
                    ..frame
                }),
                Err(error) => tracing::warn!(%error, "skipping an event that cannot be read"),
            }
        }
        self.complete_replay();
        if let Some(reason) = head.sealed.filter(|_| self.cursor == head.last) {
            self.closed(&reason, Some(head.last + 1));
        }
    }

    fn complete_replay(&mut self) {
        let has_caught_up = self.cursor >= self.joined_at;
        if let Some(count) = self.replayed.take_if(|_| has_caught_up) {
            let last = (count > 0).then_some(self.cursor);
            self.control(EventData::ReplayComplete(Replay {
                replayed_count: count,
                last_replayed_event_id: last,
                last_event_id: last,
            }));
        }
    }

    fn closed(&mut self, reason: &str, id: Option<u64>) {
        let event = EventData::SessionClosed(Closure {
            session_id: self.session_id.clone(),
            reason: reason.to_owned(),
        })
        .into();
        self.queue.push_back(Frame {
            id,
            ..Frame::now(event)
        });
        self.is_done = true;
    }

    fn control(&mut self, data: EventData) {
        self.queue.push_back(Frame::now(data.into()));
    }

    fn fail(&mut self, error: String, code: &str) {
        self.finish(EventData::StreamError(StreamFailure {
            error,
            code: code.to_owned(),
        }));
    }

    fn finish(&mut self, data: EventData) {
        self.control(data);
        self.is_done = true;
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let store = self.readers.store.clone();
        let key = self.key.clone();
        let id = self.id.clone();
        // If this fails or never runs, the lease lapses.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { store.leave(&key.tenant, &roster(&key), &id).await.ok() });
        }
    }
}
