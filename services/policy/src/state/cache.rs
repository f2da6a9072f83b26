//! Compiled sessions, bounded by their size.

use std::sync::Arc;

use prost::Message;
use quick_cache::{Equivalent, Weighter, sync::Cache};

use super::View;

/// Roughly the bytes that cached sessions may take.
const CAPACITY: u64 = 512 << 20;
const EXPECTED_SESSIONS: usize = 100_000;

pub(super) struct SessionCache(Cache<SessionKey, Arc<View>, ViewWeight>);

impl SessionCache {
    pub(super) fn new() -> Self {
        Self(Cache::with_weighter(EXPECTED_SESSIONS, CAPACITY, ViewWeight))
    }

    pub(super) fn get(&self, tenant: &str, id: &str) -> Option<Arc<View>> {
        self.0.get(&(tenant, id))
    }

    pub(super) fn insert(&self, tenant: &str, view: Arc<View>) {
        self.0.insert(SessionKey(tenant.to_owned(), view.stored.id.clone()), view);
    }

    pub(super) fn remove(&self, tenant: &str, id: &str) {
        self.0.remove(&(tenant, id));
    }
}

/// A tenant and a session id.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SessionKey(String, String);

impl Equivalent<SessionKey> for (&str, &str) {
    fn equivalent(&self, key: &SessionKey) -> bool {
        *self == (key.0.as_str(), key.1.as_str())
    }
}

#[derive(Clone)]
struct ViewWeight;

impl Weighter<SessionKey, Arc<View>> for ViewWeight {
    fn weight(&self, _: &SessionKey, view: &Arc<View>) -> u64 {
        (2048 + 2 * view.stored.encoded_len() + 512 * view.rules.entries().len()) as u64
    }
}
