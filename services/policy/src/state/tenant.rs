//! A tenant's rules, compiled once for all of its sessions.

use std::sync::Arc;

use skillgate_config::{BroadGrants, Config, Policy};
use skillgate_engine::{Decision, Entry, Mode, Rule, RuleSet, Source, is_skill_denied};
use skillgate_proto::{
    policy::v1::SkillOrigin,
    stored::{DeletedSkill, StoredSkill, StoredTenant},
};
use skillgate_wire::{ErrorCode, Fault, Principal, Result};

use super::operator::Operator;
use crate::{
    policies::{Policies, policy_from_proto},
    rules,
    store::Stamp,
};

pub struct Tenant {
    /// The configuration that this was compiled under.
    pub operator: Arc<Operator>,
    pub stamp: Stamp,
    pub stored: StoredTenant,
    /// The tenant's configured and stored rules. The operator's own are compiled apart.
    pub rules: RuleSet,
    /// Those same rules, instead, while the whole tenant is in shadow.
    pub shadow: Option<RuleSet>,
    pub policies: Policies,
    pub refuses_local_allows: bool,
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
        let mut lists = vec![configured.rules.clone()];
        if let Some(stored) = &stored.rules {
            lists.push(rules::read(stored, &Source::Tenant)?.entries);
        }
        let shadow = configured
            .shadow
            .then(|| RuleSet::of_lists(lists.drain(..)));
        for name in &stored.blocked_skills {
            lists.push(vec![Entry {
                decision: Decision::Deny,
                rule: rules::parse(&format!("Skill({name})"), Decision::Deny)?,
                source: Source::Block,
            }]);
        }
        let mut own = configured.policies.clone();
        for named in &stored.policies {
            own.push(policy_from_proto(named)?.0);
        }
        let own = own.into_iter().map(|policy| Policy {
            shadow: policy.shadow || configured.shadow,
            ..policy
        });

        Ok(Self {
            stamp,
            stored,
            rules: RuleSet::of_lists(lists),
            shadow,
            policies: Policies::new(config.policies.iter().cloned().chain(own)),
            refuses_local_allows: configured.refuses_local_allows,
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

    /// Why nothing is done for this caller, if that is so.
    pub fn refusal(&self, who: &Principal) -> Option<String> {
        if self.stored.is_suspended {
            return Some("the operator has suspended the tenant".to_owned());
        }
        let problem = who.groups_problem().filter(|_| self.policies.name_groups);
        let unscoped = |problem| format!("the tenant has policies for groups, and {problem}");
        self.block_of(who.subject()).or(problem.map(unscoped))
    }

    pub fn block_of(&self, subject: &str) -> Option<String> {
        let blocked = &self.stored.blocked_subjects;
        let found = blocked.binary_search_by(|it| it.as_str().cmp(subject));
        found
            .ok()
            .map(|_| format!("an admin has blocked {subject}"))
    }

    pub fn admit(&self, who: &Principal) -> Result<()> {
        let refused = |why| Err(Fault::new(ErrorCode::Forbidden, why));
        self.refusal(who).map_or(Ok(()), refused)
    }

    pub fn blocks_skill(&self, name: &str) -> bool {
        let blocked = &self.stored.blocked_skills;
        blocked.binary_search_by(|it| it.as_str().cmp(name)).is_ok()
    }

    /// When the tenant's skill of that name was last deleted, or 0.
    pub fn deleted_at(&self, name: &str) -> u64 {
        let deleted = self.stored.deleted_skills.get(name);
        deleted.map_or(0, |deleted| deleted.deleted_at)
    }

    /// What ends all that an invoked skill gave. `rules` may deny the skill.
    pub fn end_of(&self, skill: &StoredSkill, rules: &[&RuleSet]) -> Option<Obstacle> {
        let origin = skill.origin();
        let deleted = self.stored.deleted_skills.get(&origin.name);
        let is_gone = |it: &DeletedSkill| !it.is_stored_again || it.deleted_at != skill.deleted_at;
        if self.blocks_skill(&origin.name) {
            Some(Obstacle::Blocked)
        } else if origin.level == "tenant" && deleted.is_some_and(is_gone) {
            Some(Obstacle::Deleted)
        } else {
            is_skill_denied(rules, &origin.name).then_some(Obstacle::Denied)
        }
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

    /// The same for any grant, in a session whose mode may be known.
    pub fn withholds(
        &self,
        mode: Option<Mode>,
        skill: Option<&SkillOrigin>,
        rule: &Rule,
    ) -> Option<Obstacle> {
        let in_auto_mode =
            || (mode == Some(Mode::Auto) && rule.is_broad()).then_some(Obstacle::BroadInAutoMode);
        skill
            .and_then(|skill| self.obstacle(skill, rule))
            .or_else(in_auto_mode)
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
    #[error("an admin has blocked the skill")]
    Blocked,
    #[error("the skill has been deleted")]
    Deleted,
    #[error("a deny rule names the skill")]
    Denied,
}
