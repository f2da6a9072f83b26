//! Reading the audit trail: a page of it, or all that matches as JSON Lines.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    Json,
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use skillgate_proto::policy::v1::{Decision, ListDecisionsRequest, ListDecisionsResponse, RecordKind};
use skillgate_wire::{Door, hidden::json_line, record::Record};
use tonic::Request;
use utoipa::{IntoParams, ToSchema};

use super::{Shared, extract::Query, present};
use crate::{Gateway, api::record, auth::Authenticated, error::Error};

const EXPORTED_AT_ONCE: u32 = 500;
/// An export ends this long after the time at which it began, or a busy log could keep it going for ever.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

const DECISIONS: &[(&str, Decision)] = &[("allow", Decision::Allow), ("ask", Decision::Ask), ("deny", Decision::Deny)];
const DOORS: &[(&str, Door)] =
    &[("grpc", Door::Grpc), ("rest", Door::Rest), ("acp", Door::Acp), ("hooks", Door::Hooks), ("mcp", Door::Mcp)];
/// `None` is every kind.
const KINDS: &[(&str, Option<RecordKind>)] = &[
    ("decision", Some(RecordKind::Decision)),
    ("grant", Some(RecordKind::Grant)),
    ("revoke", Some(RecordKind::Revoke)),
    ("vote", Some(RecordKind::Vote)),
    ("mode", Some(RecordKind::Mode)),
    ("rules", Some(RecordKind::Rules)),
    ("skill", Some(RecordKind::Skill)),
    ("all", None),
];

/// A parameter that is empty filters nothing, like one that is absent.
#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// `decision` by default; `all`; or some of `decision`, `grant`, `revoke`, `vote`, `mode`, `rules` and `skill`,
    /// parted by commas.
    kind: String,
    session_id: String,
    subject: String,
    /// `allow`, `ask` or `deny`.
    decision: String,
    /// `grpc`, `rest`, `acp`, `hooks` or `mcp`.
    door: String,
    /// The whole name, in any letter case.
    tool: String,
    /// A part of the call, the reason, a rule, a skill or an id, in any letter case.
    text: String,
    /// An RFC 3339 time. Its own records are included.
    since: String,
    /// An RFC 3339 time. Its own records are left out.
    until: String,
    /// A record's `position`, a page's `resumeAfter`, or `0-0`. The records after it come oldest first.
    after: String,
    cursor: String,
    /// Of a page: 100 by default, and at most 1,000. An export has none by default.
    limit: u32,
    /// `json`, or `jsonl` to export every match.
    format: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = RecordPage)]
pub struct Page {
    #[schema(value_type = Vec<record::Record>)]
    decisions: Vec<Record>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// The `after` that gives the records which come next.
    #[serde(skip_serializing_if = "Option::is_none")]
    resume_after: Option<String>,
}

/// Read the audit trail: a user's own records, or all for an admin.
#[utoipa::path(get, path = "/decisions", tag = "decisions", params(Filter),
    responses((status = 200, description = "Newest first, or with `after` oldest first. An export has one record a line",
        content((Page = "application/json"), (String = "application/x-ndjson")))))]
pub async fn list(State(gateway): Shared, who: Authenticated, Query(filter): Query<Filter>) -> Result<Response, Error> {
    let is_export = choice("format", &filter.format, &[("json", false), ("jsonl", true)])?.unwrap_or_default();
    let request = ListDecisionsRequest {
        caller: who.caller(),
        kinds: kinds(&filter.kind)?,
        session_id: filter.session_id,
        subject: filter.subject,
        decision: choice("decision", &filter.decision, DECISIONS)?.unwrap_or_default().into(),
        door: choice("door", &filter.door, DOORS)?.unwrap_or_default().into(),
        tool: filter.tool,
        text: filter.text,
        since: time("since", &filter.since)?,
        until: time("until", &filter.until)?,
        after: filter.after,
        cursor: filter.cursor,
        page_size: filter.limit,
    };
    if is_export {
        return export(gateway, request).await;
    }
    let page = read(&gateway, request).await?;
    let decisions = page.decisions.into_iter().map(Into::into).collect();
    let (next_cursor, resume_after) = (present(page.next_cursor), present(page.resume_after));
    Ok(Json(Page { decisions, next_cursor, resume_after }).into_response())
}

async fn read(gateway: &Gateway, request: ListDecisionsRequest) -> Result<ListDecisionsResponse, Error> {
    Ok(gateway.upstream.policy.decisions.list_decisions(Request::new(request)).await?.into_inner())
}

/// Reads a page at a time, as the client takes them. A failure after the first breaks the connection, so that a part
/// is never taken for the whole.
async fn export(gateway: Arc<Gateway>, mut request: ListDecisionsRequest) -> Result<Response, Error> {
    let most = if request.page_size == 0 { usize::MAX } else { request.page_size as usize };
    request.page_size = EXPORTED_AT_ONCE;
    if !request.after.is_empty() {
        request.until.get_or_insert_with(|| (SystemTime::now() + CLOCK_SKEW).into());
    }
    let first = read(&gateway, request.clone()).await?;
    let later = stream::try_unfold(present(first.next_cursor), move |cursor| {
        let (gateway, request) = (Arc::clone(&gateway), request.clone());
        async move {
            let Some(cursor) = cursor else { return Ok(None) };
            let page = read(&gateway, ListDecisionsRequest { cursor, ..request }).await;
            let page = page.map_err(|error| io::Error::other(error.to_string()))?;
            io::Result::Ok(Some((page.decisions, present(page.next_cursor))))
        }
    });
    let pages = stream::iter([Ok(first.decisions)]).chain(later);
    let lines =
        pages.map_ok(|records| stream::iter(records).map(|record| io::Result::Ok(json_line(&Record::from(record))?)));
    let body = Body::from_stream(lines.try_flatten().take(most));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

fn choice<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
    let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    if found.is_none() && !text.is_empty() {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        return Err(Error::invalid(format!("`{name}` must be one of {}, not `{text}`", words.join(", "))));
    }
    Ok(found.map(|(_, value)| *value))
}

fn kinds(list: &str) -> Result<Vec<i32>, Error> {
    let chosen = list.split(',').filter_map(|word| choice("kind", word, KINDS).transpose());
    let chosen = chosen.collect::<Result<Vec<_>, _>>()?;
    let all = KINDS.iter().filter_map(|(_, kind)| *kind);
    Ok(all.filter(|kind| chosen.contains(&None) || chosen.contains(&Some(*kind))).map(Into::into).collect())
}

fn time(name: &str, text: &str) -> Result<Option<Timestamp>, Error> {
    let invalid = |_| {
        Error::invalid(format!("`{name}` must be a time such as 2026-01-31T09:00:00Z, not `{text}`; write `+` as %2B"))
    };
    Some(text).filter(|text| !text.is_empty()).map(|text| text.parse().map_err(invalid)).transpose()
}
