//! Bounds the connections that have shown no credential. When there are too many, the oldest is
//! closed, so idle ones cannot keep anybody out.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::future::{AbortHandle, AbortRegistration};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::quotas::QuotaPermit;

/// Or a quarter of the process's descriptors, if that is less.
const MAX_STRANGERS: usize = 2_048;
/// A new connection has at least this long to show a credential. Later ones wait to be accepted.
const GRACE: Duration = Duration::from_millis(250);
/// The refused requests on a stranger's HTTP/2 connection whose bodies are read at once.
const MAX_REFUSALS: usize = 4;

pub struct Strangers {
    limit: usize,
    arrivals: AtomicU64,
    oldest_first: Mutex<BTreeMap<u64, (Instant, AbortHandle)>>,
}

/// What the requests on one connection share.
pub struct Link {
    strangers: Arc<Strangers>,
    arrival: u64,
    /// Set once it counts against a tenant instead.
    owner: OnceLock<QuotaPermit>,
    refusals: Arc<AtomicUsize>,
    /// From the socket, so far. It wraps around.
    pub bytes_read: AtomicUsize,
}

impl Strangers {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            limit: (skillgate_runner::descriptor_limit() / 4).clamp(1, MAX_STRANGERS),
            arrivals: AtomicU64::new(0),
            oldest_first: Mutex::default(),
        })
    }

    /// Makes room for a new connection. The registration ends it if it must make room in its turn.
    pub async fn admit(self: &Arc<Self>) -> (Arc<Link>, AbortRegistration) {
        while let Some(later) = self.close_oldest() {
            sleep_until(later).await;
        }
        let (close, closing) = AbortHandle::new_pair();
        let arrival = self.arrivals.fetch_add(1, Relaxed);
        self.oldest_first
            .lock()
            .insert(arrival, (Instant::now(), close));
        let link = Link {
            strangers: Arc::clone(self),
            arrival,
            owner: OnceLock::new(),
            refusals: Arc::default(),
            bytes_read: AtomicUsize::new(0),
        };
        (Arc::new(link), closing)
    }

    /// `None` once there is room, and else when to try again.
    fn close_oldest(&self) -> Option<Instant> {
        let mut all = self.oldest_first.lock();
        if all.len() < self.limit {
            return None;
        }
        let oldest = all.first_entry()?;
        let safe_until = oldest.get().0 + GRACE;
        if safe_until > Instant::now() {
            return Some(safe_until);
        }
        oldest.remove().1.abort();
        None
    }
}

impl Link {
    pub fn is_known(&self) -> bool {
        self.owner.get().is_some()
    }

    /// A request with a credential has been admitted. If its tenant has too many connections, this
    /// one stays a stranger's, and may be closed like them.
    pub fn make_known(&self, permit: impl FnOnce() -> Option<QuotaPermit>) {
        if !self.is_known()
            && let Some(permit) = permit()
        {
            self.owner.get_or_init(|| permit);
            self.leave_strangers();
        }
    }

    fn leave_strangers(&self) {
        self.strangers.oldest_first.lock().remove(&self.arrival);
    }

    /// Leave to read the body of a refused request.
    pub fn refusal(&self) -> Option<QuotaPermit> {
        let limit = if self.is_known() {
            usize::MAX
        } else {
            MAX_REFUSALS
        };
        QuotaPermit::take(self.refusals.clone(), limit)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.leave_strangers();
    }
}
