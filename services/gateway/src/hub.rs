//! What the tasks that outlive a request need of the gateway: streams, waits, shells and the watch on a session's end.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};
use skillgate_config::{Config, Live};
use skillgate_proto::policy::v1::Session;
use skillgate_store::{Backend, Lifetime};
use skillgate_wire::PolicyApi;
use tokio_util::sync::CancellationToken;

use crate::{
    lifetimes::Lifetimes,
    store::{self, LeaseStore, Retention, SessionKey},
};

const CLIENTS_PER_SESSION: usize = 1_024;
const LEASE: Duration = Duration::from_secs(30);

/// How often readers and waiters renew their leases, and look for what a lost wake-up would have told them.
pub const POLL_INTERVAL: Duration = Duration::from_secs(5);

pub struct Hub {
    pub store: Arc<dyn LeaseStore>,
    pub policy: PolicyApi,
    pub live: Live,
    /// Cancelled when the gateway shuts down.
    pub stopping: CancellationToken,
    pub lifetimes: Lifetimes,
}

impl Hub {
    pub fn new(live: Live, backend: &Backend, policy: PolicyApi) -> Arc<Self> {
        let config = live.get();
        let retention = Retention {
            session: Lifetime(config.session_ttl),
            events: config.events.max_entries,
            event_bytes: config.events.max_bytes,
            clients: CLIENTS_PER_SESSION,
            lease: LEASE,
            linger: LEASE.min(config.session_ttl),
        };
        let (store, stopping) = (store::open(backend, retention), CancellationToken::new());
        Arc::new(Self { store, policy, live, stopping, lifetimes: Lifetimes::default() })
    }

    pub fn config(&self) -> Arc<Config> {
        self.live.get()
    }
}

/// A session's name for clients, and its name in the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub id: String,
    pub instance: String,
}

impl Address {
    pub fn of(session: &Session) -> Self {
        Self { id: session.id.clone(), instance: session.instance.clone() }
    }
}

pub fn key(tenant: &str, instance: &str) -> SessionKey {
    SessionKey { tenant: tenant.to_owned(), instance: instance.to_owned() }
}

pub fn is_hosted(session: &Session) -> bool {
    session.workspace.as_ref().is_some_and(|workspace| workspace.hosted)
}

pub fn since_epoch() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

pub fn now_millis() -> u64 {
    u64::try_from(since_epoch().as_millis()).unwrap_or(u64::MAX)
}
