//! What a check would answer, without making one.

use axum::{Json, extract::State};
use skillgate_proto::policy::v1::ExplainRequest;
use tonic::Request;

use super::{
    Shared,
    checks::{Call, Verdict},
    extract::{Body, Path},
};
use crate::{auth::Authenticated, checks::with_links, error::Error};

/// Say what a check would answer, and record nothing. Needs the user role.
#[utoipa::path(post, path = "/session/{id}/explain", tag = "checks", request_body = Call,
    responses((status = 200, description = "The answer, with an empty `decisionId`", body = Verdict)))]
pub async fn explain(
    State(gateway): Shared,
    who: Authenticated,
    Path(session_id): Path<String>,
    Body(call): Body<Call>,
) -> Result<Json<Verdict>, Error> {
    if call.wait == Some(true) {
        return Err(Error::invalid("an explanation cannot `wait`; check the call instead"));
    }
    let session = gateway.session(&who, &session_id).await?;
    let mut calls = [with_links(&session, call.into()).await?];
    gateway.add_toolset_hints(&who, &session_id, &mut calls).await?;
    let [call] = calls;
    let request = Request::new(ExplainRequest { caller: who.caller(), session_id, call: Some(call) });
    let explained = gateway.upstream.policy.decisions.explain(request).await?.into_inner();
    Ok(Json(explained.verdict.unwrap_or_default().into()))
}
