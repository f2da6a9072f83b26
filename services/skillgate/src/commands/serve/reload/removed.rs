//! What is kept of a tenant whose entry is removed.

use skillgate_config::{Config, Tenant};
use skillgate_engine::Decision;
use skillgate_wire::DEFAULT_TENANT;

/// Keeps the restrictions of the tenants that `next` no longer lists. Their calls can still arrive,
/// from a turn under way or a gateway that reloads later, and `tenant_defaults` may be looser.
pub fn keep(running: &Config, next: &mut Config) {
    for (name, tenant) in running.removed_tenants.iter().chain(&running.tenants) {
        if name == DEFAULT_TENANT || next.tenants.contains_key(name) {
            continue;
        }
        let rules = tenant.rules.iter().zip(&tenant.rule_origins);
        let (rules, rule_origins) = rules
            .filter(|(entry, _)| entry.decision != Decision::Allow)
            .map(|(entry, origin)| (entry.clone(), origin.clone()))
            .unzip();
        let mut policies = tenant.policies.clone();
        for policy in &mut policies {
            policy
                .rules
                .retain(|entry| entry.decision != Decision::Allow);
            policy.rule_origins.clear();
        }
        let left = Tenant {
            policies,
            rules,
            rule_origins,
            tokens: Vec::new(),
            ..tenant.clone()
        };
        next.removed_tenants.insert(name.clone(), left);
    }
}
