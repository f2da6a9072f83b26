//! Skillgate's policy service: sessions, grants, checks and the decision log.
//!
//! The service is stateless. What it holds is a cache, which the store confirms on every request.

mod archive;
mod audit;
pub mod backup;
mod blocks;
mod checks;
mod children;
mod counters;
mod explain;
mod filter;
mod grants;
mod grpc;
mod input;
mod keyed;
mod limits;
mod log;
mod losses;
mod policies;
mod preview;
mod registry;
pub mod replay;
mod rules;
mod sessions;
mod settle;
mod state;
pub mod store;
mod tenants;
mod tokens;
mod tools;
mod update;
mod usage;

use std::sync::Arc;

pub use audit::mirror::flush_mirror;
pub use policies::{policy_from_proto, policy_to_proto, rules_to_proto};
use skillgate_config::{Config, LiveConfig};
use skillgate_store::{Backend, Lifetime};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    archive::Archive,
    state::{State, Witness},
    store::{PolicyStore, RedisStore, Retention, RuleVersions, SqliteStore},
};

/// Implements the `policy.v1` contracts. Clones share the cache.
#[derive(Clone)]
pub struct Policy {
    live: LiveConfig,
    store: Arc<dyn PolicyStore>,
    state: Arc<State>,
    archive: Option<Arc<Archive>>,
    shutdown: CancellationToken,
    _watching: Option<Arc<AbortOnDropHandle<()>>>,
}

impl Policy {
    /// After `shutdown`, check streams answer what they have read and end, so that a server can
    /// stop.
    pub fn new(live: LiveConfig, backend: &Backend, shutdown: CancellationToken) -> Self {
        let config = live.get();
        let retention = Retention {
            session: Lifetime(config.session_ttl),
            log_age: Lifetime(config.decision_log.max_age()),
            log_entries: config.decision_log.max_entries,
            is_archived: config.decision_log.archive.is_some(),
            sessions: skillgate_wire::MAX_SESSIONS_PER_TENANT,
            descendants: limits::DESCENDANTS,
        };
        let store: Arc<dyn PolicyStore> = match backend {
            Backend::Sqlite(sqlite) => Arc::new(SqliteStore::new(sqlite.clone(), retention)),
            Backend::Redis(redis) => Arc::new(RedisStore::new(redis.clone(), retention)),
        };
        // An embedded store cannot change under a running process.
        let witness = match backend {
            Backend::Sqlite(_) => None,
            Backend::Redis(redis) => Some(Witness::new(RuleVersions(redis.clone()), live.clone())),
        };
        let state = Arc::new(State::new(live.clone(), store.clone(), witness));
        let watch = || AbortOnDropHandle::new(tokio::spawn(state.clone().watch_for_losses()));
        Self {
            _watching: state.witness.is_some().then(watch).map(Arc::new),
            live,
            store,
            state,
            archive: None,
            shutdown,
        }
    }

    /// Starts what only a server does: recording edits of the configuration, and archiving the log.
    pub fn serving(mut self) -> skillgate_wire::Result<Self> {
        let config = self.config();
        if let Some(url) = &config.decision_log.archive {
            let archive = Arc::new(Archive::new(url.expose())?);
            let archiver = log::Archiver::new(
                archive.clone(),
                self.state.clone(),
                config.decision_log.max_age(),
            );
            // It goes on while the server drains.
            tokio::spawn(archiver.run());
            self.archive = Some(archive);
        }
        let recording = self.clone().record_edits();
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(recording));
        Ok(self)
    }

    fn config(&self) -> Arc<Config> {
        self.live.get()
    }
}
