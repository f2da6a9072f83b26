//! Blocking a subject or a skill.

use skillgate_proto::policy::v1::set_block_request::Target;

use super::*;

/// List the blocked subjects and skills.
#[utoipa::path(get, path = "/blocks", tag = "tenant",
    responses((status = 200, description = "Sorted", body = Blocks)))]
pub async fn list_blocks(State(app): Shared, who: Authenticated) -> Result<Json<Blocks>> {
    let request = Request::new(proto::ListBlocksRequest {
        caller: who.caller(),
    });
    let found = app.core.policy()?.tenants.list_blocks(request).await?;
    let proto::ListBlocksResponse { subjects, skills } = found.into_inner();
    Ok(Json(Blocks { subjects, skills }))
}

/// Deny every call of a subject, and refuse its other requests.
#[utoipa::path(put, path = "/blocks/subjects/{name}", tag = "tenant",
    responses((status = 204, description = "Blocked")))]
pub async fn block_subject(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    set(&app, &who, Target::Subject(name), true).await
}

/// Lift a subject's block.
#[utoipa::path(delete, path = "/blocks/subjects/{name}", tag = "tenant",
    responses((status = 204, description = "Not blocked")))]
pub async fn unblock_subject(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    set(&app, &who, Target::Subject(name), false).await
}

/// End a skill's grants, stop its forks, and refuse to invoke it.
#[utoipa::path(put, path = "/blocks/skills/{name}", tag = "tenant",
    responses((status = 204, description = "Blocked")))]
pub async fn block_skill(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    set(&app, &who, Target::Skill(name), true).await
}

/// Lift a skill's block.
#[utoipa::path(delete, path = "/blocks/skills/{name}", tag = "tenant",
    responses((status = 204, description = "Not blocked")))]
pub async fn unblock_skill(
    State(app): Shared,
    who: Authenticated,
    Params([name]): Params<1>,
) -> Result<StatusCode> {
    set(&app, &who, Target::Skill(name), false).await
}

async fn set(app: &App, who: &Authenticated, target: Target, blocked: bool) -> Result<StatusCode> {
    let request = Request::new(proto::SetBlockRequest {
        caller: who.caller(),
        target: Some(target),
        blocked,
    });
    app.core.policy()?.tenants.set_block(request).await?;
    Ok(StatusCode::NO_CONTENT)
}
