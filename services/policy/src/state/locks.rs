//! Serialises this replica's writes of one stored value, so that they race only with other
//! replicas.

use std::{
    convert::Infallible,
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use quick_cache::sync::Cache;
use skillgate_wire::{ErrorCode, Fault, Result};
use tokio::sync::{Mutex, MutexGuard};

use crate::limits;

const STRIPES: usize = 256;
const WRITTEN_BODIES: usize = 8_192;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// A quicker failure is not shared. It may be a full store's, which would still take a revoke.
const SLOW_FAILURE: Duration = Duration::from_millis(500);

/// When a write of this body last found the store unavailable, and the fault.
type LastFailure = Option<(Instant, Fault)>;

pub struct Locks {
    /// By the hash of the body's name. If one is evicted while in use, its writers race for a
    /// moment.
    writes: Cache<u64, Arc<Mutex<LastFailure>>>,
    compiles: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Locks {
    fn default() -> Self {
        let compiles = std::iter::repeat_with(Mutex::default)
            .take(STRIPES)
            .collect();
        Self {
            writes: skillgate_wire::cache(WRITTEN_BODIES),
            compiles,
            hasher: RandomState::new(),
        }
    }
}

impl Locks {
    pub(super) async fn compile_lock(&self, tenant: &str) -> Option<MutexGuard<'_, ()>> {
        Some(
            self.compiles
                .get(self.hasher.hash_one(tenant) as usize % STRIPES)?
                .lock()
                .await,
        )
    }

    /// If one writer waits for the store in vain, those queued behind it fail at once, instead of
    /// each waiting for a timeout.
    pub async fn write<T>(
        &self,
        key: impl Hash,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let arrived = Instant::now();
        let Ok(queue) = self
            .writes
            .get_or_insert_with(&self.hasher.hash_one(key), || {
                Ok::<_, Infallible>(Arc::default())
            });
        let turn = tokio::time::timeout(LOCK_TIMEOUT, queue.lock()).await;
        let mut last_failure = turn.map_err(|_| limits::too_contended())?;
        if let Some((_, fault)) = last_failure
            .as_ref()
            .filter(|(failed_at, _)| *failed_at > arrived)
        {
            return Err(fault.clone());
        }
        let began = Instant::now();
        work.await.inspect_err(|fault| {
            if fault.code == ErrorCode::Unavailable && began.elapsed() > SLOW_FAILURE {
                *last_failure = Some((Instant::now(), fault.clone()));
            }
        })
    }
}
