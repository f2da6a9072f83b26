//! A tenant's stored rules, policies and blocks.

use serde::{Deserialize, Serialize};
use skillgate_engine::{Decision, Source};
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::{Fault, convert};
use utoipa::{IntoParams, ToSchema};

use crate::{Rules, present, rfc3339};

#[apply(model!)]
#[derive(Default)]
#[serde(default, deny_unknown_fields)]
pub struct TenantRules {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    /// The same three lists, as a file has them.
    pub permissions: Option<Rules>,
    /// Without it, the stored policies stay.
    pub policies: Option<Vec<Policy>>,
}

#[apply(model!)]
#[derive(Default)]
pub struct StoredRules {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// With `configured`: the same rules and policies, by where they were written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<RuleLayer>,
    /// With `configured`: the tenant's own rules, configured or stored, are in shadow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tenant_in_shadow: bool,
}

impl StoredRules {
    pub fn new(rules: Option<proto::Rules>, policies: Vec<proto::NamedPolicy>) -> Self {
        let proto::Rules { allow, ask, deny } = rules.unwrap_or_default();
        Self {
            allow,
            ask,
            deny,
            policies: policies.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

/// The configured rules that have one source.
#[apply(model!)]
pub struct RuleLayer {
    pub source: Option<Source>,
    /// They hold for every tenant, and so also for one that is in shadow.
    pub every_tenant: bool,
    pub permissions: Rules,
    pub policies: Vec<Policy>,
}

impl From<proto::RuleLayer> for RuleLayer {
    fn from(layer: proto::RuleLayer) -> Self {
        Self {
            source: layer.source.and_then(convert::source_from_proto),
            every_tenant: layer.every_tenant,
            permissions: layer.rules.unwrap_or_default().into(),
            policies: layer.policies.into_iter().map(Into::into).collect(),
        }
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplaySpan {
    /// An RFC 3339 time.
    pub since: String,
    /// The `nextCursor` of the page before.
    pub cursor: String,
}

/// What a draft of the stored rules would change in one page of the log, newest first.
#[apply(model!)]
pub struct ReplayPage {
    pub changes: Vec<ReplayedChange>,
    /// The calls that were decided again, changed or not.
    pub replayed: u64,
    /// The calls whose records do not hold enough for that.
    pub inexact: u64,
    pub next_cursor: Option<String>,
    /// Set once older records may have been dropped. None from this time on is missing.
    #[schema(format = DateTime)]
    pub complete_since: Option<String>,
}

/// The calls that one rule changes in one way.
#[apply(model!)]
pub struct ReplayedChange {
    pub rule: Option<String>,
    /// Under the rules as they are now.
    pub was: Decision,
    /// Under the draft.
    pub now: Decision,
    pub calls: u64,
    pub examples: Vec<String>,
}

impl From<proto::ReplayRulesResponse> for ReplayPage {
    fn from(page: proto::ReplayRulesResponse) -> Self {
        let change = |change: proto::ReplayedChange| ReplayedChange {
            was: convert::decision_or_deny(change.was()),
            now: convert::decision_or_deny(change.now()),
            rule: present(change.rule),
            calls: change.calls,
            examples: change.examples,
        };
        Self {
            changes: page.changes.into_iter().map(change).collect(),
            replayed: page.replayed,
            inexact: page.inexact,
            next_cursor: present(page.next_cursor),
            complete_since: page.complete_since.and_then(rfc3339),
        }
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadRules {
    /// Gives the rules and policies of the gateway's configuration instead.
    pub configured: bool,
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StoreRules {
    /// Refuses the request if a rule would be dropped, or a group or an agent is unknown.
    pub strict: bool,
    /// Checks the rules, and stores nothing.
    pub dry_run: bool,
}

/// Rules for some of the tenant's sessions, which add to its other rules.
#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub name: String,
    pub when: Option<When>,
    pub permissions: Option<Rules>,
    /// The groups that answer its asks. The one who asked never can.
    pub approvers: Option<Names>,
    /// It is judged and logged, and has no effect.
    pub shadow: Option<bool>,
}

/// A policy holds where each of these that is given fits.
#[apply(model!)]
#[derive(Default)]
#[serde(deny_unknown_fields)]
pub struct When {
    /// Such as `github.com/acme/pay*`.
    pub remote: Option<Names>,
    pub groups: Option<Names>,
    /// `agent`, `user` or `admin`.
    pub role: Option<Names>,
    pub agent: Option<Names>,
}

/// One name, or a list of which any will do.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<Policy> for proto::NamedPolicy {
    type Error = Fault;

    fn try_from(policy: Policy) -> Result<Self, Fault> {
        let list = |key: &str, names| match names {
            None => Ok(Vec::new()),
            Some(Names::One(name)) => Ok(vec![name]),
            Some(Names::Many(names)) if !names.is_empty() => Ok(names),
            // It could mean everybody or nobody.
            Some(Names::Many(_)) => Err(Fault::invalid(format!(
                "policy `{}`: `{key}` is empty; name at least one, or leave it out",
                policy.name
            ))),
        };
        let when = policy.when.unwrap_or_default();
        Ok(Self {
            when: Some(proto::PolicyScope {
                remotes: list("remote", when.remote)?,
                groups: list("groups", when.groups)?,
                roles: list("role", when.role)?,
                agents: list("agent", when.agent)?,
            }),
            approvers: list("approvers", policy.approvers)?,
            permissions: Some(policy.permissions.unwrap_or_default().into()),
            shadow: policy.shadow == Some(true),
            name: policy.name,
        })
    }
}

impl From<proto::NamedPolicy> for Policy {
    fn from(policy: proto::NamedPolicy) -> Self {
        let many = |names: Vec<String>| (!names.is_empty()).then_some(Names::Many(names));
        let few = |names: Vec<String>| match <[String; 1]>::try_from(names) {
            Ok([name]) => Some(Names::One(name)),
            Err(names) => many(names),
        };
        let scope = policy.when.filter(|when| *when != Default::default());
        Self {
            name: policy.name,
            when: scope.map(|when| When {
                remote: few(when.remotes),
                groups: many(when.groups),
                role: few(when.roles),
                agent: few(when.agents),
            }),
            permissions: policy.permissions.map(Into::into),
            approvers: many(policy.approvers),
            shadow: policy.shadow.then_some(true),
        }
    }
}

#[apply(model!)]
pub struct Blocks {
    pub subjects: Vec<String>,
    pub skills: Vec<String>,
}
