//! How many bytes each tenant may store, and how they are shared out.
//!
//! The shares are fixed, so that a flood of one kind never takes another kind's space.

use std::sync::{
    OnceLock,
    atomic::{AtomicU64, Ordering},
};

use crate::{Log, StoreError};

/// By default, this many tenants at their quotas fill a Redis that has a `maxmemory`.
const TENANTS_TO_FILL: u64 = 4;
const LEAST_DEFAULT_BYTES: u64 = 16 << 20;
/// The quota where neither the operator nor the store states a limit.
const OPEN_BYTES: u64 = 1 << 30;
/// Under that quota, the main log has this much for each record of `decision_log.max_entries`.
const OPEN_BYTES_A_RECORD: u64 = 2 << 10;

/// A session may always grow by this much, which is what a change of mode can take.
pub const FREE_GROWTH_BYTES: usize = 16;

type Configured = Box<dyn Fn(&str) -> Option<usize> + Send + Sync>;

#[derive(Default)]
pub struct Quotas {
    configured: OnceLock<Configured>,
    /// What the store may hold in all. 0 if it does not say.
    capacity: AtomicU64,
}

impl Quotas {
    /// `stored_mib` gives a tenant's configured quota. It is asked at each write, so that a reload
    /// takes effect.
    pub fn follow(&self, stored_mib: impl Fn(&str) -> Option<usize> + Send + Sync + 'static) {
        self.configured.get_or_init(|| Box::new(stored_mib));
    }

    pub(crate) fn set_capacity(&self, bytes: u64) {
        self.capacity.store(bytes, Ordering::Relaxed);
    }

    pub fn of(&self, tenant: &str) -> Quota {
        let configured = self.configured.get().and_then(|mib| mib(tenant));
        let capacity = Some(self.capacity.load(Ordering::Relaxed)).filter(|bytes| *bytes > 0);
        let default = capacity.map(|bytes| (bytes / TENANTS_TO_FILL).max(LEAST_DEFAULT_BYTES));
        Quota(configured.map(|mib| (mib as u64) << 20).or(default))
    }
}

/// One tenant's quota. Each method gives a share of it, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Quota(Option<u64>);

impl Quota {
    /// Sessions, rules, skills and requests for approval. A write past this is refused.
    pub fn state(self) -> u64 {
        self.percent(35)
    }

    /// Past this, the sessions with the most events lose their oldest.
    pub fn events(self) -> u64 {
        self.percent(15)
    }

    /// Past this, the log loses its oldest records.
    pub fn log(self, log: Log, max_entries: u64) -> u64 {
        match log {
            Log::Main if self.0.is_none() => max_entries
                .saturating_mul(OPEN_BYTES_A_RECORD)
                .max(LEAST_DEFAULT_BYTES),
            Log::Main => self.percent(35),
            Log::Changes => self.percent(10),
            Log::AgentChanges => self.percent(5),
        }
    }

    pub(crate) fn mib(self) -> usize {
        (self.percent(100) >> 20) as usize
    }

    pub fn exceeded(self) -> StoreError {
        StoreError::OverQuota { mib: self.mib() }
    }

    fn percent(self, percent: u64) -> u64 {
        self.0.unwrap_or(OPEN_BYTES) * percent / 100
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_make_up_the_quota_which_follows_the_store_unless_it_is_set() {
        let quotas = Quotas::default();
        quotas.follow(|tenant| (tenant == "set").then_some(100));
        let mib = |tenant| quotas.of(tenant).mib();
        assert_eq!([mib("set"), mib("other")], [100, 1024]);
        quotas.set_capacity(512 << 20);
        assert_eq!([mib("set"), mib("other")], [100, 128]);
        quotas.set_capacity(1);
        assert_eq!(mib("other"), 16);

        let quota = quotas.of("set");
        let logs: u64 = Log::ALL.iter().map(|log| quota.log(*log, 1)).sum();
        assert_eq!(quota.state() + quota.events() + logs, 100 << 20);
    }
}
