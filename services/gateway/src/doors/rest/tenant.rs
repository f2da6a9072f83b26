//! A tenant's stored rules and approved skill digests.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use skillgate_proto::policy::v1 as proto;
use tonic::Request;
use utoipa::ToSchema;

use super::{
    Shared,
    extract::{self, Bytes, Path},
};
use crate::{auth::Authenticated, error::Error};

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

impl From<Rules> for proto::Rules {
    fn from(Rules { allow, ask, deny }: Rules) -> Self {
        Self { allow, ask, deny }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = StoredRules)]
struct Stored {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

fn stored(rules: Option<proto::Rules>, revision: &str, warnings: Vec<String>) -> Response {
    let proto::Rules { allow, ask, deny } = rules.unwrap_or_default();
    ([(header::ETAG, format!("\"{revision}\""))], Json(Stored { allow, ask, deny, warnings })).into_response()
}

/// Read the tenant's stored rules, which add to the configured ones.
#[utoipa::path(get, path = "/rules", tag = "tenant",
    responses((status = 200, description = "The rules", body = Stored, headers(("ETag" = String)))))]
pub async fn rules(State(gateway): Shared, who: Authenticated) -> Result<Response, Error> {
    let request = Request::new(proto::GetRulesRequest { caller: who.caller() });
    let current = gateway.upstream.policy.tenants.get_rules(request).await?.into_inner();
    Ok(stored(current.rules, &current.revision, Vec::new()))
}

/// Replace the tenant's stored rules.
#[utoipa::path(put, path = "/rules", tag = "tenant",
    params(("If-Match" = Option<String>, Header, nullable = false, description = "The ETag that was read")),
    request_body = Rules,
    responses((status = 200, description = "The rules", body = Stored, headers(("ETag" = String))), (status = 412)))]
pub async fn put_rules(
    State(gateway): Shared,
    who: Authenticated,
    headers: HeaderMap,
    Bytes(body): Bytes,
) -> Result<Response, Error> {
    if body.trim_ascii().is_empty() {
        return Err(Error::invalid("the body is missing; to remove all rules, send {}"));
    }
    let rules: Rules = extract::parse(&body)?;
    let if_revision = match headers.get(header::IF_MATCH).map(|tag| String::from_utf8_lossy(tag.as_bytes())) {
        None => String::new(),
        Some(any) if any == "*" => String::new(),
        // Proxies that compress turn a tag into a weak one.
        Some(tag) => super::present(tag.trim_start_matches("W/").trim_matches('"').to_owned())
            .ok_or_else(|| Error::invalid("If-Match is empty"))?,
    };
    let request = Request::new(proto::PutRulesRequest { caller: who.caller(), rules: Some(rules.into()), if_revision });
    let new = gateway.upstream.policy.tenants.put_rules(request).await?.into_inner();
    Ok(stored(new.rules, &new.revision, new.warnings))
}

#[derive(Serialize, ToSchema)]
pub struct ApprovedSkills {
    digests: Vec<String>,
}

/// List the digests of the approved project skills.
#[utoipa::path(get, path = "/skill-approvals", tag = "tenant",
    responses((status = 200, description = "The digests", body = ApprovedSkills)))]
pub async fn approvals(State(gateway): Shared, who: Authenticated) -> Result<Json<ApprovedSkills>, Error> {
    let request = Request::new(proto::ListApprovedSkillsRequest { caller: who.caller() });
    let approved = gateway.upstream.policy.tenants.list_approved_skills(request).await?.into_inner();
    Ok(Json(ApprovedSkills { digests: approved.digests }))
}

/// Approve a project skill by its digest.
#[utoipa::path(put, path = "/skill-approvals/{digest}", tag = "tenant",
    responses((status = 204, description = "Approved")))]
pub async fn approve(
    State(gateway): Shared,
    who: Authenticated,
    Path(digest): Path<String>,
) -> Result<StatusCode, Error> {
    let request = Request::new(proto::ApproveSkillRequest { caller: who.caller(), digest });
    gateway.upstream.policy.tenants.approve_skill(request).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Withdraw a digest's approval.
#[utoipa::path(delete, path = "/skill-approvals/{digest}", tag = "tenant",
    responses((status = 204, description = "Withdrawn")))]
pub async fn withdraw(
    State(gateway): Shared,
    who: Authenticated,
    Path(digest): Path<String>,
) -> Result<StatusCode, Error> {
    let request = Request::new(proto::WithdrawSkillRequest { caller: who.caller(), digest });
    gateway.upstream.policy.tenants.withdraw_skill(request).await?;
    Ok(StatusCode::NO_CONTENT)
}
