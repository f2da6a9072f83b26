//! Clients, servers, errors and conversions for Skillgate's gRPC contracts.
//!
//! A service reaches another through a trait object of the generated server trait. Behind it is either the service
//! itself, in the same process, or a client that forwards over the network.

mod caller;
mod client;
pub mod convert;
mod fault;
pub mod hidden;
pub mod hook;
mod listing;
pub mod record;
mod scheduling;
mod server;
mod telemetry;
mod tls;

use std::sync::Arc;

pub use caller::Principal;
pub use client::{Dialer, InvalidEndpoint, Location, Peer, PeerError, Replicas, Resolver};
pub use fault::Fault;
use futures::stream::BoxStream;
pub use listing::{ListedSkill, Listing, RefusedSkill};
pub use scheduling::{LARGE_INPUT_BYTES, let_others_catch_up, off_thread_if};
pub use server::{Probe, Server, ServiceToken};
pub use skillgate_proto::common::v1::{Door, ErrorCode, Role};
use skillgate_proto::{
    policy::v1::{
        CheckStreamResponse, decision_service_server::DecisionService, grant_service_server::GrantService,
        session_service_server::SessionService, tenant_service_server::TenantService,
    },
    skills::v1::skill_service_server::SkillService,
};
pub use telemetry::{metrics_page, serve_metrics};
pub use tls::{InvalidTls, ServiceTls};

/// The largest gRPC message in either direction: a project's manifests, or a 10 MiB call with its explanation.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The tenant of `--token`, and of a gateway with no credentials.
pub const DEFAULT_TENANT: &str = "default";

/// The most calls that `DecisionService.CheckBatch` takes.
pub const MAX_CALLS_PER_BATCH: usize = 1_000;

/// The most live sessions that a tenant has.
pub const MAX_SESSIONS_PER_TENANT: usize = 250_000;

pub use skillgate_engine::mask::SESSION_TOKEN_PREFIX;

/// The answers of `DecisionService.CheckStream`.
pub type Answers = BoxStream<'static, Result<CheckStreamResponse, tonic::Status>>;

/// The policy service's contracts.
#[derive(Clone)]
pub struct PolicyApi {
    pub decisions: Arc<dyn DecisionService<CheckStreamStream = Answers>>,
    pub sessions: Arc<dyn SessionService>,
    pub grants: Arc<dyn GrantService>,
    pub tenants: Arc<dyn TenantService>,
}

impl PolicyApi {
    /// Wraps the service itself, or [`Replicas`] of it.
    pub fn new<S>(service: Arc<S>) -> Self
    where
        S: DecisionService<CheckStreamStream = Answers> + SessionService + GrantService + TenantService,
    {
        Self { decisions: service.clone(), sessions: service.clone(), grants: service.clone(), tenants: service }
    }
}

/// The skill service's contract.
pub type SkillsApi = Arc<dyn SkillService>;
