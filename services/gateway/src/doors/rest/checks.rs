//! Checking one call, or several.

use axum::{
    http::{HeaderValue, header},
    response::Response,
};
use skillgate_core::{Settlement, is_hosted};
use skillgate_proto::policy::v1 as proto;
use skillgate_text::json::parse_object;
use skillgate_wire::{MAX_CALLS_PER_BATCH, Role};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{
    http::router::Shortcut,
    live::requests::Asking,
    quotas::large::{MEMORY, weigh_rest},
};

const USUAL_ANSWER_BYTES: usize = 768;

/// Check a call.
#[utoipa::path(post, path = "/session/{id}/check", tag = "checks", request_body = Call,
    responses((status = 200, description = "The recorded decision", body = Verdict)))]
pub async fn check_call(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(call): Body<Call>,
) -> Result<Response> {
    check(&app, &who, &id, call).await
}

#[async_trait::async_trait]
impl Shortcut for App {
    async fn answer(&self, who: &Authenticated, id: &str, body: Vec<u8>) -> Result<Response> {
        let call = parse_object(&body)?;
        drop(body);
        check(self, who, id, call).await
    }
}

async fn check(app: &App, who: &Authenticated, id: &str, call: Call) -> Result<Response> {
    let waits = call.wait == Some(true);
    let call = with_hint(app, who, id, call).await?;
    // The other checks that have arrived are read first, so that they can be decided together.
    tokio::task::yield_now().await;
    let verdict = if waits {
        // An approver is shown all of the input, so here it does become a tree.
        let _held = MEMORY.hold(who.tenant(), weigh_rest(call.input_json.as_bytes())?)?;
        // Boxed, so that a check which does not wait does not carry the large state of one that
        // does.
        Box::pin(app.live.approvals.check_and_wait(
            who,
            id,
            call,
            Asking::default(),
            &CancellationToken::new(),
        ))
        .await?
    } else {
        app.core.check(who, id, call).await?
    };
    // `Json` starts with a small buffer and a slow writer, which adds 6% to a check.
    let mut body = Vec::with_capacity(USUAL_ANSWER_BYTES);
    serde_json::to_writer(&mut body, &Verdict::from(verdict)).map_err(Fault::internal)?;
    let mut response = Response::new(body.into());
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    Ok(response)
}

/// Check several calls against one state of the session.
#[utoipa::path(post, path = "/session/{id}/check-batch", tag = "checks", request_body = Batch,
    responses((status = 200, description = "One decision a call, in order", body = BatchResults)))]
pub async fn check_batch(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(batch): Body<Batch>,
) -> Result<Json<BatchResults>> {
    if batch.calls.iter().any(|call| call.wait == Some(true)) {
        return Err(Error::invalid(
            "a batch cannot `wait`; check that call alone",
        ));
    }
    Fault::check_limit("calls", batch.calls.len(), MAX_CALLS_PER_BATCH)?;
    app.quotas.batch(who.tenant(), batch.calls.len());
    let mut calls: Vec<_> = batch.calls.into_iter().map(Into::into).collect();
    app.toolsets.add_hints(&who, &id, &mut calls).await?;
    let verdicts = app.core.check_all(&who, &id, calls).await?;
    Ok(Json(BatchResults {
        results: verdicts.into_iter().map(Into::into).collect(),
    }))
}

/// Report how an external agent's own user answered an ask.
///
/// The rules are asked again, and the outcome is recorded. An approval needs the user role.
#[utoipa::path(post, path = "/session/{id}/answers", tag = "checks", request_body = ReportedAnswer,
    responses((status = 200, description = "The final allow or deny", body = Verdict)))]
pub async fn report_answer(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(answer): Body<ReportedAnswer>,
) -> Result<Json<Verdict>> {
    let session = app.core.session(&who, &id).await?;
    if answer.approved {
        who.require(Role::User, "approving a call")?;
    }
    if is_hosted(&session) {
        return Err(Error::invalid(
            "a hosted session's requests are answered by a vote",
        ));
    }
    let approval = proto::Approval {
        approved: answer.approved,
        is_covered: false,
        approver: if answer.approved {
            who.subject().to_owned()
        } else {
            String::new()
        },
        approver_groups: who.groups().to_vec(),
        refusal: answer
            .refusal
            .unwrap_or_else(|| "the call was rejected".to_owned()),
        asked_decision_id: answer.asked_decision_id.unwrap_or_default(),
    };

    Ok(Json(
        app.core
            .settle(
                &who,
                &session,
                answer.call.into(),
                Settlement::Approval(approval),
            )
            .await?
            .into(),
    ))
}

/// Say what a check would answer, and record nothing. Needs the user role.
#[utoipa::path(post, path = "/session/{id}/explain", tag = "checks", request_body = Call,
    responses((status = 200, description = "The answer, with an empty `decisionId`", body = Verdict)))]
pub async fn explain_call(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(call): Body<Call>,
) -> Result<Json<Verdict>> {
    if call.wait == Some(true) {
        return Err(Error::invalid(
            "an explanation cannot `wait`; check the call instead",
        ));
    }
    let call = with_hint(&app, &who, &id, call).await?;
    Ok(Json(app.core.explain(&who, &id, call).await?.into()))
}

async fn with_hint(
    app: &App,
    who: &Authenticated,
    id: &str,
    call: Call,
) -> Result<proto::Call, Fault> {
    let mut call = call.into();
    app.toolsets
        .add_hints(who, id, std::slice::from_mut(&mut call))
        .await?;
    Ok(call)
}
