//! Listing, adding and revoking a session's grants.

use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use skillgate_engine::Source;
use skillgate_proto::policy::v1::{self as proto, publish_grants_request::Rules, revoke_grants_request::Target};
use skillgate_wire::convert;
use tonic::Request;

use super::{
    Shared,
    extract::{Body, Path, Query},
    present, rfc3339,
};
use crate::{Gateway, auth::Authenticated, error::Error};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Grant {
    id: String,
    rule: String,
    source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
    /// Of the skill that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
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

#[derive(Serialize)]
struct Withheld {
    rule: String,
    reason: String,
}

/// What became of the rules of one request.
#[derive(Serialize)]
pub struct Published {
    grants: Vec<Grant>,
    withheld: Vec<Withheld>,
}

impl Published {
    pub fn new(grants: Vec<proto::Grant>, withheld: Vec<proto::Withheld>) -> Self {
        Self {
            grants: grants.into_iter().map(Into::into).collect(),
            withheld: withheld.into_iter().map(|proto::Withheld { rule, reason }| Withheld { rule, reason }).collect(),
        }
    }
}

#[derive(Serialize)]
struct Suspended {
    #[serde(flatten)]
    grant: Grant,
    reason: String,
}

#[derive(Serialize)]
struct Denial {
    rule: String,
    source: Source,
}

#[derive(Serialize)]
pub struct Listing {
    grants: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<Suspended>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denials: Vec<Denial>,
}

pub async fn list(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
) -> Result<Json<Listing>, Error> {
    let request = Request::new(proto::ListGrantsRequest { caller: who.caller(), session_id });
    let listing = gateway.upstream.policy.grants.list_grants(request).await?.into_inner();
    let suspended =
        |held: proto::SuspendedGrant| Suspended { grant: held.grant.unwrap_or_default().into(), reason: held.reason };
    let denial = |denial: proto::Denial| Denial { rule: denial.rule, source: Source::Skill { name: denial.skill } };
    Ok(Json(Listing {
        grants: listing.grants.into_iter().map(Into::into).collect(),
        withheld: listing.suspended.into_iter().map(suspended).collect(),
        denials: listing.denials.into_iter().map(denial).collect(),
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Add {
    rules: Vec<String>,
    ttl_seconds: Option<f64>,
}

pub async fn add(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
    Body(body): Body<Add>,
) -> Result<Json<Published>, Error> {
    let duration = |seconds| {
        let ttl = Duration::try_from_secs_f64(seconds).ok().and_then(|ttl| ttl.try_into().ok());
        ttl.ok_or_else(|| Error::invalid("`ttlSeconds` must be above zero and at most ten years"))
    };
    let rules = Some(Rules::User(proto::UserRules { allow: body.rules }));
    let ttl = body.ttl_seconds.map(duration).transpose()?;
    let request = Request::new(proto::PublishGrantsRequest { caller: who.caller(), session_id, rules, ttl });
    let published = gateway.upstream.policy.grants.publish_grants(request).await?.into_inner();
    Ok(Json(Published::new(published.grants, published.withheld)))
}

pub async fn revoke(
    State(gateway): Shared,
    who: Authenticated,
    Path((session_id, grant_id)): Path<(String, String)>,
) -> Result<StatusCode, Error> {
    revoke_target(&gateway, &who, session_id, Target::GrantId(grant_id)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfSkill {
    skill: String,
}

pub async fn revoke_skill(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
    Query(OfSkill { skill }): Query<OfSkill>,
) -> Result<StatusCode, Error> {
    revoke_target(&gateway, &who, session_id, Target::Skill(skill)).await
}

async fn revoke_target(
    gateway: &Gateway,
    who: &Authenticated,
    session_id: String,
    target: Target,
) -> Result<StatusCode, Error> {
    let request = proto::RevokeGrantsRequest { caller: who.caller(), session_id, target: Some(target) };
    gateway.upstream.policy.grants.revoke_grants(Request::new(request)).await?;
    Ok(StatusCode::NO_CONTENT)
}
