//! Several gateways on one store. A session's processes run on the one that holds its lease.
//!
//! A gateway takes the lease when a session that has none needs a process, and renews it while it
//! is `held`. Its turns and commands are noted in the store as `work`, so that another gateway can
//! tell the clients if it dies. The other gateways `route` such calls to it.

pub mod held;
pub mod route;
pub mod work;

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use skillgate_config::Config;
use skillgate_store::Backend;
use skillgate_transport::{Dialer, Peer};
use skillgate_wire::Fault;
use tokio::time::{sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::held::{HeldLease, STOP_DEADLINE};
use super::{Store, requests::Requests, store::SessionKey};

const KEPT_PEERS: usize = 256;

/// On SQLite there is no other gateway, so no pause should lose the lease.
const UNCONTESTED_TERM: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// How long this gateway's readers get to receive a turn's last event. One that misses it resumes
/// on another gateway.
const LAST_EVENTS: Duration = Duration::from_millis(500);

#[async_trait]
pub trait Processes: Send + Sync {
    /// Whether the session's agent runs here, or is being started.
    fn has_agent(&self, key: &SessionKey) -> bool;
    /// Ends the session's turns and its agent here. The conversation is kept, in case the session
    /// comes back.
    async fn halt(&self, key: &SessionKey);
}

pub struct Leases {
    store: Store,
    requests: Requests,
    processes: Arc<dyn Processes>,
    term: Duration,
    renewal_interval: Duration,
    /// Where other gateways reach this one, and how it reaches them.
    url: String,
    dialer: Option<Dialer>,
    peers: Cache<String, Arc<Peer>>,

    /// By lease id. Added before the claim, since a peer may call as soon as the store grants it.
    held: Mutex<HashMap<String, Arc<HeldLease>>>,
    renewers: TaskTracker,
    turns: TaskTracker,
    draining: CancellationToken,
    /// Cancelled when the time to drain is over. It ends every lease.
    overdue: CancellationToken,
}

impl Leases {
    pub fn new(
        config: &Config,
        backend: &Backend,
        requests: Requests,
        processes: Arc<dyn Processes>,
        network: Option<(String, Dialer)>,
    ) -> Self {
        let (url, dialer) = network.unzip();
        Self {
            store: requests.store.clone(),
            requests,
            processes,
            term: if matches!(backend, Backend::Sqlite(_)) {
                UNCONTESTED_TERM
            } else {
                config.hosting.lease
            },
            renewal_interval: config.hosting.lease / 4,
            url: url.unwrap_or_default(),
            dialer,
            peers: Cache::new(KEPT_PEERS),
            held: Mutex::default(),
            renewers: closed_tracker(),
            turns: closed_tracker(),
            draining: CancellationToken::new(),
            overdue: CancellationToken::new(),
        }
    }

    /// Fails readiness and releases idle leases at once, then gives the turns `limit` to finish.
    /// Checks, events and votes go on meanwhile, since the turns need them.
    pub async fn drain(&self, limit: Duration) {
        self.draining.cancel();
        if self.turns.is_empty() {
            return;
        }
        tracing::info!(turns = self.turns.len(), "letting turns finish");
        if timeout(limit, self.turns.wait()).await.is_err() {
            self.overdue.cancel();
            self.released().await;
        }
        sleep(LAST_EVENTS).await;
    }

    /// Waits a short while for every lease to be released.
    pub async fn released(&self) {
        timeout(STOP_DEADLINE * 2, self.renewers.wait()).await.ok();
    }

    /// Fails once the gateway is draining.
    pub fn require_open(&self) -> Result<(), Fault> {
        if self.draining.is_cancelled() {
            Err(shutting_down())
        } else {
            Ok(())
        }
    }
}

/// A tracker whose `wait` returns whenever it is empty.
fn closed_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

fn shutting_down() -> Fault {
    Fault::unavailable("the gateway is shutting down; try again")
}
