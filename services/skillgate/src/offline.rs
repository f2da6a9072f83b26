//! What the commands that decide without a server share: a session's facts and rules, from a configuration.

use skillgate_config::{Config, rule_warnings};
use skillgate_engine::{Context, Decision, Entry, Rule, Source};
use skillgate_wire::DEFAULT_TENANT;

use crate::commands::{Failure, serve::Service};
use crate::terminal;

/// Folds one tenant into the top level, as a session of that tenant would see the configuration.
pub fn enter_tenant(config: &mut Config, name: Option<&str>) -> Result<(), Failure> {
    let (name, defaults) = (name.unwrap_or(DEFAULT_TENANT), std::mem::take(&mut config.tenant_defaults));
    let can_be_unlisted = name == DEFAULT_TENANT || config.oidc.is_some();
    let tenant = config.tenants.remove(name).or(can_be_unlisted.then_some(defaults));
    let tenant = tenant.ok_or_else(|| format!("the configuration has no tenant `{name}`"))?;
    config.rules.extend(tenant.rules);
    config.workspace = tenant.workspace.or(config.workspace.take());
    config.max_approval_mode = tenant.max_approval_mode.unwrap_or(config.max_approval_mode);
    config.approval_mode = config.approval_mode.min(config.max_approval_mode);
    Ok(())
}

/// The facts of a session of the default agent, at the root of `workspace`.
pub fn context(config: &Config, workspace: &str) -> Context {
    let mut context = Context::new(workspace);
    config.apply_to(&mut context, config.default_agent());
    context.gateways.push(format!("http://127.0.0.1:{}", config.port.unwrap_or(Service::Gateway.port())));
    context
}

/// Compiles rules that were given one by one. As in a file, only a malformed allow rule can be dropped.
///
/// `place` starts each warning.
pub fn compile(texts: &[String], decision: Decision, source: &Source, place: &str) -> Result<Vec<Entry>, Failure> {
    let mut entries = Vec::new();
    for text in texts {
        match Rule::parse(text) {
            Ok(rule) => {
                let entry = Entry { decision, rule, source: source.clone() };
                for warning in rule_warnings(&entry, &entries) {
                    terminal::warn(&format!("{place}{decision} rule `{text}` may not work as meant: {warning}"));
                }
                entries.push(entry);
            }
            Err(cause) if decision == Decision::Allow => {
                terminal::warn(&format!("{place}allow rule `{text}` is dropped: {cause}"));
            }
            Err(cause) => return Err(format!("{decision} rule `{text}` is malformed: {cause}").into()),
        }
    }
    Ok(entries)
}
