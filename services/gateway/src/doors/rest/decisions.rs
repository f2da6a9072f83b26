//! Reading the audit trail: a page of it, or all that matches.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::body::Body;
use futures::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use prost::Message;
use prost_types::Timestamp;
use skillgate_proto::policy::v1::*;
use skillgate_text::hidden::json_line;
use skillgate_wire::{DOORS, load::size_of_message};

use super::*;
use crate::quotas::large::{LISTINGS, MEMORY, weight};

const EXPORT_PAGE_SIZE: u32 = 500;
/// An export stops at records this much newer than its start, or a busy log would never let it end.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

const DECISIONS: &[(&str, Decision)] = &[
    ("allow", Decision::Allow),
    ("ask", Decision::Ask),
    ("deny", Decision::Deny),
];

/// `None` is every kind.
const KINDS: &[(&str, Option<RecordKind>)] = &[
    ("decision", Some(RecordKind::Decision)),
    ("grant", Some(RecordKind::Grant)),
    ("revoke", Some(RecordKind::Revoke)),
    ("vote", Some(RecordKind::Vote)),
    ("mode", Some(RecordKind::Mode)),
    ("rules", Some(RecordKind::Rules)),
    ("skill", Some(RecordKind::Skill)),
    ("block", Some(RecordKind::Block)),
    ("all", None),
];

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Lines,
    Protobuf,
}

/// Read the audit trail: a user's own records, or all for an admin.
#[utoipa::path(get, path = "/decisions", tag = "decisions", params(RecordFilter),
    responses((status = 200,
        description = "Newest first, or oldest first with `after`. `jsonl` has one record a line",
        content((RecordPage = "application/json"), (String = "application/x-ndjson"),
            (Vec<u8> = "application/x-protobuf")))))]
pub async fn list_decisions(
    State(app): Shared,
    who: Authenticated,
    Query(filter): Query<RecordFilter>,
) -> Result<Response> {
    let formats = [
        ("json", Format::Json),
        ("jsonl", Format::Lines),
        ("protobuf", Format::Protobuf),
    ];
    let format = choice("format", &filter.format, &formats)?;
    let mut request = request(&who, filter)?;
    if format == Some(Format::Protobuf) {
        request.for_replay = true;
        let page = read(&app, request).await?.encode_to_vec();
        return Ok(([(header::CONTENT_TYPE, "application/x-protobuf")], page).into_response());
    }
    if format == Some(Format::Lines) {
        let records = export(app, request).await?;
        let lines = records.map(|record| io::Result::Ok(json_line(&record?)?));
        let headers = [(header::CONTENT_TYPE, "application/x-ndjson")];
        return Ok((headers, Body::from_stream(lines)).into_response());
    }
    let page = read(&app, request).await?;
    Ok(Json(RecordPage {
        decisions: page.decisions.into_iter().map(Into::into).collect(),
        next_cursor: present(page.next_cursor),
        resume_after: present(page.resume_after),
        complete_since: page.complete_since.and_then(skillgate_api::rfc3339),
    })
    .into_response())
}

/// Export every record that matches, as one JSON array.
#[utoipa::path(get, path = "/decisions/export", tag = "decisions", params(RecordFilter),
    responses((status = 200, description = "In the order of a listing", body = Vec<Record>)))]
