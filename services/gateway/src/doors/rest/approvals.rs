//! Listing requests for approval, and voting on them.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillgate_wire::Fault;
use utoipa::ToSchema;

use super::{
    Shared,
    clients::ClientId,
    extract::{Body, Path, Query},
    present,
    sessions::Paging,
};
use crate::{
    api::schemas,
    approvals::{Ballot, Outcome},
    auth::Authenticated,
    error::Error,
};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1_000;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ApprovalPage)]
pub struct Page {
    #[schema(value_type = Vec<schemas::ApprovalRequest>)]
    approvals: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the open requests for approval that the caller may answer.
#[utoipa::path(get, path = "/approvals", tag = "approvals", params(Paging),
    responses((status = 200, description = "Newest first", body = Page)))]
pub async fn list(
    State(gateway): Shared,
    who: Authenticated,
    Query(paging): Query<Paging>,
) -> Result<Json<Page>, Error> {
    let limit = if paging.limit == 0 { DEFAULT_PAGE_SIZE } else { paging.limit as usize };
    Fault::check_limit("entries a page", limit, MAX_PAGE_SIZE)?;
    let open = gateway.open_approvals(&who, None, present(paging.cursor).as_deref(), limit).await?;
    Ok(Json(Page { approvals: open.requests, next_cursor: open.next_cursor }))
}

/// ACP lets a client add members of its own, so unknown ones are ignored.
#[derive(Deserialize, ToSchema)]
pub struct Vote {
    outcome: Outcome,
    /// With `proceed_always`, the rules to grant in place of the suggested ones.
    rules: Option<Vec<String>>,
}

/// Answer a request of this session or of a descendant. The first vote wins.
#[utoipa::path(post, path = "/session/{id}/permission/{request}", tag = "approvals", params(ClientId),
    request_body = Vote,
    responses((status = 200, description = "The vote won", body = Object)))]
pub async fn vote_in_session(
    State(gateway): Shared,
    who: Authenticated,
    Path((session_id, request_id)): Path<(String, String)>,
    ClientId(client): ClientId,
    Body(Vote { outcome, rules }): Body<Vote>,
) -> Result<Json<Value>, Error> {
    gateway.vote(&who, Some(&session_id), &request_id, Ballot::new(outcome, rules)?, client.as_deref()).await?;
    Ok(Json(json!({})))
}

/// Answer a request for approval. The first vote wins.
#[utoipa::path(post, path = "/permission/{request}", tag = "approvals", params(ClientId), request_body = Vote,
    responses((status = 200, description = "The vote won", body = Object)))]
pub async fn vote(
    State(gateway): Shared,
    who: Authenticated,
    Path(request_id): Path<String>,
    ClientId(client): ClientId,
    Body(Vote { outcome, rules }): Body<Vote>,
) -> Result<Json<Value>, Error> {
    gateway.vote(&who, None, &request_id, Ballot::new(outcome, rules)?, client.as_deref()).await?;
    Ok(Json(json!({})))
}
