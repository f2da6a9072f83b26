//! A policy: rules that hold in some of a tenant's sessions. Files and the API give the same parts,
//! which are checked here.

use std::collections::BTreeSet;

use skillgate_engine::{Decision, Entry, Source, remote};

use crate::{Config, Role, RuleOrigin};

/// In one list.
pub const MAX_POLICIES: usize = 1_000;
const MAX_NAME_BYTES: usize = 64;
/// In one of a policy's lists of remotes, groups or agents.
const MAX_VALUES: usize = 1_000;
const MAX_VALUE_BYTES: usize = 256;

#[derive(Debug, Clone, Default)]
pub struct Policy {
    pub name: String,
    pub when: When,
    pub rules: Vec<Entry>,
    /// One for each of `rules`, if it came from a file.
    pub rule_origins: Vec<RuleOrigin>,
    /// The groups that answer its asks.
    pub approvers: Vec<String>,
    pub shadow: bool,
}

/// Each list that is not empty must have an entry that fits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct When {
    pub remotes: Vec<String>,
    pub groups: Vec<String>,
    pub roles: Vec<Role>,
    pub agents: Vec<String>,
}

/// What decides which policies hold in a session.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    /// Normalised, or empty.
    pub remote: &'a str,
    pub groups: &'a [String],
    pub role: Role,
    pub agent: &'a str,
}

impl When {
    pub fn fits(&self, applicant: &Applicant<'_>) -> bool {
        fn any<T>(list: &[T], fits: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(fits)
        }
        any(&self.roles, |role| *role == applicant.role)
            && any(&self.agents, |it| it.eq_ignore_ascii_case(applicant.agent))
            && any(&self.remotes, |it| remote::matches(it, applicant.remote))
            && any(&self.groups, |group| applicant.groups.contains(group))
    }
}

impl Policy {
    pub fn source(name: &str) -> Source {
        Source::Policy {
            name: name.to_owned(),
        }
    }

    /// Normalises the remotes. The error completes "policy `name`: ".
    pub fn checked(mut self) -> Result<Self, String> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_. ".contains(letter);
        if !(1..=MAX_NAME_BYTES).contains(&self.name.len()) || !self.name.chars().all(is_plain) {
            return Err(format!(
                "its name must be 1 to {MAX_NAME_BYTES} letters, digits, spaces or characters of `-_.`"
            ));
        }
        for pattern in &mut self.when.remotes {
            *pattern = remote::normalize(pattern);
        }
        for (key, values) in [
            ("remote", &self.when.remotes),
            ("groups", &self.when.groups),
            ("agent", &self.when.agents),
            ("approvers", &self.approvers),
        ] {
            let is_name = |it: &String| {
                (1..=MAX_VALUE_BYTES).contains(&it.trim().len()) && !it.contains(char::is_control)
            };
            if values.len() > MAX_VALUES || !values.iter().all(is_name) {
                return Err(format!(
                    "`{key}` takes up to {MAX_VALUES} names, each one line of 1 to \
                     {MAX_VALUE_BYTES} bytes"
                ));
            }
        }
        let is_whole = |it: &&String| it.contains(['/', '*']) && !it.contains([',', ' ']);
        if let Some(pattern) = self.when.remotes.iter().find(|it| !is_whole(it)) {
            return Err(format!(
                "the remote `{pattern}` names no repository; write it as `github.com/acme/app` or \
                 `github.com/acme/*`, and several as a list"
            ));
        }
        Ok(self)
    }

    /// What is legal, but probably not meant.
    pub fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        let restricts = |entry: &Entry| entry.decision != Decision::Allow;
        if !self.approvers.is_empty() && !self.rules.iter().any(restricts) {
            doubts.push("it has `approvers`, but no ask rule for them to answer".to_owned());
        }
        let lacks_host = |it: &&String| {
            let first = it.split('/').next().unwrap_or_default();
            !first.is_empty() && !first.contains(['.', '*', '['])
        };
        doubts.extend(self.when.remotes.iter().filter(lacks_host).map(|pattern| {
            format!("the remote `{pattern}` seems to lack its host, as in `github.com/{pattern}`")
        }));
        let is_owner = |it: &&String| {
            let owner = ["github.com/", "gitlab.com/"]
                .iter()
                .find_map(|host| it.strip_prefix(host));
            owner.is_some_and(|owner| !owner.contains(['/', '*']))
        };
        doubts.extend(self.when.remotes.iter().filter(is_owner).map(|pattern| {
            format!(
                "the remote `{pattern}` names no repository; for all of them write `{pattern}/*`"
            )
        }));
        doubts
    }
}

