//! Reading the decision log.

use axum::{Json, extract::State};
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use skillgate_engine::Mode;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;
use tonic::Request;
use utoipa::{IntoParams, ToSchema};

use super::{Shared, checks::Verdict, extract::Query, present, rfc3339};
use crate::{api::schemas, auth::Authenticated, error::Error};

/// A parameter that is empty filters nothing, like one that is absent.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    session_id: String,
    subject: String,
    decision: String,
    since: String,
    cursor: String,
    limit: u32,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Record {
    decided_at: Option<String>,
    session_id: String,
    subject: String,
    tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<String>,
    #[schema(value_type = Option<schemas::Mode>)]
    approval_mode: Option<Mode>,
    #[serde(flatten)]
    verdict: Verdict,
}

impl From<proto::DecisionRecord> for Record {
    fn from(record: proto::DecisionRecord) -> Self {
        Self {
            approval_mode: convert::mode_from_proto(record.mode()),
            decided_at: record.decided_at.and_then(rfc3339),
            session_id: record.session_id,
            subject: record.subject,
            tool: record.tool,
            tool_call_id: present(record.tool_call_id),
            verdict: record.verdict.unwrap_or_default().into(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RecordPage)]
pub struct Page {
    decisions: Vec<Record>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// Read the decision log: a user's own records, or all for an admin.
#[utoipa::path(get, path = "/decisions", tag = "decisions", params(Filter),
    responses((status = 200, description = "Newest first", body = Page)))]
pub async fn list(
    State(gateway): Shared,
    who: Authenticated,
    Query(filter): Query<Filter>,
) -> Result<Json<Page>, Error> {
    let request = proto::ListDecisionsRequest {
        caller: who.caller(),
        session_id: filter.session_id,
        subject: filter.subject,
        decision: decision(&filter.decision)?.into(),
        since: present(filter.since).as_deref().map(time).transpose()?,
        cursor: filter.cursor,
        page_size: filter.limit,
    };
    let page = gateway.upstream.policy.decisions.list_decisions(Request::new(request)).await?.into_inner();
    let decisions = page.decisions.into_iter().map(Into::into).collect();
    Ok(Json(Page { decisions, next_cursor: present(page.next_cursor) }))
}

fn decision(text: &str) -> Result<proto::Decision, Error> {
    match text.to_ascii_lowercase().as_str() {
        "" => Ok(proto::Decision::Unspecified),
        "allow" => Ok(proto::Decision::Allow),
        "ask" => Ok(proto::Decision::Ask),
        "deny" => Ok(proto::Decision::Deny),
        _ => Err(Error::invalid(format!("`decision` must be allow, ask or deny, not `{text}`"))),
    }
}

fn time(text: &str) -> Result<Timestamp, Error> {
    text.parse().map_err(|_| {
        Error::invalid(format!("`since` must be a time such as 2026-01-31T09:00:00Z, not `{text}`; write `+` as %2B"))
    })
}
