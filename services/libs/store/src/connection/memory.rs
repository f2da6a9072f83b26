//! How full Redis is, and which tenants to free space from when it is nearly full.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use redis::{InfoDict, cmd};
use skillgate_telemetry::metrics;
use tokio_util::task::AbortOnDropHandle;

use super::{Redis, contents::scan, node::Node, or_failed, topology::Topology};
use crate::{Keys, Result};

const INTERVAL: Duration = Duration::from_secs(5);

/// One master's memory, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub used: u64,
    pub limit: u64,
}

impl Memory {
    /// `None` if the master has no `maxmemory`, or does not say.
    async fn of(master: &Arc<Node>) -> Option<Self> {
        let info: InfoDict = master.ask(cmd("INFO").arg("memory")).await.ok()?;
        let buffers = info.get("mem_not_counted_for_evict").unwrap_or(0);
        Some(Self {
            used: info.get::<u64>("used_memory")?.saturating_sub(buffers),
            limit: info.get("maxmemory").filter(|limit| *limit > 0)?,
        })
    }

    /// The bytes in use above a percentage of the limit.
    pub fn above(self, percent: u64) -> u64 {
        self.used.saturating_sub(self.limit / 100 * percent)
    }
}

/// Updates the default quota and the gauge that the alert reads.
pub async fn measure(topology: &Topology) {
    let masters = topology.masters();
    let measured = join_all(masters.iter().map(Memory::of)).await;
    let measured: Vec<_> = measured.into_iter().flatten().collect();
    let shares = measured.iter().map(|it| it.used as f64 / it.limit as f64);
    metrics::store_filled(shares.fold(0.0, f64::max));
    // A limit far below what is stored is more likely a slip, and must not cut every tenant's log.
    let least = measured.iter().min_by_key(|memory| memory.limit);
    if let Some(least) = least.filter(|memory| memory.above(150) == 0) {
        topology.quotas.set_capacity(least.limit);
    }
}

/// A kind of data that gives way when Redis is nearly full.
pub trait Expendable: Send + Sync + 'static {
    /// For the log.
    const NAME: &str;
    /// Space is freed once a master is this many percent full, down to five less.
    const FROM_PERCENT: u64;

    /// The key that a tenant has if it has such data.
    fn key(keys: &Keys) -> String;

    fn size(&self, tenant: &str) -> impl Future<Output = Result<u64>> + Send;

    /// How many bytes each tenant keeps at least. `None` if nothing should be dropped.
    fn floor(memory: Memory, sizes: &[u64]) -> Option<u64>;

    fn shrink(&self, tenant: &str, bytes: u64) -> impl Future<Output = Result<()>> + Send;
}

impl Redis {
    /// Frees space whenever a master is nearly full, from the tenants that have the most.
    pub fn keep_room<E: Expendable>(&self, data: E) -> AbortOnDropHandle<()> {
        let redis = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                for master in redis.topology.masters() {
                    // A failure is logged where it happens, and the next round tries again.
                    redis.make_room(&master, &data).await.ok();
                }
                tokio::time::sleep(INTERVAL).await;
            }
        }))
    }

    /// The tenants that have the key which `key` names.
    pub async fn tenants_with(&self, key: fn(&Keys) -> String) -> Result<Vec<String>> {
        Ok(tenants_of(self.keys(&key(&Keys::any())).await?))
    }

    async fn make_room<E: Expendable>(&self, master: &Arc<Node>, data: &E) -> Result<()> {
        let crowded = async || {
            let memory = Memory::of(master).await;
            memory.filter(|memory| memory.above(E::FROM_PERCENT) > 0)
        };
        if crowded().await.is_none() {
            return Ok(());
        }
        let keys = scan(master, &E::key(&Keys::any())).await;
        let tenants = tenants_of(or_failed(self.topology.address(), Some(keys))?);
        let mut sizes = Vec::new();
        for tenant in &tenants {
            sizes.push(data.size(tenant).await?);
        }
        // Measured again, since taking a size may free what is past its ordinary limits.
        let Some(memory) = crowded().await else {
            return Ok(());
        };
        let Some(floor) = E::floor(memory, &sizes) else {
            return Ok(());
        };
        let kept = level(&sizes, memory.above(E::FROM_PERCENT - 5)).max(floor);
        for (tenant, _) in tenants.iter().zip(sizes).filter(|(_, size)| *size > kept) {
            let what = E::NAME;
            tracing::warn!(%tenant, kept, "Redis is nearly full: dropping the oldest {what}");
            data.shrink(tenant, kept).await?;
        }
        Ok(())
    }
}

fn tenants_of(keys: BTreeSet<String>) -> Vec<String> {
    keys.iter().filter_map(|key| Keys::tenant_of(key)).collect()
}

/// The size to which the largest of `sizes` must be cut to free `wanted` bytes.
fn level(sizes: &[u64], wanted: u64) -> u64 {
    let mut sizes = sizes.to_vec();
    sizes.sort_unstable_by(|one, other| other.cmp(one));
    let mut sum = 0;
    for (index, size) in sizes.iter().enumerate() {
        sum += size;
        let level = sum.saturating_sub(wanted) / (index as u64 + 1);
        if sizes.get(index + 1).is_none_or(|next| level >= *next) {
            return level;
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn the_largest_give_way_first() {
        let levels = [0, 50, 80, 200].map(|wanted| level(&[10, 100, 40], wanted));
        assert_eq!(levels, [100, 50, 30, 0]);
    }
}
