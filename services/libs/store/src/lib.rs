//! The Redis connection, key layout and in-memory stand-in that Skillgate's stores share.

mod connection;
mod keys;
mod memory;

pub use connection::{Redis, StoreError};
pub use keys::{Keys, Lifetime};
pub use memory::Memory;

/// Where a process keeps its state. Each service builds its own store on it.
#[derive(Clone, Debug)]
pub enum Backend {
    Memory(Memory),
    Redis(Redis),
}

impl Backend {
    /// Whether the store answers now.
    pub async fn ping(&self) -> Result<(), StoreError> {
        match self {
            Self::Memory(_) => Ok(()),
            Self::Redis(redis) => redis.query(&redis::cmd("PING")).await,
        }
    }
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Memory(_) => f.write_str("in memory (lost on exit)"),
            Self::Redis(redis) => write!(f, "Redis at {}", redis.address()),
        }
    }
}
