//! The operator's rules, compiled once for each configuration.

use std::sync::Arc;

use parking_lot::Mutex;
use skillgate_config::{Config, LiveConfig};
use skillgate_engine::RuleSet;

pub struct Operator {
    pub config: Arc<Config>,
    pub rules: RuleSet,
}

impl Operator {
    fn compile(config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self {
            rules: RuleSet::new(config.rules.iter().cloned()),
            config,
        })
    }
}

pub struct Operators {
    live: LiveConfig,
    latest: Mutex<Arc<Operator>>,
}

impl Operators {
    pub fn new(live: LiveConfig) -> Self {
        Self {
            latest: Mutex::new(Operator::compile(live.get())),
            live,
        }
    }

    pub fn is_current(&self, operator: &Operator) -> bool {
        operator.config.edition >= self.live.edition()
    }

    /// Call this off the async workers: the first call after a reload compiles, and blocks the
    /// others.
    pub fn current(&self) -> Arc<Operator> {
        let mut latest = self.latest.lock();
        if !self.is_current(&latest) {
            *latest = Operator::compile(self.live.get());
        }
        latest.clone()
    }
}
