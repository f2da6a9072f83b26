//! The configuration in force, which a reload replaces while services run.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::{Config, Registry, revision};

/// Applies the change that a subscriber has prepared.
pub type Commit = Box<dyn FnOnce()>;

type Subscriber = Box<dyn Fn(&Arc<Config>) -> Result<Commit, String> + Send>;

/// A handle on the configuration in force. Clones share it.
#[derive(Clone)]
pub struct LiveConfig(Arc<Shared>);

struct Shared {
    config: ArcSwap<Config>,
    edition: AtomicU64,
    subscribers: Mutex<Vec<Subscriber>>,
}

impl LiveConfig {
    /// The configuration as it is now. Take it once for work that must see one version throughout.
    pub fn get(&self) -> Arc<Config> {
        self.0.config.load_full()
    }

    /// The [`Config::edition`] in force, for the price of one atomic load.
    pub fn edition(&self) -> u64 {
        self.0.edition.load(Ordering::Acquire)
    }

    /// Calls `prepare` with each new configuration before it takes effect, for as long as `owner`
    /// lives. An error refuses the configuration.
    pub fn follow<T: Send + Sync + 'static, E: ToString + 'static>(
        &self,
        owner: &Arc<T>,
        prepare: fn(Arc<T>, &Config) -> Result<Commit, E>,
    ) {
        let owner = Arc::downgrade(owner);
        self.0
            .subscribers
            .lock()
            .push(Box::new(move |config| match owner.upgrade() {
                Some(owner) => prepare(owner, config).map_err(|error| error.to_string()),
                None => Ok(Box::new(|| ())),
            }));
    }

    /// Puts `config` in force, unless a subscriber refuses it, in which case nothing changes. This
    /// may block on the disk.
    pub fn replace(&self, config: Config) -> Result<Arc<Config>, String> {
        let subscribers = self.0.subscribers.lock();
        let registry = self.get().registry.clone();
        let config = stamped(Config { registry, ..config }, self.edition() + 1);
        self.adopt(&subscribers, config)
    }

    /// As [`Self::replace`], for the registry alone. No rule changes, so the edition stays.
    pub fn register(&self, registry: Registry) -> Result<Arc<Config>, String> {
        let subscribers = self.0.subscribers.lock();
        let before = self.get();
        let mut config = Config::clone(&before);
        config.registry = Arc::new(registry);
        // Deleting the last tenant must not turn the sandbox off.
        if before.is_sandboxed() && !config.is_sandboxed() {
            config.sandbox.enabled = Some(true);
        }
        self.adopt(&subscribers, Arc::new(config))
    }

    fn adopt(
        &self,
        subscribers: &[Subscriber],
        config: Arc<Config>,
    ) -> Result<Arc<Config>, String> {
        let commits = subscribers
            .iter()
            .map(|prepare| prepare(&config))
            .collect::<Result<Vec<_>, _>>()?;
        self.0.config.store(config.clone());
        self.0.edition.store(config.edition, Ordering::Release);
        commits.into_iter().for_each(|commit| commit());
        Ok(config)
    }
}

impl From<Arc<Config>> for LiveConfig {
    fn from(config: Arc<Config>) -> Self {
        let config = ArcSwap::new(stamped(Arc::unwrap_or_clone(config), 0));
        Self(Arc::new(Shared {
            config,
            edition: AtomicU64::new(0),
            subscribers: Mutex::default(),
        }))
    }
}

fn stamped(config: Config, edition: u64) -> Arc<Config> {
    Arc::new(Config {
        edition,
        revision: revision::of(&config),
        ..config
    })
}
