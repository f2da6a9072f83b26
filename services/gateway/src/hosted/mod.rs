//! The processes that the gateway runs for a session: its agent, its shell and its toolsets.

pub mod forwarded;
pub mod relay;
pub mod rpc;
pub mod shell;
pub mod tenants;
pub mod toolsets;
pub mod usage;
pub mod volumes;

use std::sync::Arc;

use skillgate_core::Core;

use crate::{auth::Authenticator, live::Live, quotas::Quotas};

/// What agents, shells and toolsets use of the lower layers.
#[derive(Clone)]
pub struct Context {
    pub core: Arc<Core>,
    pub live: Arc<Live>,
    pub auth: Authenticator,
    pub quotas: Arc<Quotas>,
    pub usage: Arc<usage::Meter>,
}
