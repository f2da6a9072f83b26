//! A tenant's rules, compiled once for all of its sessions.

use std::sync::Arc;

use skillgate_config::{BroadGrants, Config};
use skillgate_engine::{Mode, Rule, RuleSet, Source};
use skillgate_proto::{policy::v1::SkillOrigin, stored::StoredTenant};
use skillgate_wire::Result;

use super::operator::Operator;
use crate::{rules, store::Stamp};

pub struct Tenant {
    /// The configuration that this was compiled under.
    pub operator: Arc<Operator>,
    pub stamp: Stamp,
    pub stored: StoredTenant,
    /// The tenant's configured and stored rules. The operator's own are compiled apart.
    pub rules: RuleSet,
    pub max_mode: Mode,
}

impl Tenant {
    pub fn compile(
        operator: Arc<Operator>,
        name: &str,
        stamp: Stamp,
        stored: StoredTenant,
    ) -> Result<Self> {
        skillgate_telemetry::metrics::compiled("tenant");
        let config = &operator.config;
        let configured = config.tenant(name);
        let mut entries = configured.rules.clone();
        if let Some(stored) = &stored.rules {
            entries.extend(rules::read(stored, &Source::Tenant)?.entries);
        }

        Ok(Self {
            stamp,
            stored,
            rules: RuleSet::new(entries),
            max_mode: config.max_mode_of(name),
            operator,
        })
    }

    pub fn config(&self) -> &Config {
        &self.operator.config
    }

    /// Rises with each change of what is stored.
    pub fn stored_version(&self) -> u64 {
        self.stored
            .version
            .unwrap_or(u64::from(self.stamp != Stamp::NONE))
    }

    /// Changes with the stored tenant and with each reload.
    pub fn version(&self) -> (Stamp, u64) {
        (self.stamp, self.config().edition)
    }

    pub fn trusts(&self, skill: &SkillOrigin) -> bool {
        !skill.external || self.config().skills.trust_external || self.approves(skill)
    }

    /// What keeps a skill's grant from being in force, whatever the session's mode.
    pub fn obstacle(&self, skill: &SkillOrigin, rule: &Rule) -> Option<Obstacle> {
        match self.config().skills.broad_grants {
            _ if !self.trusts(skill) => Some(Obstacle::Untrusted),
            BroadGrants::Never if rule.is_broad() => Some(Obstacle::BroadForbidden),
            BroadGrants::Approve if rule.is_broad() && !self.approves(skill) => {
                Some(Obstacle::BroadUnapproved)
            }
            _ => None,
        }
    }

    fn approves(&self, skill: &SkillOrigin) -> bool {
        self.stored
            .approved_digests
            .binary_search(&skill.digest)
            .is_ok()
    }
}

/// Why a grant is not in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error(
        "the skill is not trusted: an admin has not approved its digest \
         (see `skillgate skill trust`)"
    )]
    Untrusted,
    #[error("the rule is broad, and `skills.broad_grants` is `never`")]
    BroadForbidden,
    #[error("the rule is broad, and is held until an admin approves the skill's digest")]
    BroadUnapproved,
    #[error("the rule is broad, and `auto` mode withholds broad rules")]
    BroadInAutoMode,
}
