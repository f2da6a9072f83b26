//! What the store keeps for the operator: the registry of tenants, and their usage.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use skillgate_store::Result;

/// For how long a repeated report of usage is recognised.
pub(super) const USAGE_RECEIPT: Duration = Duration::from_secs(60 * 60);
/// The entry of the registry that holds its revision.
pub(super) const REVISION: &str = "revision";
/// The counter that [`Records::are_checks`](super::Records::are_checks) adds to.
pub const CHECKS: &str = "checks";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registry {
    /// Empty until the first change. Every change replaces it.
    pub revision: String,
    pub entries: BTreeMap<String, Vec<u8>>,
}

impl Registry {
    pub(super) fn of(mut entries: BTreeMap<String, Vec<u8>>) -> Self {
        let revision = entries.remove(REVISION).unwrap_or_default();
        Self {
            revision: String::from_utf8_lossy(&revision).into_owned(),
            entries,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    /// Since 1970, by the store's clock.
    pub day: u32,
    pub name: String,
    pub count: u64,
}

impl Counter {
    /// A counter is stored as the field `DAY:NAME`.
    pub(super) fn of((field, count): (String, i64)) -> Option<Self> {
        let (day, name) = field.split_once(':')?;
        Some(Self {
            day: day.parse().ok()?,
            name: name.to_owned(),
            count: count.try_into().ok()?,
        })
    }
}

/// Each call but [`Self::purge`] is atomic.
#[async_trait]
pub trait OperatorStore: Send + Sync {
    async fn registry_revision(&self) -> Result<String>;

    async fn registry(&self) -> Result<Registry>;

    /// Sets one entry and removes another, if the registry still has the revision `expected`.
    async fn swap_registry(&self, expected: &str, set: (&str, &[u8]), remove: &str)
    -> Result<bool>;

    /// Adds to today's counters, unless a request of that id has done so.
    async fn add_usage(&self, tenant: &str, request_id: &str, counts: &[(&str, u64)])
    -> Result<()>;

    /// In no order.
    async fn usage(&self, tenant: &str) -> Result<Vec<Counter>>;

    /// It may read every key, so it is for rare use.
    async fn tenants_with_usage(&self) -> Result<Vec<String>>;

    /// Deletes all that any service has stored for the tenant, but for its entry in the registry.
    async fn purge(&self, tenant: &str) -> Result<()>;
}
