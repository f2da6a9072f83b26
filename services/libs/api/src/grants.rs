//! A session's grants and rules.

use skillgate_engine::Source;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;

use crate::{present, rfc3339};

#[apply(model!)]
#[derive(Default)]
pub struct Grant {
    pub id: String,
    pub rule: String,
    #[serialize_always]
    pub source: Option<Source>,
    #[schema(format = DateTime)]
    pub expires_at: Option<String>,
    /// The level of the skill that made the grant.
    pub level: Option<String>,
    pub digest: Option<String>,
}

impl From<proto::Grant> for Grant {
    fn from(grant: proto::Grant) -> Self {
        let skill = grant.skill.unwrap_or_default();
        Self {
            id: grant.id,
            rule: grant.rule,
            source: grant.source.and_then(convert::source_from_proto),
            expires_at: grant.expires_at.and_then(rfc3339),
            level: present(skill.level),
            digest: present(skill.digest),
        }
    }
}

#[apply(model!)]
pub struct WithheldRule {
    pub rule: String,
    pub reason: String,
}

impl From<proto::Withheld> for WithheldRule {
    fn from(proto::Withheld { rule, reason }: proto::Withheld) -> Self {
        Self { rule, reason }
    }
}

impl From<WithheldRule> for proto::Withheld {
    fn from(WithheldRule { rule, reason }: WithheldRule) -> Self {
        Self { rule, reason }
    }
}

/// The rules of one request that were granted, and those that were withheld.
#[apply(model!)]
pub struct PublishedGrants {
    pub grants: Vec<Grant>,
    pub withheld: Vec<WithheldRule>,
}

impl PublishedGrants {
    pub fn new(grants: Vec<proto::Grant>, withheld: Vec<proto::Withheld>) -> Self {
        Self {
            grants: grants.into_iter().map(Into::into).collect(),
            withheld: withheld.into_iter().map(Into::into).collect(),
        }
    }
}

#[apply(model!)]
pub struct WithheldGrant {
    #[serde(flatten)]
    pub grant: Grant,
    pub reason: String,
}

#[apply(model!)]
pub struct Denial {
    pub rule: String,
    pub source: Source,
}

/// The only tools that a session may use.
#[apply(model!)]
pub struct SessionCeiling {
    pub entries: Vec<String>,
    pub source: Option<Source>,
}

#[apply(model!)]
pub struct GrantListing {
    pub grants: Vec<Grant>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<WithheldGrant>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    /// Its own, then its ancestors'. A call must be within all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceilings: Vec<SessionCeiling>,
}

impl From<proto::ListGrantsResponse> for GrantListing {
    fn from(listing: proto::ListGrantsResponse) -> Self {
        let withheld = |held: proto::SuspendedGrant| WithheldGrant {
            grant: held.grant.unwrap_or_default().into(),
            reason: held.reason,
        };
        let denial = |denial: proto::Denial| Denial {
            rule: denial.rule,
            source: Source::Skill { name: denial.skill },
        };
        let ceiling = |ceiling: proto::SessionCeiling| SessionCeiling {
            entries: ceiling.entries,
            source: ceiling.source.and_then(convert::source_from_proto),
        };
        Self {
            ceilings: listing.ceilings.into_iter().map(ceiling).collect(),
            grants: listing.grants.into_iter().map(Into::into).collect(),
            withheld: listing.suspended.into_iter().map(withheld).collect(),
            denials: listing.denials.into_iter().map(denial).collect(),
        }
    }
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct AddGrants {
    #[schema(examples(json!(["Bash(cargo test *)"])))]
    pub rules: Vec<String>,
    /// Without it, the grants last as long as the session.
    #[schema(exclusive_minimum = 0)]
    pub ttl_seconds: Option<f64>,
}

#[apply(model!)]
#[derive(Default)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

impl From<Rules> for proto::Rules {
    fn from(Rules { allow, ask, deny }: Rules) -> Self {
        Self { allow, ask, deny }
    }
}

impl From<proto::Rules> for Rules {
    fn from(proto::Rules { allow, ask, deny }: proto::Rules) -> Self {
        Self { allow, ask, deny }
    }
}
