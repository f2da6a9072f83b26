//! Checking one call, or several.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::State,
    http::{HeaderValue, header},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use skillgate_engine::{Action, Decision, DiskQuery};
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::{ErrorCode, Fault, Role, convert};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{
    Shared,
    extract::{Body, Path},
};
use crate::{Gateway, api::schemas, approvals::Asking, auth::Authenticated, error::Error};

const USUAL_ANSWER_BYTES: usize = 768;

/// A tool call that an agent is about to make.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Call {
    #[schema(examples("Bash"))]
    tool: String,
    #[schema(value_type = Option<Object>, examples(json!({ "command": "cargo test" })))]
    input: Option<Box<RawValue>>,
    /// Where the agent is now.
    cwd: Option<String>,
    tool_call_id: Option<String>,
    /// Paths as written, and what they are once symbolic links are followed.
    resolved_paths: Option<BTreeMap<String, String>>,
    /// Facts from the disk of an external session. With them, the answer may be a `diskQuery`.
    #[schema(value_type = Option<Object>)]
    disk: Option<Box<RawValue>>,
    /// Put an ask to the approvers, and answer allow or deny.
    pub(super) wait: Option<bool>,
}

impl From<Call> for proto::Call {
    fn from(call: Call) -> Self {
        Self {
            tool: call.tool,
            input_json: call.input.map(|input| Box::<str>::from(input).into()).unwrap_or_default(),
            cwd: call.cwd.unwrap_or_default(),
            tool_call_id: call.tool_call_id.unwrap_or_default(),
            resolved_paths: call.resolved_paths.unwrap_or_default(),
            disk_json: call.disk.map(|disk| Box::<str>::from(disk).into()).unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// The decision on a call. Run the call only if it is `allow`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    #[schema(value_type = schemas::Decision)]
    decision: Decision,
    decision_id: String,
    reason: String,
    /// For an ask: allow rules that together would cover the call.
    suggestions: Vec<String>,
    /// For an ask: the rules that a person would write to stop prompts of its kind. They cover the call too.
    wider_suggestions: Vec<String>,
    /// For a search in a session with `filtersSearches`: what to leave out, as lines of a `.gitignore` in its folder.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude: Vec<String>,
    /// Only for a call with `disk`: this is no answer yet. Add the facts that it asks for, and check again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    disk_query: Option<DiskQuery>,
    #[schema(value_type = Vec<schemas::Action>)]
    actions: Vec<Action>,
    #[serde(skip_serializing_if = "String::is_empty")]
    approver: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    asked_decision_id: String,
}

impl From<proto::Verdict> for Verdict {
    fn from(verdict: proto::Verdict) -> Self {
        Self {
            decision: convert::decision_or_deny(verdict.decision()),
            disk_query: convert::disk_query_of(&verdict),
            decision_id: verdict.decision_id,
            reason: verdict.reason,
            suggestions: verdict.suggestions,
            wider_suggestions: verdict.wider_suggestions,
            exclude: verdict.exclude,
            actions: verdict.actions.into_iter().map(convert::action_from_proto).collect(),
            approver: verdict.approver,
            asked_decision_id: verdict.asked_decision_id,
        }
    }
}

/// Check a call.
#[utoipa::path(post, path = "/session/{id}/check", tag = "checks", request_body = Call,
    responses((status = 200, description = "The recorded decision", body = Verdict)))]
pub async fn check(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    Body(call): Body<Call>,
) -> Result<Response, Error> {
    answer(&gateway, &who, &id, call).await
}

pub async fn answer(gateway: &Arc<Gateway>, who: &Authenticated, id: &str, call: Call) -> Result<Response, Error> {
    let verdict = if call.wait == Some(true) {
        // Boxed, so that the checks which do not wait do not carry its large state.
        Box::pin(gateway.check_and_wait(who, id, call.into(), Asking::default(), &CancellationToken::new())).await?
    } else {
        gateway.check(who, id, call.into()).await?
    };
    // `Json` starts with a small buffer and a slow writer, which doubles the cost of this.
    let mut body = Vec::with_capacity(USUAL_ANSWER_BYTES);
    serde_json::to_writer(&mut body, &Verdict::from(verdict))
        .map_err(|error| Fault::new(ErrorCode::Unspecified, error.to_string()))?;
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    calls: Vec<Call>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = BatchResults)]
pub struct Results {
    results: Vec<Verdict>,
}

/// Check several calls against one state of the session.
#[utoipa::path(post, path = "/session/{id}/check-batch", tag = "checks", request_body = Batch,
    responses((status = 200, description = "One decision a call, in order", body = Results)))]
pub async fn check_batch(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    Body(batch): Body<Batch>,
) -> Result<Json<Results>, Error> {
    if batch.calls.iter().any(|call| call.wait == Some(true)) {
        return Err(Error::invalid("a batch cannot `wait`; check that call alone"));
    }
    let verdicts = gateway.check_all(&who, &id, batch.calls.into_iter().map(Into::into).collect()).await?;
    Ok(Json(Results { results: verdicts.into_iter().map(Into::into).collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schema(as = ReportedAnswer)]
pub struct Answer {
    call: Call,
    approved: bool,
    refusal: Option<String>,
    asked_decision_id: Option<String>,
}

/// Report how an external agent's own user answered an ask.
///
/// The rules are asked again, and the outcome is recorded. An approval needs the user role.
#[utoipa::path(post, path = "/session/{id}/answers", tag = "checks", request_body = Answer,
    responses((status = 200, description = "The final allow or deny", body = Verdict)))]
pub async fn report_answer(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    Body(answer): Body<Answer>,
) -> Result<Json<Verdict>, Error> {
    let session = gateway.session(&who, &id).await?;
    if answer.approved {
        who.require(Role::User, "approving a call")?;
    }
    if session.workspace.as_ref().is_some_and(|workspace| workspace.hosted) {
        return Err(Error::invalid("a hosted session's requests are answered by a vote"));
    }
    let approval = proto::Approval {
        approved: answer.approved,
        approver: if answer.approved { who.subject().to_owned() } else { String::new() },
        refusal: answer.refusal.unwrap_or_else(|| "the call was rejected".to_owned()),
        asked_decision_id: answer.asked_decision_id.unwrap_or_default(),
    };
    let occasion = proto::settle_request::Occasion::Approval(approval);
    Ok(Json(gateway.hub.settle(&who, &session, answer.call.into(), occasion).await?.into()))
}
