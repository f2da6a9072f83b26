//! Callers, errors and conversions for Skillgate's gRPC contracts.
//!
//! A service reaches another through a trait object of the generated server trait. Behind it is
//! either the service itself, in the same process, or a client that forwards over the network.

pub mod approvers;
mod caller;
pub mod clock;
pub mod convert;
mod fault;
pub mod load;
mod overrides;
mod scheduling;
pub mod skills;

use std::sync::Arc;

pub use caller::{DOORS, MAX_NAME_BYTES, Principal, door_name};
pub use fault::Fault;
use futures::stream::BoxStream;
pub use overrides::{apply_overrides, is_restricted_by_rule, is_unrecorded};
pub use scheduling::{LARGE_INPUT_BYTES, cache, let_others_catch_up, off_thread_if, serve_alone};
pub use skillgate_proto::common::v1::{Door, ErrorCode, Role};
use skillgate_proto::{
    policy::v1::{
        CheckStreamResponse, decision_service_server::DecisionService,
        grant_service_server::GrantService, operator_service_server::OperatorService,
        session_service_server::SessionService, tenant_service_server::TenantService,
    },
    skills::v1::skill_service_server::SkillService,
};

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// The most calls that `DecisionService.CheckBatch` takes.
pub const MAX_CALLS_PER_BATCH: usize = 1_000;

/// The most live sessions that a tenant has.
pub const MAX_SESSIONS_PER_TENANT: usize = 250_000;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1_000;

pub fn page_size(requested: u32) -> Result<usize> {
    let size = if requested == 0 {
        DEFAULT_PAGE_SIZE
    } else {
        requested as usize
    };
    Fault::check_limit("entries a page", size, MAX_PAGE_SIZE).map(|()| size)
}

pub use skillgate_engine::{DEFAULT_TENANT, mask::SESSION_TOKEN_PREFIX};

pub type Answers = BoxStream<'static, Result<CheckStreamResponse, tonic::Status>>;

#[derive(Clone)]
pub struct PolicyApi {
    pub decisions: Arc<dyn DecisionService<CheckStreamStream = Answers>>,
    pub sessions: Arc<dyn SessionService>,
    pub grants: Arc<dyn GrantService>,
    pub tenants: Arc<dyn TenantService>,
    pub operator: Arc<dyn OperatorService>,
}

impl PolicyApi {
    /// Wraps the service itself, or a client of it.
    pub fn new<S>(service: Arc<S>) -> Self
    where
        S: DecisionService<CheckStreamStream = Answers>
            + SessionService
            + GrantService
            + TenantService
            + OperatorService,
    {
        Self {
            decisions: service.clone(),
            sessions: service.clone(),
            grants: service.clone(),
            tenants: service.clone(),
            operator: service,
        }
    }
}

/// A tenant and a session id. A cache can be searched for one without allocating.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CacheKey(pub String, pub String);

impl quick_cache::Equivalent<CacheKey> for (&str, &str) {
    fn equivalent(&self, key: &CacheKey) -> bool {
        *self == (key.0.as_str(), key.1.as_str())
    }
}

/// The skill service's contract.
pub type SkillsApi = Arc<dyn SkillService>;
