//! Expiring values for the in-memory stores.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// Stands in for the keys of [`Keys::kept_by_session`](crate::Keys::kept_by_session), which one
/// service writes and another keeps alive. Clones share the values.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<Values>>);

#[derive(Debug, Default)]
struct Values {
    by_key: HashMap<String, (Arc<[u8]>, Instant)>,
    swept_at: Option<Instant>,
}

impl Memory {
    pub fn put(&self, key: String, value: Arc<[u8]>, ttl: Duration) {
        let now = Instant::now();
        let mut values = self.0.lock();
        if values
            .swept_at
            .is_none_or(|swept_at| now - swept_at > SWEEP_INTERVAL)
        {
            values.by_key.retain(|_, (_, expires_at)| *expires_at > now);
            values.swept_at = Some(now);
        }
        values.by_key.insert(key, (value, now + ttl));
    }

    pub fn get(&self, key: &str) -> Option<Arc<[u8]>> {
        let values = self.0.lock();
        let (value, expires_at) = values.by_key.get(key)?;
        (*expires_at > Instant::now()).then(|| Arc::clone(value))
    }

    /// Sets a live value's time to live, as `PEXPIRE` does.
    pub fn renew(&self, key: &str, ttl: Duration) {
        let now = Instant::now();
        if let Some((_, expires_at)) = self
            .0
            .lock()
            .by_key
            .get_mut(key)
            .filter(|(_, expires_at)| *expires_at > now)
        {
            *expires_at = now + ttl;
        }
    }
}