impl Config {
    /// The operator's policies, and then those that the configuration gives `tenant`.
    pub fn policies_of(&self, tenant: &str) -> impl Iterator<Item = &Policy> {
        self.policies.iter().chain(&self.tenant(tenant).policies)
    }

    /// These are warnings and no errors, or removing a group's last token would fail the reload and
    /// leave the token in force.
    pub(crate) fn unknown_names(&self) -> BTreeSet<String> {
        let mut unknown = BTreeSet::new();
        // A file with no credentials says nothing of who will call.
        if self.oidc.is_none() && self.tenants.values().all(|it| it.tokens.is_empty()) {
            return unknown;
        }
        let names = || self.tenants.keys().map(String::as_str).chain([""]);
        for name in names() {
            for policy in &self.tenant(name).policies {
                unknown.extend(self.unknown_groups(name, policy));
                unknown.extend(self.unknown_agents(policy));
            }
        }
        for policy in &self.policies {
            // A group of the operator's policies need be known in only one tenant.
            let each = names().map(|name| self.unknown_groups(name, policy));
            unknown.extend(each.min_by_key(Vec::len).unwrap_or_default());
            unknown.extend(self.unknown_agents(policy));
        }
        if let Some(name) = self.oidc.as_ref().and_then(|oidc| oidc.tenant.as_ref())
            && !self.tenants.is_empty()
            && !self.tenants.contains_key(name)
        {
            unknown.insert(format!(
                "`oidc.tenant` is `{name}`, which has no entry under `tenants`, so people who sign \
                 in get none of those entries' rules"
            ));
        }
        unknown
    }

    /// Names each agent of `policy` that no session can have.
    pub fn unknown_agents(&self, policy: &Policy) -> Vec<String> {
        let mut known: Vec<&str> = skillgate_agents::Agent::names();
        known.extend(self.agents.keys().map(String::as_str));
        let is_unknown = |name: &&String| !known.iter().any(|it| it.eq_ignore_ascii_case(name));
        let describe = |name| {
            let (policy, known) = (&policy.name, known.join(", "));
            format!("policy `{policy}`: the agent `{name}` is unknown; there are {known}")
        };
        let unknown = policy.when.agents.iter().filter(is_unknown);
        unknown.map(describe).collect()
    }

    /// Names each group of `policy` that no caller of `tenant` can be in. An identity provider may
    /// have any group, unless `oidc.groups` lists them.
    pub fn unknown_groups(&self, tenant: &str, policy: &Policy) -> Vec<String> {
        let listed = self.oidc.as_ref().map(|oidc| &oidc.groups);
        if listed.is_some_and(Vec::is_empty) {
            return Vec::new();
        }
        let of_tokens = self.tenant(tenant).tokens.iter().flat_map(|it| &it.groups);
        let known: Vec<_> = of_tokens.chain(listed.into_iter().flatten()).collect();
        let named = policy.when.groups.iter().chain(&policy.approvers);
        let unknown = named.filter(|group| !known.contains(group));
        let describe = |group: &String| {
            let near =
                crate::document::map::did_you_mean(group, known.iter().map(|it| it.as_str()));
            format!(
                "policy `{}`: the group `{group}` is unknown: no token has it, and `oidc.groups` \
                 does not list it{}",
                policy.name,
                near.map(|near| format!("; did you mean `{near}`?"))
                    .unwrap_or_default()
            )
        };
        unknown.map(describe).collect()
    }
}
