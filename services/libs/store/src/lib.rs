//! The Redis connection, key layout and in-memory stand-in that Skillgate's stores share.

mod connection;
mod keys;
mod memory;

pub use connection::{Redis, RedisOptions, StoreError};
pub use keys::{Keys, Lifetime};
pub use memory::Memory;

/// Where a process keeps its state. Each service builds its own store on it.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Backend {
    Memory(Memory),
    Redis(Redis),
}

impl Backend {
    pub fn memory() -> Self {
        Self::Memory(Memory::default())
    }

    /// Whether the store would take a write now.
    pub async fn ping(&self) -> Result<()> {
        match self {
            Self::Memory(_) => Ok(()),
            Self::Redis(redis) => redis.probe().await,
        }
    }

    /// The TCP ports that child processes must not reach: see [`Redis::ports`].
    pub fn ports(&self) -> std::collections::BTreeSet<u16> {
        match self {
            Self::Memory(_) => Default::default(),
            Self::Redis(redis) => redis.ports(),
        }
    }
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory(_) => f.write_str("in memory (lost on exit)"),
            Self::Redis(redis) => redis.fmt(f),
        }
    }
}

impl From<StoreError> for skillgate_wire::Fault {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error.to_string())
    }
}
