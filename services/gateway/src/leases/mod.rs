//! Several gateways on one store. A session's processes run on the one that holds its lease.
//!
//! A gateway takes the lease when a session that has none needs a process, and keeps it as a `tenure`. What it has
//! under way is noted in the store as `work`, so that another can tell the clients if it dies. The others `route` calls
//! to its `host` service. It gives up its leases as it stops `serving`.

mod host;
mod route;
mod serving;
mod tenure;
mod work;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use skillgate_config::Config;
use skillgate_store::Backend;
use skillgate_wire::{Dialer, ErrorCode, Fault, Peer};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::tenure::Tenure;
pub use self::{
    route::{Forwarded, Routed, read_json},
    serving::Peers,
    tenure::Hold,
    work::Work,
};

/// Connections to other gateways that are kept.
const KEPT_PEERS: usize = 256;

/// Nobody else can want a lease in this process's memory, so a pause, however long, must not cost it.
const UNCONTESTED_TERM: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct Leases {
    term: Duration,
    renewal_interval: Duration,
    /// Where other gateways reach this one, and how it reaches them.
    url: String,
    dialer: Option<Dialer>,
    peers: Cache<String, Arc<Peer>>,
    /// Taken when the gateway starts to serve.
    door: Mutex<Option<Peers>>,
    /// By lease id, from before the store is asked, since another gateway may call as soon as it has answered.
    tenures: Mutex<HashMap<String, Arc<Tenure>>>,
    keepers: TaskTracker,
    turns: TaskTracker,
    draining: CancellationToken,
    /// Cancelled when the time to drain is over. It ends every tenure.
    overdue: CancellationToken,
}

impl Leases {
    pub fn new(config: &Config, backend: &Backend) -> Self {
        Self {
            term: if matches!(backend, Backend::Memory(_)) { UNCONTESTED_TERM } else { config.hosting.lease },
            renewal_interval: config.hosting.lease / 4,
            url: String::new(),
            dialer: None,
            peers: Cache::new(KEPT_PEERS),
            door: Mutex::default(),
            tenures: Mutex::default(),
            keepers: count(),
            turns: count(),
            draining: CancellationToken::new(),
            overdue: CancellationToken::new(),
        }
    }

    pub fn term(&self) -> Duration {
        self.term
    }

    /// Refuses from the moment that the gateway is told to stop.
    pub fn require_open(&self) -> Result<(), Fault> {
        if self.draining.is_cancelled() { Err(shutting_down()) } else { Ok(()) }
    }
}

/// A tracker whose `wait` returns whenever it is empty.
fn count() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}

fn shutting_down() -> Fault {
    Fault::new(ErrorCode::Unavailable, "the gateway is shutting down; try again")
}
