//! Listing, adding and revoking a session's grants.

use std::time::Duration;

use serde::Deserialize;
use skillgate_proto::policy::v1::{publish_grants_request::Rules, revoke_grants_request::Target};
use utoipa::IntoParams;

use super::*;

/// List a session's own grants.
#[utoipa::path(get, path = "/session/{id}/grants", tag = "grants",
    responses((status = 200, description = "The grants", body = GrantListing)))]
pub async fn list_grants(
    State(app): Shared,
    who: Authenticated,
    Params([session_id]): Params<1>,
) -> Result<Json<GrantListing>> {
    let request = Request::new(proto::ListGrantsRequest {
        caller: who.caller(),
        session_id,
    });
    let listing = app.core.policy()?.grants.list_grants(request).await?;
    Ok(Json(listing.into_inner().into()))
}

/// Grant allow rules to a session. If any rule is malformed, none is granted.
#[utoipa::path(post, path = "/session/{id}/grants", tag = "grants", request_body = AddGrants,
    responses((status = 200, description = "The granted and the withheld rules",
        body = PublishedGrants)))]
pub async fn add_grants(
    State(app): Shared,
    who: Authenticated,
    Params([session_id]): Params<1>,
    Body(body): Body<AddGrants>,
) -> Result<Json<PublishedGrants>> {
    let duration = |seconds| {
        let ttl = Duration::try_from_secs_f64(seconds)
            .ok()
            .and_then(|ttl| ttl.try_into().ok());
        ttl.ok_or_else(|| Error::invalid("`ttlSeconds` must be above zero and at most ten years"))
    };
    let request = Request::new(proto::PublishGrantsRequest {
        caller: who.caller(),
        session_id: session_id.clone(),
        rules: Some(Rules::User(proto::UserRules { allow: body.rules })),
        ttl: body.ttl_seconds.map(duration).transpose()?,
    });
    let published = app.core.policy()?.grants.publish_grants(request).await?;
    app.live.approvals.reconsider(&who, &session_id);
    let proto::PublishGrantsResponse {
        grants, withheld, ..
    } = published.into_inner();
    Ok(Json(PublishedGrants::new(grants, withheld)))
}

/// Revoke a grant.
#[utoipa::path(delete, path = "/session/{id}/grants/{grant}", tag = "grants",
    params(("grant" = String, Path, description = "The grant's id", min_length = 1)),
    responses((status = 204, description = "Revoked for every later check")))]
pub async fn revoke_grant(
    State(app): Shared,
    who: Authenticated,
    Params([session_id, grant_id]): Params<2>,
) -> Result<StatusCode> {
    revoke(&app, &who, session_id, Target::GrantId(grant_id)).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SkillQuery {
    skill: String,
}

/// Revoke a skill's grants and denials.
#[utoipa::path(delete, path = "/session/{id}/grants", tag = "grants", params(SkillQuery),
    responses((status = 204, description = "Revoked for every later check")))]
pub async fn revoke_skill(
    State(app): Shared,
    who: Authenticated,
    Params([session_id]): Params<1>,
    Query(SkillQuery { skill }): Query<SkillQuery>,
) -> Result<StatusCode> {
    revoke(&app, &who, session_id, Target::Skill(skill)).await
}

async fn revoke(
    app: &App,
    who: &Authenticated,
    session_id: String,
    target: Target,
) -> Result<StatusCode> {
    let request = Request::new(proto::RevokeGrantsRequest {
        caller: who.caller(),
        session_id,
        target: Some(target),
    });
    app.core.policy()?.grants.revoke_grants(request).await?;
    Ok(StatusCode::NO_CONTENT)
}
