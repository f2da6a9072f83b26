//! Reading the audit trail: a page of it, or all that matches.

use std::{
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prost_types::Timestamp;
use skillgate_proto::policy::v1::{
    Decision, ListDecisionsRequest, ListDecisionsResponse, RecordKind,
};
use skillgate_text::hidden::json_line;
use skillgate_wire::DOORS;

use super::*;

const EXPORTED_AT_ONCE: u32 = 500;
/// An export ends this long after the time at which it began, or a busy log could keep it going for
/// ever.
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
    ("all", None),
];

/// Read the audit trail: a user's own records, or all for an admin.
#[utoipa::path(get, path = "/decisions", tag = "decisions", params(RecordFilter),
    responses((status = 200, description = "Newest first, or with `after` oldest first. An export has one record a line",
        content((RecordPage = "application/json"), (String = "application/x-ndjson")))))]
pub async fn list_decisions(
    State(app): Shared,
    who: Authenticated,
    Query(filter): Query<RecordFilter>,
) -> Result<Response, Error> {
    if choice(
        "format",
        &filter.format,
        &[("json", false), ("jsonl", true)],
    )? == Some(true)
    {
        let records = export(app, request(&who, filter)?).await?;
        let lines = records.map(|record| io::Result::Ok(json_line(&record?)?));
        return Ok((
            [(header::CONTENT_TYPE, "application/x-ndjson")],
            Body::from_stream(lines),
        )
            .into_response());
    }
    let page = read(&app, request(&who, filter)?).await?;
    Ok(Json(RecordPage {
        decisions: page.decisions.into_iter().map(Into::into).collect(),
        next_cursor: present(page.next_cursor),
        resume_after: present(page.resume_after),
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
) -> Result<Response, Error> {
    let records = export(app, request(&who, filter)?).await?;
    let items = records.enumerate().map(|(index, record)| {
        io::Result::Ok(format!(
            "{}{}",
            if index == 0 { "" } else { "," },
            json_line(&record?)?
        ))
    });
    let bracket = |text: &str| stream::iter([Ok(text.to_owned())]);
    let body = Body::from_stream(bracket("[").chain(items).chain(bracket("]")));
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

fn request(who: &Authenticated, filter: RecordFilter) -> Result<ListDecisionsRequest, Error> {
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
    })
}

async fn read(app: &App, request: ListDecisionsRequest) -> Result<ListDecisionsResponse, Error> {
    Ok(app
        .core
        .policy()?
        .decisions
        .list_decisions(Request::new(request))
        .await?
        .into_inner())
}

/// Reads a page at a time, as the client takes them. A failure after the first breaks the
/// connection, so that a part is never taken for the whole.
async fn export(
    app: Arc<App>,
    mut request: ListDecisionsRequest,
) -> Result<impl Stream<Item = io::Result<Record>>, Error> {
    let most = if request.page_size == 0 {
        usize::MAX
    } else {
        request.page_size as usize
    };
    request.page_size = EXPORTED_AT_ONCE;
    if !request.after.is_empty() {
        request
            .until
            .get_or_insert_with(|| (SystemTime::now() + CLOCK_SKEW).into());
    }
    let first = read(&app, request.clone()).await?;
    let later = stream::try_unfold(present(first.next_cursor), move |cursor| {
        let app = Arc::clone(&app);
        let request = request.clone();
        async move {
            let Some(cursor) = cursor else {
                return Ok(None);
            };
            let page = read(&app, ListDecisionsRequest { cursor, ..request }).await;
            let page = page.map_err(|error| io::Error::other(error.to_string()))?;
            io::Result::Ok(Some((page.decisions, present(page.next_cursor))))
        }
    });
    let pages = stream::iter([io::Result::Ok(first.decisions)]).chain(later);
    Ok(pages
        .map_ok(|records| stream::iter(records).map(|record| Ok(record.into())))
        .try_flatten()
        .take(most))
}

fn choice<T: Copy>(name: &str, text: &str, choices: &[(&str, T)]) -> Result<Option<T>, Error> {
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

fn kinds(list: &str) -> Result<Vec<i32>, Error> {
    let chosen = list
        .split(',')
        .filter_map(|word| choice("kind", word, KINDS).transpose());
    let chosen = chosen.collect::<Result<Vec<_>, _>>()?;
    let all = KINDS.iter().filter_map(|(_, kind)| *kind);
    Ok(all
        .filter(|kind| chosen.contains(&None) || chosen.contains(&Some(*kind)))
        .map(Into::into)
        .collect())
}

fn time(name: &str, text: &str) -> Result<Option<Timestamp>, Error> {
    let invalid = |_| {
        Error::invalid(format!(
            "`{name}` must be a time such as 2026-01-31T09:00:00Z, not `{text}`; write `+` as %2B"
        ))
    };
    Some(text)
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().map_err(invalid))
        .transpose()
}
