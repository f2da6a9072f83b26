//! Skillgate's skill service: which skills a session has, and the one operation that invokes them.
//!
//! It keeps manifests, never rights. Grants, denials and ceilings go to the policy service, which
//! also decides at every check whether the skill behind them is still trusted.

mod catalog;
mod describe;
mod grpc;
mod installed;
mod invoke;
mod listing;
mod manifests;
mod missing;
mod operator;
pub mod store;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use describe::listing_of;
use skillgate_config::{Config, LiveConfig};
use skillgate_proto::skills::v1::ListSkillsResponse;
use skillgate_store::{Backend, Lifetime};
use skillgate_wire::PolicyApi;

use crate::{manifests::Manifests, operator::Operator};

pub struct Skills {
    live: LiveConfig,
    home: Option<PathBuf>,
    manifests: Manifests,
    operator: Operator,
    policy: PolicyApi,
}

impl Skills {
    /// `home` is the folder whose skills every session has at the user level.
    pub fn new(
        live: LiveConfig,
        home: Option<PathBuf>,
        backend: &Backend,
        policy: PolicyApi,
    ) -> Self {
        let store = store::open(
            backend,
            Lifetime(live.get().session_ttl).renewed(),
            store::Quota::default(),
        );
        Self {
            manifests: Manifests::new(live.clone(), store),
            operator: Operator::new(live.clone(), home.clone()),
            live,
            home,
            policy,
        }
    }

    fn config(&self) -> Arc<Config> {
        self.live.get()
    }

    /// The skills of a hosted session in `workspace`, without the tenant's. Blocks on the disk.
    pub fn local_overview(&self, workspace: &Path) -> ListSkillsResponse {
        listing_of(&skillgate_manifest::local_catalog(
            &self.config(),
            self.home.as_deref(),
            workspace,
        ))
    }
}
