//! The operator's view of tenants, and their usage.

use std::collections::BTreeMap;

use skillgate_proto::policy::v1 as proto;
use utoipa::IntoParams;

/// They add to the tenant's entry in the configuration, or to `tenant_defaults`.
#[apply(model!)]
#[derive(Default)]
#[serde(deny_unknown_fields)]
pub struct TenantSettings {
    /// Its calls are denied, its other requests are refused, and its processes are stopped.
    #[serde(default)]
    pub suspended: bool,
    /// By their keys in the configuration, such as `sessions`.
    #[serde(default)]
    pub limits: BTreeMap<String, u64>,
    /// What it may clone, in place of `hosting.sources`.
    pub sources: Option<Vec<String>>,
    #[serde(default)]
    pub tokens: Vec<TenantToken>,
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct TenantToken {
    pub subject: String,
    #[schema(pattern = "^(agent|user|admin)$")]
    pub role: String,
    #[serde(default)]
    pub groups: Vec<String>,
    /// The token's digest.
    #[schema(pattern = "^[0-9a-fA-F]{64}$")]
    pub sha256: String,
}

#[apply(model!)]
pub struct Tenant {
    pub name: String,
    pub state: TenantState,
    /// The configuration has an entry for it.
    pub configured: bool,
    /// What the API has set, if anything. A tenant that has neither these nor an entry has only been
    /// named by a JWT.
    pub settings: Option<TenantSettings>,
}

#[apply(model!)]
#[derive(Copy)]
pub enum TenantState {
    Active,
    Suspended,
    /// Its deletion is under way, or was cut short and must be repeated.
    Deleting,
}

#[apply(model!)]
pub struct TenantListing {
    pub tenants: Vec<Tenant>,
}

impl TenantSettings {
    pub fn for_tenant(self, name: String) -> proto::RegisteredTenant {
        let token = |TenantToken {
                         subject,
                         role,
                         groups,
                         sha256,
                     }| proto::TenantToken {
            subject,
            role,
            groups,
            sha256,
        };
        let standing = match self.suspended {
            true => proto::Standing::Suspended,
            false => proto::Standing::Active,
        };
        proto::RegisteredTenant {
            name,
            standing: standing.into(),
            limits: self.limits,
            sources: self.sources.map(|patterns| proto::Sources { patterns }),
            tokens: self.tokens.into_iter().map(token).collect(),
        }
    }
}

impl Tenant {
    pub fn new(
        name: String,
        configured: bool,
        registered: Option<proto::RegisteredTenant>,
    ) -> Self {
        let token = |proto::TenantToken {
                         subject,
                         role,
                         groups,
                         sha256,
                     }| TenantToken {
            subject,
            role,
            groups,
            sha256,
        };
        let state = match registered.as_ref().map(|it| it.standing()) {
            Some(proto::Standing::Suspended) => TenantState::Suspended,
            Some(proto::Standing::Deleting) => TenantState::Deleting,
            _ => TenantState::Active,
        };
        let settings = registered.map(|it| TenantSettings {
            suspended: !matches!(state, TenantState::Active),
            limits: it.limits,
            sources: it.sources.map(|it| it.patterns),
            tokens: it.tokens.into_iter().map(token).collect(),
        });
        Self {
            name,
            state,
            configured,
            settings,
        }
    }
}

#[derive(Default, serde::Serialize, serde::Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageFilter {
    /// The default is every tenant for the operator, and else the caller's.
    pub tenant: String,
    /// The first day, in UTC. The default is 30 days before the last.
    #[param(format = Date)]
    pub since: String,
    /// The last day, which is included. The default is today.
    #[param(format = Date)]
    pub until: String,
}

#[apply(model!)]
pub struct UsageListing {
    /// By tenant, and then by day. A day with no usage is left out.
    pub usage: Vec<DailyUsage>,
}

#[apply(model!)]
pub struct DailyUsage {
    pub tenant: String,
    #[schema(format = Date)]
    pub day: String,
    /// Prompts that reached a hosted agent.
    pub turns: u64,
    /// As hosted agents report them, with those that were read from a cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Calls that were answered and recorded.
    pub checks: u64,
    /// For how long agents, shell commands and toolsets ran.
    pub process_seconds: f64,
}
