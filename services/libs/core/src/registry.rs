//! Keeps this process's copy of the registered tenants up to date.

use std::time::Duration;

use skillgate_config::{Limits, LiveConfig, Registered, Registry, Standing, Token};
use skillgate_proto::policy::v1::{self as proto, ListTenantsRequest};
use skillgate_wire::{DEFAULT_TENANT, Fault, PolicyApi, Principal, Result, off_thread_if};
use tokio::sync::Mutex;

/// How often each service asks.
pub const REGISTRY_INTERVAL: Duration = Duration::from_millis(800);

pub async fn refresh_registry(policy: &PolicyApi, live: &LiveConfig) -> Result<()> {
    // Or an older list could be put in force after a newer one.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let known = live.get().registry.revision.clone();
    let request = ListTenantsRequest {
        caller: Principal::operator_of(DEFAULT_TENANT).caller(),
        known_revision: known.clone(),
        with_seen: false,
    };
    let list = rpc!(policy.operator, list_tenants, request);
    if known.as_ref() == Some(&list.revision) {
        return Ok(());
    }
    let registry = Registry {
        revision: Some(list.revision),
        tenants: list.tenants.into_iter().map(read).collect(),
        deleted: list.deleted.into_iter().collect(),
    };
    let live = live.clone();
    off_thread_if(true, move || {
        live.register(registry).map(drop).map_err(|cause| {
            tracing::error!(cause, "cannot take on the tenants that the API has set");
            Fault::invalid(format!(
                "the tenant is stored, but cannot be served: {cause}"
            ))
        })
    })
    .await
}

/// The policy service has checked it. What a later release has added is left out.
fn read(tenant: proto::RegisteredTenant) -> (String, Registered) {
    let limits = tenant
        .limits
        .iter()
        .map(|(key, value)| (key.as_str(), *value));
    let known = limits.filter(|pair| Limits::from_pairs([*pair].into_iter()).is_ok());
    let token = |it: &proto::TenantToken| Token::new(&it.subject, &it.role, &it.groups, &it.sha256);
    let registered = Registered {
        standing: match tenant.standing() {
            proto::Standing::Unspecified | proto::Standing::Active => Standing::Active,
            proto::Standing::Suspended => Standing::Suspended,
            proto::Standing::Deleting => Standing::Deleting,
        },
        limits: Limits::from_pairs(known).unwrap_or_default(),
        tokens: tenant.tokens.iter().flat_map(token).collect(),
        sources: tenant.sources.map(|it| it.patterns),
    };
    (tenant.name, registered)
}
