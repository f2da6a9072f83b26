//! Shared by the commands that decide without a server.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use skillgate_config::{Config, LiveConfig, rule_warnings};
use skillgate_core::{Services, Upstream};
use skillgate_engine::{Decision, Entry, Rule, Source};
use skillgate_skills::Skills;
use skillgate_store::Backend;
use skillgate_wire::{DEFAULT_TENANT, PolicyApi};
use tokio_util::sync::CancellationToken;

use crate::{
    commands::{Result, serve::Service},
    terminal,
};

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
    config.rules.extend(tenant.rules);
    config.workspace = tenant.workspace.or(config.workspace.take());

    config.approval_mode = config.approval_mode.min(config.max_approval_mode);
    config.tenants.clear();
    config.oidc = None;
    config.tenant_workspaces = None;
    Ok(())
}

/// The `preferred` workspace, else the configuration's, else the current folder.
pub fn workspace<'a>(preferred: Option<&'a Path>, config: &'a Config) -> &'a Path {
    preferred
        .or(config.workspace.as_deref())
        .unwrap_or(Path::new("."))
}

/// Compiles rules that were given one by one. As in a file, only a malformed allow rule can be
/// dropped.
///
/// `place` starts each warning.
pub fn compile(
    texts: &[String],
    decision: Decision,
    source: &Source,
    place: &str,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for text in texts {
        match Rule::parse(text) {
            Ok(rule) => {
                let entry = Entry {
                    decision,
                    rule,
                    source: source.clone(),
                };
                for warning in rule_warnings(&entry, &entries) {
                    terminal::warn(&format!(
                        "{place}{decision} rule `{text}` may not work as meant: {warning}"
                    ));
                }
                entries.push(entry);
            }
            Err(cause) if decision == Decision::Allow => {
                terminal::warn(&format!("{place}allow rule `{text}` is dropped: {cause}"));
            }
            Err(cause) => {
                return Err(format!("{decision} rule `{text}` is malformed: {cause}").into());
            }
        }
    }
    Ok(entries)
}

/// Where `skillgate serve` would listen, which the rules keep agents away from.
pub fn gateway_url(config: &Config) -> String {
    let (_, port) = Service::Gateway.endpoint(config);
    format!("http://127.0.0.1:{port}")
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
