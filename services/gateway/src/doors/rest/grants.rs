//! Listing, adding and revoking a session's grants.

use std::time::Duration;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use skillgate_engine::Source;
use skillgate_proto::policy::v1::{self as proto, publish_grants_request::Rules, revoke_grants_request::Target};
use skillgate_wire::convert;
use tonic::Request;
use utoipa::{IntoParams, ToSchema};

use super::{
    Shared,
    extract::{Body, Path, Query},
    present, rfc3339,
};
use crate::{Gateway, api::schemas, auth::Authenticated, error::Error};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Grant {
    id: String,
    rule: String,
    #[schema(value_type = Option<schemas::Source>)]
    source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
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

#[derive(Serialize, ToSchema)]
#[schema(as = WithheldRule)]
struct Withheld {
    rule: String,
    reason: String,
}

/// What became of the rules of one request.
#[derive(Serialize, ToSchema)]
#[schema(as = PublishedGrants)]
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

#[derive(Serialize, ToSchema)]
#[schema(as = WithheldGrant)]
struct Suspended {
    #[serde(flatten)]
    grant: Grant,
    reason: String,
}

#[derive(Serialize, ToSchema)]
struct Denial {
    rule: String,
    #[schema(value_type = schemas::Source)]
    source: Source,
}

#[derive(Serialize, ToSchema)]
#[schema(as = GrantListing)]
pub struct Listing {
    grants: Vec<Grant>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<Suspended>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denials: Vec<Denial>,
}

/// List a session's own grants.
#[utoipa::path(get, path = "/session/{id}/grants", tag = "grants",
    responses((status = 200, description = "The grants", body = Listing)))]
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

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = AddGrants)]
pub struct Add {
    #[schema(examples(json!(["Bash(cargo test *)"])))]
    rules: Vec<String>,
    /// Without it, the grants last as long as the session.
    #[schema(exclusive_minimum = 0)]
    ttl_seconds: Option<f64>,
}

/// Grant allow rules to a session. One malformed rule refuses all.
#[utoipa::path(post, path = "/session/{id}/grants", tag = "grants", request_body = Add,
    responses((status = 200, description = "What became of each rule", body = Published)))]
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

/// Revoke a grant.
#[utoipa::path(delete, path = "/session/{id}/grants/{grant}", tag = "grants",
    params(("grant" = String, Path, description = "The grant's id", min_length = 1)),
    responses((status = 204, description = "No later check sees it")))]
pub async fn revoke(
    State(gateway): Shared,
    who: Authenticated,
    Path((session_id, grant_id)): Path<(String, String)>,
) -> Result<StatusCode, Error> {
    revoke_target(&gateway, &who, session_id, Target::GrantId(grant_id)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OfSkill {
    skill: String,
}

/// Revoke a skill's grants and denials.
#[utoipa::path(delete, path = "/session/{id}/grants", tag = "grants", params(OfSkill),
    responses((status = 204, description = "No later check sees them")))]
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
