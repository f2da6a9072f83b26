//! Tells when a pod has nothing to do.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Activity {
    last: Mutex<Instant>,
    /// Each [`Busy`] holds a clone.
    busy: Arc<()>,
}

/// The pod is not idle while one of these lives.
pub type Busy = Arc<()>;

impl Activity {
    pub fn new() -> Self {
        Self {
            last: Mutex::new(Instant::now()),
            busy: Arc::default(),
        }
    }

    pub fn note(&self) {
        *self.last.lock() = Instant::now();
    }

    pub fn begin(&self) -> Busy {
        self.note();
        self.busy.clone()
    }

    /// An agent that is stopped for being idle has been silent for as long, so its pod follows at
    /// once.
    pub async fn idle_for(&self, limit: Duration) {
        while Arc::strong_count(&self.busy) > 1 || self.last.lock().elapsed() < limit {
            sleep(LONGEST_PAUSE.min(limit / 4)).await;
        }
    }
}
