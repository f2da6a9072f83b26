//! Listing and invoking a session's skills, and storing a tenant's own.

use skillgate_proto::skills::v1 as proto;
use skillgate_text::json::{parse_object, without_bom};
use tokio_util::sync::CancellationToken;

use super::*;

/// List a session's skills.
#[utoipa::path(get, path = "/session/{id}/skills", tag = "skills",
    responses((status = 200, description = "The loaded and the refused skills",
        body = SkillListing)))]
pub async fn list_skills(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<Json<SkillListing>> {
    let listing = app.core.upstream.skills(&who, &id).await?;
    Ok(Json(listing.into()))
}

/// Invoke a skill.
///
/// Its `allowed-tools` become grants of the session or, for a fork, the ceiling of a new child.
#[utoipa::path(post, path = "/session/{id}/skills/invoke", tag = "skills",
    request_body = InvokeSkill,
    responses((status = 200, description = "The instructions, and what was granted",
        body = InvokedSkill)))]
pub async fn invoke_skill(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(body): Body<InvokeSkill>,
) -> Result<Json<InvokedSkill>> {
    let by = match body.by {
        Invoker::User => proto::Invoker::User,
        Invoker::Model => proto::Invoker::Model,
    };
    let invoked = if body.wait {
        app.live
            .approvals
            .invoke_and_wait(&who, &id, &body.name, by, &CancellationToken::new())
            .await?
    } else {
        let invoked = app.core.invoke(&who, &id, &body.name, by, false).await?;
        app.live.approvals.reconsider(&who, &id);
        invoked
    };
    Ok(Json(InvokedSkill {
        skill: invoked.skill.unwrap_or_default().into(),
        directory: present(invoked.directory),
        instructions: invoked.instructions,
        front_matter: serde_json::from_str(&invoked.front_matter_json).unwrap_or_default(),
        published: PublishedGrants::new(invoked.grants, invoked.withheld),
        child_session_id: present(invoked.child_session_id),
        child_token: present(invoked.child_token),
        missing_tools: invoked.missing_tools,
    }))
}

/// Store a skill of the tenant: the SKILL.md itself, or `{"content": …}`.
#[utoipa::path(put, path = "/skills/{name}", tag = "tenant",
    request_body = SkillUpload,
    responses((status = 200, description = "The skill as it loaded", body = Skill)))]
pub async fn put_skill(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
    Bytes(body): Bytes,
) -> Result<Json<Skill>> {
    // A SKILL.md with front matter never starts with a brace.
    let is_json = without_bom(&body)
        .trim_ascii_start()
        .first()
        .is_none_or(|first| *first == b'{');
    let content = if is_json {
        parse_object::<SkillUpload>(&body)?.content.into_bytes()
    } else {
        body
    };
    let request = Request::new(proto::PutTenantSkillRequest {
        caller: who.caller(),
        name,
        content,
    });
    let stored = app.core.skill_service()?.put_tenant_skill(request).await?;
    Ok(Json(stored.into_inner().skill.unwrap_or_default().into()))
}

/// Delete a skill of the tenant.
#[utoipa::path(delete, path = "/skills/{name}", tag = "tenant",
    responses((status = 204, description = "Deleted")))]
pub async fn delete_skill(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    let request = Request::new(proto::DeleteTenantSkillRequest {
        caller: who.caller(),
        name,
    });
    app.core
        .skill_service()?
        .delete_tenant_skill(request)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
