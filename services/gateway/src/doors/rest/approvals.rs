//! Listing requests for approval, and voting on them.

use super::*;
use crate::live::approvals::Ballot;

/// List the open requests for approval that the caller may answer.
#[utoipa::path(get, path = "/approvals", tag = "approvals", params(Paging),
    responses((status = 200, description = "Newest first", body = ApprovalPage)))]
pub async fn list_approvals(
    State(app): Shared,
    who: Authenticated,
    Query(paging): Query<Paging>,
) -> Result<Json<ApprovalPage>> {
    let limit = skillgate_wire::page_size(paging.limit)?;
    let open = app
        .live
        .approvals
        .list_open(&who, None, present(paging.cursor).as_deref(), limit)
        .await?;
    Ok(Json(ApprovalPage {
        approvals: open.requests,
        next_cursor: open.next_cursor,
    }))
}

/// Answer a request of this session or of a descendant. The first vote wins.
#[utoipa::path(post, path = "/session/{id}/permission/{request}", tag = "approvals",
    params(ClientId),
    request_body = Vote,
    responses((status = 200, description = "The vote won", body = VoteResult)))]
pub async fn vote_in_session(
    State(app): Shared,
    who: Authenticated,
    Params([id, request_id]): Params<2>,
    ClientId(client): ClientId,
    Body(body): Body<Vote>,
) -> Result<Json<VoteResult>> {
    let ballot = Ballot::new(body)?;
    let result = app
        .live
        .approvals
        .vote(&who, Some(&id), &request_id, ballot, client.as_deref())
        .await?;
    Ok(Json(result))
}

/// Answer a request for approval. The first vote wins.
#[utoipa::path(post, path = "/permission/{request}", tag = "approvals", params(ClientId),
    request_body = Vote,
    responses((status = 200, description = "The vote won", body = VoteResult)))]
pub async fn vote(
    State(app): Shared,
    who: Authenticated,
    Params([request_id]): Params<1>,
    ClientId(client): ClientId,
    Body(body): Body<Vote>,
) -> Result<Json<VoteResult>> {
    let ballot = Ballot::new(body)?;
    let result = app
        .live
        .approvals
        .vote(&who, None, &request_id, ballot, client.as_deref())
        .await?;
    Ok(Json(result))
}
