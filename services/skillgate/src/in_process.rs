//! What it takes to decide in this process, for one tenant.

use std::{path::PathBuf, sync::Arc};

use skillgate_config::{Config, LiveConfig};
use skillgate_core::{Services, Upstream};
use skillgate_skills::Skills;
use skillgate_store::Backend;
use skillgate_wire::{DEFAULT_TENANT, PolicyApi};
use tokio_util::sync::CancellationToken;

use crate::failure::Result;

/// Folds one tenant into the top level, and drops the others.
pub fn enter_tenant(config: &mut Config, name: Option<&str>) -> Result<()> {
    let name = name.unwrap_or(DEFAULT_TENANT);
    config.max_approval_mode = config.max_mode_of(name);
    let defaults = std::mem::take(&mut config.tenant_defaults);
    let can_be_unlisted = name == DEFAULT_TENANT || config.oidc.is_some();
    let tenant = config
        .tenants
        .remove(name)
        .or(can_be_unlisted.then_some(defaults));
    let tenant = tenant.ok_or_else(|| format!("the configuration has no tenant `{name}`"))?;
    if !tenant.shadow {
        config.rules.extend(tenant.rules);
    }
    let policies = tenant.policies.into_iter().map(|mut policy| {
        policy.shadow |= tenant.shadow;
        policy
    });
    config.policies.extend(policies);
    config.workspace = tenant.workspace.or(config.workspace.take());

    config.approval_mode = config.approval_mode.min(config.max_approval_mode);
    config.tenants.clear();
    config.oidc = None;
    config.tenant_workspaces = None;
    Ok(())
}

/// The policy and skill services, in this process.
pub fn services(
    config: &LiveConfig,
    home: Option<PathBuf>,
    backend: &Backend,
) -> Arc<dyn Upstream> {
    let policy = PolicyApi::new(Arc::new(skillgate_policy::Policy::new(
        config.clone(),
        backend,
        CancellationToken::new(),
    )));
    let skills = Arc::new(Skills::new(config.clone(), home, backend, policy.clone()));
    Arc::new(Services { policy, skills })
}
