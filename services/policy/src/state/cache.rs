//! Compiled sessions, bounded by their size.

use std::sync::Arc;

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use skillgate_wire::CacheKey;

use super::View;

/// Few enough that the largest session fits in one.
const SHARDS: usize = 2;
const EXPECTED_SESSIONS: usize = 100_000;

pub struct SessionCache(Cache<CacheKey, Arc<View>, ViewWeight>);

impl SessionCache {
    pub fn new(bytes: u64) -> Self {
        let options = OptionsBuilder::new()
            .shards(SHARDS)
            .estimated_items_capacity(EXPECTED_SESSIONS)
            .weight_capacity(bytes)
            .build();
        #[expect(clippy::expect_used, reason = "the options are constants")]
        let options = options.expect("valid cache options");
        Self(Cache::with_options(
            options,
            ViewWeight,
            Default::default(),
            Default::default(),
        ))
    }

    pub fn get(&self, tenant: &str, id: &str) -> Option<Arc<View>> {
        self.0.get(&(tenant, id))
    }

    pub fn insert(&self, tenant: &str, view: Arc<View>) {
        self.0
            .insert(CacheKey(tenant.to_owned(), view.stored.id.clone()), view);
    }

    pub fn remove(&self, tenant: &str, id: &str) {
        self.0.remove(&(tenant, id));
    }
}

#[derive(Clone)]
struct ViewWeight;

impl Weighter<CacheKey, Arc<View>> for ViewWeight {
    fn weight(&self, _: &CacheKey, view: &Arc<View>) -> u64 {
        view.heap_bytes as u64
    }
}
