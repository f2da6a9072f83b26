//! Drops old events when their tenant is over its share, or Redis is nearly full.

use redis::cmd;
use skillgate_store::{Expendable, Keys, Memory, Redis};

use super::on_ring;
use crate::live::store::{SessionKey, Stored};

/// How many rings give way for one event, or in one round on a crowded Redis.
const RINGS_AT_ONCE: usize = 4_096;
/// Enough for live readers to keep up.
const LEAST_BYTES: u64 = 256 << 10;

/// Shrinks the tenant's largest rings, from `largest` on, until its events fit in `room`.
pub async fn give_way(
    redis: &Redis,
    tenant: &str,
    mut largest: Option<String>,
    room: u64,
) -> Stored<()> {
    for _ in 0..RINGS_AT_ONCE {
        let Some(key) = largest else { break };
        let session = SessionKey::new(tenant, &Keys::instance_of(&key));
        largest = redis
            .run(on_ring(redis, &session, "give_way").arg(room))
            .await?;
    }
    Ok(())
}

pub struct Events(pub Redis);

impl Expendable for Events {
    const NAME: &str = "events";
    const FROM_PERCENT: u64 = 80;

    fn key(keys: &Keys) -> String {
        let [_, _, rings] = keys.usage();
        rings
    }

    async fn size(&self, tenant: &str) -> Stored<u64> {
        let [sizes, ..] = Keys::of(tenant).usage();
        let bytes: Option<u64> = self.0.query(cmd("HGET").arg((sizes, "events"))).await?;
        Ok(bytes.unwrap_or(0))
    }

    fn floor(_: Memory, _: &[u64]) -> Option<u64> {
        Some(LEAST_BYTES)
    }

    async fn shrink(&self, tenant: &str, bytes: u64) -> Stored<()> {
        let rings = Self::key(&Keys::of(tenant));
        let mut largest: Vec<String> = self.0.query(cmd("ZRANGE").arg((rings, -1, -1))).await?;
        give_way(&self.0, tenant, largest.pop(), bytes).await
    }
}
