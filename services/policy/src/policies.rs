//! Policies as the contracts have them, and the rules that those of a session add up to.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use skillgate_config::{Applicant, Policy, When};
use skillgate_engine::{Decision, Entry, RuleSet, Source};
use skillgate_proto::policy::v1::{Approvers, NamedPolicy, PolicyScope, Rules};
use skillgate_wire::{Fault, Result, Role};

use crate::rules;

/// A check looks in each set of rules, so those of a session's policies are copied into one. The
/// copies of a tenant may hold this many rules, and four more for each that it has.
const COPIED_RULES: usize = 20_000;
const REMEMBERED_COMBINATIONS: usize = 1_024;

/// Also returns the warnings about its rules.
pub fn policy_from_proto(named: &NamedPolicy) -> Result<(Policy, Vec<String>)> {
    let about =
        |message: &str| format!("policy {}: {message}", skillgate_engine::quote(&named.name));
    let scope = named.when.clone().unwrap_or_default();
    let roles = scope.roles.iter().map(|role| role.parse());
    let roles = roles.collect::<Result<_, String>>();
    let permissions = named.permissions.clone().unwrap_or_default();
    let read = rules::read(&permissions, &Policy::source(&named.name))
        .map_err(|fault| Fault::new(fault.code, about(&fault.message)))?;
    let policy = Policy {
        name: named.name.clone(),
        when: When {
            remotes: scope.remotes,
            groups: scope.groups,
            roles: roles.map_err(|cause| Fault::invalid(about(&cause)))?,
            agents: scope.agents,
        },
        rules: read.entries,
        rule_origins: Vec::new(),
        approvers: named.approvers.clone(),
        shadow: named.shadow,
    };
    let policy = policy
        .checked()
        .map_err(|cause| Fault::invalid(about(&cause)))?;
    let warnings = read.warnings.into_iter().chain(policy.doubts());
    let warnings = warnings.map(|warning| about(&warning)).collect();
    Ok((policy, warnings))
}

pub fn policy_to_proto(policy: &Policy) -> NamedPolicy {
    let when = policy.when.clone();
    NamedPolicy {
        name: policy.name.clone(),
        when: Some(PolicyScope {
            remotes: when.remotes,
            groups: when.groups,
            roles: when
                .roles
                .iter()
                .map(|role| role.name().to_owned())
                .collect(),
            agents: when.agents,
        }),
        permissions: Some(rules_to_proto(&policy.rules)),
        approvers: policy.approvers.clone(),
        shadow: policy.shadow,
    }
}

pub fn rules_to_proto<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Rules {
    let mut rules = Rules::default();
    for entry in entries {
        let list = match entry.decision {
            Decision::Allow => &mut rules.allow,
            Decision::Ask => &mut rules.ask,
            Decision::Deny => &mut rules.deny,
        };
        list.push(entry.rule.text().to_owned());
    }
    rules
}

pub fn configured_role(role: Role) -> skillgate_config::Role {
    match role {
        Role::Admin => skillgate_config::Role::Admin,
        Role::User => skillgate_config::Role::User,
        Role::Agent | Role::Unspecified => skillgate_config::Role::Agent,
    }
}

/// All the policies of a tenant.
pub struct Policies {
    all: Vec<Compiled>,
    pub name_groups: bool,
    combinations: Mutex<Combinations>,
}

struct Compiled {
    when: When,
    shadow: bool,
    rules: Arc<RuleSet>,
    /// Set if it has approvers.
    guard: Option<Arc<Guard>>,
}

/// A policy's approvers, and the rules whose asks are theirs.
pub struct Guard {
    pub approvers: Approvers,
    pub rules: Arc<RuleSet>,
}

impl Guard {
    pub fn has(&self, source: &Source) -> bool {
        matches!(source, Source::Policy { name } if *name == self.approvers.policy)
    }
}

struct Combinations {
    /// By the places of their policies.
    known: HashMap<Vec<usize>, Arc<Applied>>,
    /// How many more rules may be copied.
    room: usize,
}

/// What the policies that fit one session add to it.
#[derive(Default)]
pub struct Applied {
    pub enforced: Vec<Arc<RuleSet>>,
    pub shadow: Vec<Arc<RuleSet>>,
    pub guards: Vec<Arc<Guard>>,
    /// The rules of all `guards`, so that one decision shows that none is concerned.
    pub guarded: Vec<Arc<RuleSet>>,
    pub guards_in_shadow: Vec<Arc<Guard>>,
}

impl Policies {
    pub fn new(policies: impl IntoIterator<Item = Policy>) -> Self {
        let all: Vec<_> = policies.into_iter().map(Compiled::new).collect();
        let rules: usize = all.iter().map(|it| it.rules.entries().len()).sum();
        Self {
            name_groups: all
                .iter()
                .any(|it| !it.shadow && !it.when.groups.is_empty()),
            combinations: Mutex::new(Combinations {
                known: HashMap::new(),
                room: COPIED_RULES + 4 * rules,
            }),
            all,
        }
    }

    pub fn applied_to(&self, applicant: &Applicant<'_>) -> Arc<Applied> {
        let fitting = self.all.iter().enumerate();
        let (places, fitting): (Vec<_>, Vec<_>) =
            fitting.filter(|(_, it)| it.when.fits(applicant)).unzip();
        let mut combinations = self.combinations.lock();
        if let Some(known) = combinations.known.get(&places) {
            return known.clone();
        }
        let is_remembered = combinations.known.len() < REMEMBERED_COMBINATIONS;
        let mut merged = |sets: Vec<Arc<RuleSet>>| {
            let count = sets.iter().map(|set| set.entries().len()).sum();
            match combinations.room.checked_sub(count) {
                Some(room) if is_remembered && sets.len() > 1 => {
                    combinations.room = room;
                    let lists = sets.iter().map(|set| set.entries().iter().cloned());
                    vec![Arc::new(RuleSet::of_lists(lists))]
                }
                _ => sets,
            }
        };
        let rules_of = |shadow| {
            let chosen = fitting.iter().filter(|it| it.shadow == shadow);
            chosen.map(|it| it.rules.clone()).collect()
        };
        let [guards, guards_in_shadow] = [false, true].map(|shadow| {
            let chosen = fitting.iter().filter(|it| it.shadow == shadow);
            Vec::from_iter(chosen.filter_map(|it| it.guard.clone()))
        });
        let applied = Arc::new(Applied {
            enforced: merged(rules_of(false)),
            shadow: merged(rules_of(true)),
            guarded: merged(guards.iter().map(|it| it.rules.clone()).collect()),
            guards,
            guards_in_shadow,
        });
        if is_remembered {
            combinations.known.insert(places, applied.clone());
        }
        applied
    }
}

impl Compiled {
    fn new(policy: Policy) -> Self {
        // A deny rule that only might match asks too.
        let restricting = policy
            .rules
            .iter()
            .filter(|it| it.decision != Decision::Allow);
        let guard = (!policy.approvers.is_empty()).then(|| Guard {
            rules: Arc::new(RuleSet::new(restricting.cloned())),
            approvers: Approvers {
                policy: policy.name,
                groups: policy.approvers,
            },
        });
        Self {
            when: policy.when,
            shadow: policy.shadow,
            guard: guard.map(Arc::new),
            rules: Arc::new(RuleSet::new(policy.rules)),
        }
    }
}
