//! What a check would answer, without making one.

use axum::{Json, extract::State};
use skillgate_proto::policy::v1::{self as proto, ExplainRequest};
use tonic::Request;

use super::{
    Shared,
    checks::{Call, Verdict},
    extract::{Body, Path},
};
use crate::{auth::Authenticated, checks::given, disk::SessionDisk, error::Error};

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
    let disk = SessionDisk::of(&session, &gateway.config());
    let mut calls = disk.described([proto::Call::from(call)]).await?;
    gateway.add_toolset_hints(&who, &session_id, &mut calls).await?;
    let ask = async |[call]: [proto::Call; 1]| {
        let request =
            Request::new(ExplainRequest { caller: who.caller(), session_id: session_id.clone(), call: Some(call) });
        given(gateway.upstream.policy.decisions.explain(request).await?.into_inner().verdict)
    };
    let [verdict] = disk.decided(calls, &ask).await?;
    Ok(Json(verdict.into()))
}
