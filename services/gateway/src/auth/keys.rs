//! Keeps an identity provider's keys current. One task does all the fetching, so no flood of tokens
//! can multiply it.

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use tokio::{
    sync::{Notify, Semaphore, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::jwks::{Fetcher, Key, Source};

/// The least time between two fetches.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(10);

/// How long a request waits for a fetch. A hook must still have time to say why it fails.
const MAX_WAIT: Duration = Duration::from_millis(2500);

/// Anybody can make a request wait for a fetch, so this must stay well below the gateway's limit on
/// requests in flight.
const MAX_WAITING: usize = 1_024;

pub struct Keys {
    pub source: Source,
    shared: Arc<Shared>,
    waiting: Semaphore,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    known: ArcSwap<Vec<Arc<Key>>>,
    wanted: Notify,
    /// When the latest finished fetch began, and whether it worked.
    latest: watch::Sender<Option<(Instant, bool)>>,
}

impl Keys {
    /// Fetches from now on, until this is dropped. `changes` is told when a key is withdrawn.
    pub fn follow(source: Source, changes: watch::Sender<()>) -> Self {
        let shared = Arc::new(Shared::default());
        let task = tokio::spawn(shared.clone().keep_current(source.clone(), changes));
        Self {
            source,
            shared,
            waiting: Semaphore::new(MAX_WAITING),
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn known(&self) -> Arc<Vec<Arc<Key>>> {
        self.shared.known.load_full()
    }

    /// Waits for the next fetch, and returns whether it succeeded in time. A fetch that is already
    /// running does not count, since it may predate the missing key.
    pub async fn refresh(&self) -> bool {
        let Ok(_permit) = self.waiting.try_acquire() else {
            return false;
        };
        let asked = Instant::now();
        let mut latest = self.shared.latest.subscribe();
        let has_no_keys_yet = self.known().is_empty() && latest.borrow().is_none();
        if !has_no_keys_yet {
            self.shared.wanted.notify_one();
        }
        let fetched = latest
            .wait_for(|latest| latest.is_some_and(|(began, _)| has_no_keys_yet || began >= asked));
        let outcome = timeout(MAX_WAIT, fetched).await;
        matches!(outcome, Ok(Ok(latest)) if latest.is_some_and(|(_, worked)| worked))
    }
}

impl Shared {
    async fn keep_current(self: Arc<Self>, source: Source, changes: watch::Sender<()>) {
        let fetcher = Fetcher::default();
        let mut last_error = None;
        loop {
            let began = Instant::now();
            match fetcher.fetch(&source).await {
                Ok(keys) => {
                    if last_error.take().is_some() {
                        tracing::info!("the identity provider's keys can be fetched again");
                    }
                    self.adopt(keys, &changes);
                }
                Err(cause) if last_error.as_ref() == Some(&cause) => {}
                Err(cause) => {
                    tracing::warn!(
                        cause,
                        "cannot fetch the identity provider's keys; the known ones stay in use"
                    );
                    last_error = Some(cause);
                }
            }
            self.latest
                .send_replace(Some((began, last_error.is_none())));
            sleep(MIN_INTERVAL).await;
            let interval = if last_error.is_some() {
                source.refresh.min(RETRY)
            } else {
                source.refresh
            };
            timeout(
                interval.saturating_sub(MIN_INTERVAL),
                self.wanted.notified(),
            )
            .await
            .ok();
        }
    }

    fn adopt(&self, fetched: Vec<Key>, changes: &watch::Sender<()>) {
        let before = self.known.load_full();
        let kept = |key: Key| {
            before
                .iter()
                .find(|old| old.is_same_as(&key))
                .cloned()
                .unwrap_or_else(|| Arc::new(key))
        };
        let now: Arc<Vec<_>> = Arc::new(fetched.into_iter().map(kept).collect());
        self.known.store(now.clone());
        let gone: Vec<_> = before
            .iter()
            .filter(|old| !now.iter().any(|key| Arc::ptr_eq(key, old)))
            .collect();
        gone.iter().for_each(|key| key.withdraw());
        if !gone.is_empty() || now.len() != before.len() {
            tracing::info!(
                keys = now.len(),
                withdrawn = gone.len(),
                "took the identity provider's keys"
            );
            changes.send_replace(());
        }
    }
}
