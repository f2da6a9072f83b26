//! What gateways share of a live session: its events, its clients, its open approvals and its
//! lease.

mod leases;
mod notifier;
mod redis;
mod sqlite;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use leases::{Holder, Lease, LeaseStore};
pub use notifier::Listener;
use skillgate_store::{Backend, Keys, Lifetime, StoreError};

/// One read returns at most this many events, and stops after the one that passes [`PAGE_BYTES`].
pub const PAGE_EVENTS: usize = 256;
pub const PAGE_BYTES: usize = 128 << 10;

/// Names a session by instance, since a closed session's id can be reused.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub tenant: String,
    pub instance: String,
}

impl SessionKey {
    pub fn new(tenant: &str, instance: &str) -> Self {
        Self {
            tenant: tenant.to_owned(),
            instance: instance.to_owned(),
        }
    }

    fn clients(&self) -> String {
        Keys::of(&self.tenant).clients(&self.instance)
    }

    fn ring(&self) -> String {
        Keys::of(&self.tenant).event_head(&self.instance)
    }
}

/// How much is kept, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub session: Lifetime,
    /// The bounds of a session's ring. The newest event stays, whatever its size.
    pub events: u64,
    pub event_bytes: usize,
    /// Past this, the least recently seen client is dropped.
    pub clients: usize,
    /// How long an open approval or a roster entry lasts without renewal, so a dead gateway's
    /// expire.
    pub lease: Duration,
    /// How long a sealed ring and an answered approval can still be read.
    pub linger: Duration,
}

/// The extent of a session's ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// Random. It changes if the ring is lost, and ids start again.
    pub epoch: String,
    /// The ids of the oldest and the newest event. An empty ring has 1 and 0.
    pub first: u64,
    pub last: u64,
    /// Why the session ended, if it has.
    pub sealed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    pub head: Head,
    /// In order, from the first id wanted or the oldest kept, whichever is later.
    pub events: Vec<String>,
}

type Stored<T> = Result<T, StoreError>;

/// Each method is atomic. A ring and its clients live as long as their session; the rest is leased.
#[async_trait]
pub trait GatewayStore: Send + Sync {
    /// Starts the ring if there is none.
    async fn head(&self, session: &SessionKey) -> Stored<Head>;
    /// Returns the event's id, and wakes the listeners of the session's instance. `None` if the
    /// ring is sealed.
    async fn append(&self, session: &SessionKey, event: &str) -> Stored<Option<u64>>;
    /// The events after the id `after`. `None` if there is no ring. It is not a use of the session.
    async fn read(&self, session: &SessionKey, after: u64) -> Stored<Option<Page>>;
    /// Marks the session as ended: forgets its clients, closes its ring and wakes its readers. A
    /// second call keeps the first reason.
    async fn seal(&self, session: &SessionKey, reason: &str) -> Stored<()>;

    /// The agent's own id for the session. It is kept with the ring.
    async fn conversation(&self, session: &SessionKey) -> Stored<Option<String>>;

    /// Does nothing if there is no ring.
    async fn set_conversation(&self, session: &SessionKey, id: &str) -> Stored<()>;

    async fn bind(&self, session: &SessionKey, client: &str) -> Stored<()>;
    /// Whether the client is bound. If so, it counts as seen now.
    async fn touch(&self, session: &SessionKey, client: &str) -> Stored<bool>;
    /// Whether the client was bound.
    async fn unbind(&self, session: &SessionKey, client: &str) -> Stored<bool>;
    async fn count_clients(&self, session: &SessionKey) -> Stored<usize>;

    /// Adds or renews a roster entry. False if the roster has `limit` others.
    async fn join(&self, tenant: &str, roster: &str, member: &str, limit: usize) -> Stored<bool>;
    async fn leave(&self, tenant: &str, roster: &str, member: &str) -> Stored<()>;
    /// In no order.
    async fn members(&self, tenant: &str, roster: &str) -> Stored<Vec<String>>;

    async fn open_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<()>;
    /// Whether it is still open. If so, its lease is renewed.
    async fn keep_approval(&self, tenant: &str, id: &str) -> Stored<bool>;
    /// Replaces the body of an open approval and closes it. Of racing calls, one gets true.
    async fn answer_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<bool>;
    async fn approval(&self, tenant: &str, id: &str) -> Stored<Option<String>>;

    /// Wakes the topic's listeners on every gateway. It is a hint, which may be lost or come for no
    /// reason.
    async fn notify(&self, topic: &str) -> Stored<()>;
    fn listen(&self, topic: &str) -> Listener;
}

pub fn open(backend: &Backend, retention: Retention) -> Arc<dyn LeaseStore> {
    match backend {
        Backend::Sqlite(sqlite) => Arc::new(sqlite::SqliteStore::new(sqlite.clone(), retention)),
        Backend::Redis(redis) => Arc::new(redis::RedisStore::new(redis.clone(), retention)),
    }
}
