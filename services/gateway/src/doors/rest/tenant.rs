//! A tenant's stored rules and approved skill digests.

use serde::Deserialize;
use skillgate_text::json::parse_object;
use utoipa::IntoParams;

use super::{decisions, *};

fn rules_response(rules: StoredRules, revision: &str) -> Response {
    ([(header::ETAG, format!("\"{revision}\""))], Json(rules)).into_response()
}

/// Read the tenant's stored rules and policies, which add to the configured ones.
#[utoipa::path(get, path = "/rules", tag = "tenant", params(ReadRules),
    responses((status = 200, description = "The rules", body = StoredRules,
        headers(("ETag" = String)))))]
pub async fn get_rules(
    State(app): Shared,
    who: Authenticated,
    Query(which): Query<ReadRules>,
) -> Result<Response> {
    let request = Request::new(proto::GetRulesRequest {
        caller: who.caller(),
        configured: which.configured,
    });
    let current = app
        .core
        .policy()?
        .tenants
        .get_rules(request)
        .await?
        .into_inner();
    let rules = StoredRules {
        layers: current.layers.into_iter().map(Into::into).collect(),
        tenant_in_shadow: current.tenant_in_shadow,
        ..StoredRules::new(current.rules, current.policies)
    };
    Ok(rules_response(rules, &current.revision))
}

/// Replace the tenant's stored rules, and its policies if any are given.
#[utoipa::path(put, path = "/rules", tag = "tenant",
    params(StoreRules, ("If-Match" = Option<String>, Header, nullable = false,
        description = "The ETag that was read")),
    request_body = TenantRules,
    responses((status = 200, description = "The rules", body = StoredRules,
        headers(("ETag" = String))), (status = 412)))]
pub async fn put_rules(
    State(app): Shared,
    who: Authenticated,
    headers: HeaderMap,
    Query(how): Query<StoreRules>,
    Bytes(body): Bytes,
) -> Result<Response> {
    if body.trim_ascii().is_empty() {
        return Err(Error::invalid(
            "the body is missing; to remove all rules, send {}",
        ));
    }
    let body: TenantRules = parse_object(&body)?;
    let more = body.permissions.unwrap_or_default();
    let rules = proto::Rules {
        allow: [body.allow, more.allow].concat(),
        ask: [body.ask, more.ask].concat(),
        deny: [body.deny, more.deny].concat(),
    };
    let read = |policies: Vec<Policy>| policies.into_iter().map(TryInto::try_into).collect();
    let policies: Option<Result<_, Fault>> = body.policies.map(read);
    let if_match = headers
        .get(header::IF_MATCH)
        .map(|tag| String::from_utf8_lossy(tag.as_bytes()));
    let if_revision = match if_match.as_deref() {
        None | Some("*") => String::new(),
        // A proxy that compresses the response makes its ETag weak.
        Some(tag) => present(tag.trim_start_matches("W/").trim_matches('"').to_owned())
            .ok_or_else(|| Error::invalid("If-Match is empty"))?,
    };
    let request = Request::new(proto::PutRulesRequest {
        caller: who.caller(),
        rules: Some(rules),
        policies: policies
            .transpose()?
            .map(|policies| proto::NamedPolicies { policies }),
        strict: how.strict,
        dry_run: how.dry_run,
        if_revision,
    });
    let new = app
        .core
        .policy()?
        .tenants
        .put_rules(request)
        .await?
        .into_inner();
    if !how.dry_run {
        app.live.approvals.reconsider_all(who.tenant());
    }
    let rules = StoredRules {
        warnings: new.warnings,
        ..StoredRules::new(new.rules, new.policies)
    };
    Ok(rules_response(rules, &new.revision))
}

/// Count the logged calls that these rules would decide otherwise than the stored ones.
///
/// Nothing is stored. Follow `nextCursor`, and add the pages up.
#[utoipa::path(post, path = "/rules/replay", tag = "tenant", params(ReplaySpan),
    request_body = Rules,
    responses((status = 200, description = "The changes in a page of the log", body = ReplayPage)))]
pub async fn replay_rules(
    State(app): Shared,
    who: Authenticated,
    Query(span): Query<ReplaySpan>,
    Body(rules): Body<Rules>,
) -> Result<Json<ReplayPage>> {
    let request = Request::new(proto::ReplayRulesRequest {
        caller: who.caller(),
        rules: Some(rules.into()),
        since: decisions::time("since", &span.since)?,
        cursor: span.cursor,
    });
    let page = app.core.policy()?.tenants.replay_rules(request).await?;
    Ok(Json(page.into_inner().into()))
}

/// List the digests of the approved project skills.
#[utoipa::path(get, path = "/skill-approvals", tag = "tenant",
    responses((status = 200, description = "The digests", body = ApprovedSkills)))]
pub async fn list_approved_skills(
    State(app): Shared,
    who: Authenticated,
) -> Result<Json<ApprovedSkills>> {
    let request = Request::new(proto::ListApprovedSkillsRequest {
        caller: who.caller(),
    });
    let approved = app
        .core
        .policy()?
        .tenants
        .list_approved_skills(request)
        .await?;
    let proto::ListApprovedSkillsResponse { digests, names } = approved.into_inner();
    Ok(Json(ApprovedSkills { digests, names }))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SkillLabel {
    /// The skill's name, for the list of approvals and the log.
    name: String,
}

/// Approve a project skill by its digest.
#[utoipa::path(put, path = "/skill-approvals/{digest}", tag = "tenant", params(SkillLabel),
    responses((status = 204, description = "Approved")))]
pub async fn approve_skill(
    State(app): Shared,
    who: Authenticated,
    Params([digest]): Params<1>,
    Query(SkillLabel { name }): Query<SkillLabel>,
) -> Result<StatusCode> {
    let request = Request::new(proto::ApproveSkillRequest {
        caller: who.caller(),
        digest,
        name,
    });
    app.core.policy()?.tenants.approve_skill(request).await?;
    app.live.approvals.reconsider_all(who.tenant());
    Ok(StatusCode::NO_CONTENT)
}

/// Withdraw a digest's approval.
#[utoipa::path(delete, path = "/skill-approvals/{digest}", tag = "tenant",
    responses((status = 204, description = "Withdrawn")))]
pub async fn withdraw_skill(
    State(app): Shared,
    who: Authenticated,
    Params([digest]): Params<1>,
) -> Result<StatusCode> {
    let request = Request::new(proto::WithdrawSkillRequest {
        caller: who.caller(),
        digest,
    });
    app.core.policy()?.tenants.withdraw_skill(request).await?;
    Ok(StatusCode::NO_CONTENT)
}
