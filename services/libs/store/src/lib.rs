//! The Redis connection, SQLite file and key layout that Skillgate's stores share.

mod connection;
mod keys;
mod quota;
mod scripts;
mod sqlite;

use std::sync::Arc;

pub use connection::{Expendable, Memory, Redis, RedisOptions};
pub use keys::{Keys, Lifetime, Log};
pub use quota::{FREE_GROWTH_BYTES, Quota, Quotas};
pub use scripts::{CountingScript, script};
use skillgate_wire::{ErrorCode, Fault};
pub use sqlite::{Access, Share, Sqlite, Transaction};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why a store gave no result. No variant holds a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the Redis URL is not valid ({0}); it looks like redis://[:PASSWORD@]HOST[:PORT][/DB], \
         redis+cluster://HOST,HOST or redis+sentinel://HOST,HOST/NAME, with rediss for TLS"
    )]
    InvalidUrl(String),
    #[error("cannot use Redis at {address}: {cause}")]
    Unavailable { address: Arc<str>, cause: String },
    #[error("cannot use the store in {place}: {cause}")]
    Embedded { place: String, cause: String },
    #[error("the store holds a value that cannot be read: {0}")]
    Corrupt(String),
    #[error("the store is full, so nothing can be added; rights can still be taken away")]
    Full,
    #[error("waiting for Redis, which has not answered yet; the log has the cause")]
    Waiting,
    #[error("a restore into Redis is under way, or has failed and must be run again")]
    Restoring,
    #[error("the tenant has used its share of the store, of {mib} MiB")]
    OverQuota { mib: usize },
}

/// Where a process keeps its state. Each service builds its own store on it.
#[derive(Clone, Debug)]
pub enum Backend {
    Sqlite(Sqlite),
    Redis(Redis),
}

impl Backend {
    /// For a command whose sessions end with it.
    pub fn in_memory() -> Result<Self> {
        Sqlite::in_memory().map(Self::Sqlite)
    }

    pub fn quotas(&self) -> &Quotas {
        match self {
            Self::Sqlite(sqlite) => sqlite.quotas(),
            Self::Redis(redis) => redis.quotas(),
        }
    }

    /// Whether the store would take a write now.
    pub async fn ping(&self) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.probe().await,
            Self::Redis(redis) => redis.probe().await,
        }
    }

    /// The TCP ports that child processes must not reach: see [`Redis::ports`].
    pub fn ports(&self) -> std::collections::BTreeSet<u16> {
        match self {
            Self::Sqlite(_) => Default::default(),
            Self::Redis(redis) => redis.ports(),
        }
    }
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(sqlite) => sqlite.fmt(f),
            Self::Redis(redis) => redis.fmt(f),
        }
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::OverQuota { mib } => Self::tenant_limit("stored_mib", mib),
            StoreError::Full | StoreError::Waiting | StoreError::Restoring => {
                Self::new(ErrorCode::Unavailable, error.to_string())
            }
            _ => Self::unavailable(error.to_string()),
        }
    }
}
