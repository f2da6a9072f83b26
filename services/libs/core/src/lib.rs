//! What every door and command does alike: open a session, check a call, invoke a skill, answer a
//! hook.
//!
//! It speaks no HTTP. Decisions come from an [`Upstream`], and facts about a hosted session's files
//! from a [`Runner`].

/// Calls a gRPC method, and returns the reply's message or propagates the error.
macro_rules! rpc {
    ($service:expr, $method:ident, $request:expr) => {
        $service
            .$method(tonic::Request::new($request))
            .await?
            .into_inner()
    };
}

mod checks;
mod disk;
pub mod hooks;
mod registry;
mod services;
mod sessions;
mod upstream;

use std::sync::Arc;

use skillgate_config::{Config, LiveConfig};
use skillgate_engine::Mode;
use skillgate_runner::Runner;
use skillgate_wire::{MAX_SESSIONS_PER_TENANT, PolicyApi, Result, SkillsApi};

pub use self::{
    checks::UNKNOWN_TOOL,
    registry::{REGISTRY_INTERVAL, refresh_registry},
    sessions::{Sharing, is_hosted},
    upstream::{Question, Services, Settlement, Upstream},
};

pub struct Core {
    pub upstream: Arc<dyn Upstream>,
    pub runner: Arc<dyn Runner>,
    /// Where a hosted session's processes reach the gateway, without a final slash. Empty if there
    /// is none.
    pub url: String,
    config: LiveConfig,
    /// The mode of a session that names none. `None` leaves that to the policy service.
    default_mode: Option<Mode>,
    sessions: checks::SessionCache,
}

impl Core {
    pub fn new(
        config: LiveConfig,
        upstream: Arc<dyn Upstream>,
        runner: Arc<dyn Runner>,
        url: String,
        default_mode: Option<Mode>,
    ) -> Self {
        Self {
            upstream,
            runner,
            url,
            config,
            default_mode,
            sessions: skillgate_wire::cache(MAX_SESSIONS_PER_TENANT),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    /// The whole policy contract, for what [`Upstream`] has no method for.
    pub fn policy(&self) -> Result<&PolicyApi> {
        Ok(&self.upstream.services()?.policy)
    }

    /// A gateway in front of another has no tenants.
    pub async fn refresh_registry(&self) -> Result<()> {
        match self.policy() {
            Ok(policy) => refresh_registry(policy, &self.config).await,
            Err(_) => Ok(()),
        }
    }

    pub fn skill_service(&self) -> Result<&SkillsApi> {
        Ok(&self.upstream.services()?.skills)
    }
}
