//! A short digest of the settings that affect decisions.

use sha2::{Digest, Sha256};
use skillgate_engine::Entry;

use crate::{Config, Policy, Tenant};

const HEX_DIGITS: usize = 12;

/// Addresses and credentials are left out, so that replicas agree and the digest cannot confirm a
/// guessed secret.
pub fn of(config: &Config) -> String {
    let tenants: Vec<_> = config
        .tenants
        .iter()
        .map(|(name, settings)| (name, tenant(settings)))
        .collect();
    let agents = config.agents.iter().map(|(name, agent)| {
        (
            name,
            agent.readonly,
            &agent.toolsets,
            &agent.built_in,
            &agent.skills,
        )
    });
    let toolsets = config
        .toolsets
        .iter()
        .map(|(name, toolset)| (name, toolset.readonly, &toolset.tools));
    let deciding = (
        rules(&config.rules),
        (
            config.allow_reads,
            config.approval_mode,
            config.max_approval_mode,
        ),
        (
            &config.additional_directories,
            &config.inert_variables,
            &config.skills,
            &config.hooks,
            &config.programs.digest,
        ),
        (
            agents.collect::<Vec<_>>(),
            toolsets.collect::<Vec<_>>(),
            &config.built_in_toolsets,
            config.default_agent(),
        ),
        (tenants, tenant(&config.tenant_defaults)),
    );
    let mut text = format!("{deciding:?}");
    // These are added only where they are set, so that an upgrade does not look like an edit.
    let named = config.tenants.iter().map(|(name, it)| (name.as_str(), it));
    for (name, tenant) in named.chain([("", &config.tenant_defaults)]) {
        let switches = [tenant.shadow, tenant.refuses_local_allows];
        if switches.contains(&true) || !tenant.policies.is_empty() {
            text += &format!("{:?}", (name, switches, policies(&tenant.policies)));
        }
    }
    if !config.policies.is_empty() {
        text += &format!("{:?}", policies(&config.policies));
    }
    let mut digest = hex::encode(Sha256::digest(text));
    digest.truncate(HEX_DIGITS);
    digest
}

fn tenant(tenant: &Tenant) -> impl std::fmt::Debug {
    (rules(&tenant.rules), tenant.max_approval_mode)
}

fn policies(policies: &[Policy]) -> impl std::fmt::Debug {
    let parts = policies.iter().map(|it| {
        (
            &it.name,
            &it.when,
            rules(&it.rules),
            &it.approvers,
            it.shadow,
        )
    });
    parts.collect::<Vec<_>>()
}

fn rules(entries: &[Entry]) -> impl std::fmt::Debug {
    entries
        .iter()
        .map(|entry| (entry.decision, entry.rule.text()))
        .collect::<Vec<_>>()
}