pub async fn export_decisions(
    State(app): Shared,
    who: Authenticated,
    Query(filter): Query<RecordFilter>,
) -> Result<Response> {
    let records = export(app, request(&who, filter)?).await?;
    let items = records.enumerate().map(|(index, record)| {
        let comma = if index == 0 { "" } else { "," };
        io::Result::Ok(format!("{comma}{}", json_line(&record?)?))
    });
    let bracket = |text: &str| stream::iter([Ok(text.to_owned())]);
    let body = Body::from_stream(bracket("[").chain(items).chain(bracket("]")));
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

pub fn request(who: &Authenticated, filter: RecordFilter) -> Result<ListDecisionsRequest> {
    Ok(ListDecisionsRequest {
        caller: who.caller(),
        kinds: kinds(&filter.kind)?,
        session_id: filter.session_id,
        subject: filter.subject,
        decision: choice("decision", &filter.decision, DECISIONS)?
            .unwrap_or_default()
            .into(),
        door: choice("door", &filter.door, &DOORS)?
            .unwrap_or_default()
            .into(),
        tool: filter.tool,
        text: filter.text,
        since: time("since", &filter.since)?,
        until: time("until", &filter.until)?,
        after: filter.after,
        cursor: filter.cursor,
        page_size: filter.limit,
        remote: filter.remote,
        agent: filter.agent,
        only_shadowed: choice(
            "shadow",
            &filter.shadow,
            &[("true", true), ("false", false)],
        )? == Some(true),
        for_replay: false,
    })
}

async fn read(app: &App, request: ListDecisionsRequest) -> Result<ListDecisionsResponse> {
    let decisions = &app.core.policy()?.decisions;
    let page = decisions.list_decisions(Request::new(request)).await?;
    Ok(page.into_inner())
}

/// Reads each page when the client is ready for it. A failure after the first page breaks the
/// connection, so that a partial export never looks complete.
async fn export(
    app: Arc<App>,
    mut request: ListDecisionsRequest,
) -> Result<impl Stream<Item = io::Result<Record>>> {
    let limit = match request.page_size {
        0 => usize::MAX,
        limit => limit as usize,
    };
    request.page_size = EXPORT_PAGE_SIZE;
    if !request.after.is_empty() {
        request
            .until
            .get_or_insert_with(|| (SystemTime::now() + CLOCK_SKEW).into());
    }
    let (first, next_cursor) = read_held(&app, request.clone()).await?;
    let later = stream::try_unfold(next_cursor, move |cursor| {
        let app = app.clone();
        let request = request.clone();
        async move {
            let Some(cursor) = cursor else {
                return Ok(None);
            };
            let _turn = LISTINGS.wait(tenant_of(&request)).await;
            let page = read_held(&app, ListDecisionsRequest { cursor, ..request }).await;
            page.map(Some)
                .map_err(|error| io::Error::other(error.to_string()))
        }
    });
    let pages = stream::iter([io::Result::Ok(first)]).chain(later);
    Ok(pages.try_flatten().take(limit))
}

/// A page's records, which count against the tenant's memory until the last is sent, and its cursor.
async fn read_held(
    app: &App,
    request: ListDecisionsRequest,
) -> Result<(BoxStream<'static, io::Result<Record>>, Option<String>)> {
    let mut held = MEMORY.nothing_yet(tenant_of(&request));
    let page = read(app, request).await?;
    held.resize(weight(page.decisions.iter().map(size_of_message).sum(), 0))?;
    let records = stream::iter(page.decisions).map(move |record| {
        let _held = &held;
        Ok(record.into())
    });
    Ok((records.boxed(), present(page.next_cursor)))
}

fn tenant_of(request: &ListDecisionsRequest) -> &str {
    request.caller.as_ref().map_or("", |caller| &caller.tenant)
}

pub fn choice<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
    let found = choices
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    if found.is_none() && !text.is_empty() {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        return Err(Error::invalid(format!(
            "`{name}` must be one of {}, not `{text}`",
            words.join(", ")
        )));
    }
    Ok(found.map(|(_, value)| *value))
}

fn kinds(list: &str) -> Result<Vec<i32>> {
    let chosen = list
        .split(',')
        .filter_map(|word| choice("kind", word, KINDS).transpose())
        .collect::<Result<Vec<_>, _>>()?;
    let all = KINDS.iter().filter_map(|(_, kind)| *kind);
    Ok(all
        .filter(|kind| chosen.contains(&None) || chosen.contains(&Some(*kind)))
        .map(Into::into)
        .collect())
}

pub fn time(name: &str, text: &str) -> Result<Option<Timestamp>> {
    let invalid = |_| {
        Error::invalid(format!(
            "`{name}` must be a time such as 2026-01-31T09:00:00Z, not `{text}`; write `+` as %2B"
        ))
    };
    (!text.is_empty())
        .then(|| text.parse().map_err(invalid))
        .transpose()
}
