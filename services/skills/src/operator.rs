//! The operator's folders, read again when a request needs them.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use skillgate_config::LiveConfig;
use skillgate_manifest::{Found, OperatorFolders};
use skillgate_wire::{Result, off_thread_if};
use tokio::sync::Mutex;

/// A scan slower than this is reused for `RESCAN_INTERVAL`; otherwise every request rescans.
const QUICK_SCAN: Duration = Duration::from_millis(100);
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);

pub struct Operator {
    live: LiveConfig,
    state: Arc<Mutex<State>>,
}

struct State {
    folders: OperatorFolders,
    /// Of the configuration that `folders` were read under.
    edition: u64,
    found: Arc<Found>,
    /// `found` answers the requests that arrived before this.
    good_until: Option<Instant>,
}

impl State {
    fn new(home: Option<PathBuf>, edition: u64) -> Self {
        Self {
            folders: OperatorFolders::new(home),
            edition,
            found: Arc::default(),
            good_until: None,
        }
    }
}

impl Operator {
    pub fn new(live: LiveConfig, home: Option<PathBuf>) -> Self {
        let state = State::new(home, live.edition());
        Self {
            live,
            state: Arc::new(Mutex::new(state)),
        }
    }

    /// Requests that queue behind one scan share the next.
    pub async fn skills(&self) -> Result<Arc<Found>> {
        let arrived = Instant::now();
        let mut state = self.state.clone().lock_owned().await;
        let config = self.live.get();
        if state.edition != config.edition {
            state.folders.parse_again();
            state.edition = config.edition;
            state.good_until = None;
        }
        if state
            .good_until
            .is_some_and(|good_until| arrived < good_until)
        {
            return Ok(state.found.clone());
        }
        let span = tracing::info_span!("skills.scan_folders");
        off_thread_if(true, move || {
            let started = Instant::now();
            state.found = Arc::new(span.in_scope(|| state.folders.scan(&config)));
            state.good_until = Some(if started.elapsed() > QUICK_SCAN {
                Instant::now() + RESCAN_INTERVAL
            } else {
                started
            });
            Ok(state.found.clone())
        })
        .await
    }
}
