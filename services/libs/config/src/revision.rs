//! A short digest of the settings that affect decisions.

use sha2::{Digest, Sha256};
use skillgate_engine::Entry;

use crate::{Config, Tenant};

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
    let mut digest = hex::encode(Sha256::digest(format!("{deciding:?}")));
    digest.truncate(HEX_DIGITS);
    digest
}

fn tenant(tenant: &Tenant) -> impl std::fmt::Debug {
    (rules(&tenant.rules), tenant.max_approval_mode)
}

fn rules(entries: &[Entry]) -> impl std::fmt::Debug {
    entries
        .iter()
        .map(|entry| (entry.decision, entry.rule.text()))
        .collect::<Vec<_>>()
}
