//! Approving a call that was refused because its agent cannot ask.

use super::*;

/// Let a refused call pass once, when the agent makes it again.
#[utoipa::path(post, path = "/session/{id}/refusals/{decision}/approve", tag = "approvals",
    params(("decision" = String, Path, description = "The refusal's `decisionId`", min_length = 1)),
    responses((status = 204, description = "Approved for an hour")))]
pub async fn approve_refused(
    State(app): Shared,
    who: Authenticated,
    Params([session_id, decision]): Params<2>,
) -> Result<StatusCode> {
    if skillgate_core::hooks::approve_refused(&app.core, &who, &session_id, &decision).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    Err(Error::NoOpenRequest(decision))
}
