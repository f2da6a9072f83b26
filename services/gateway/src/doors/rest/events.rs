//! A session's events, as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::response::sse::{self, KeepAlive, Sse};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use skillgate_api::events::{Event, EventHeader, EventMeta};
use utoipa::IntoParams;

use super::*;
use crate::{
    doors::schemas,
    live::events::{Frame, Reading, permit_reading},
};

const EPOCH_HEADER: &str = "x-qwen-event-epoch";
const RECONNECT_AFTER: Duration = Duration::from_secs(3);
const DEFAULT_MAX_QUEUED: u64 = 256;

/// Clients add parameters of their own, so unknown ones are ignored.
#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// How many events the reader may fall behind.
    #[param(value_type = Option<u16>, minimum = 16, maximum = 2048)]
    max_queued: Option<String>,
}

/// Follow a session's events.
#[utoipa::path(get, path = "/session/{id}/events", tag = "clients",
    params(
        Options,
        ("Last-Event-ID" = Option<String>, Header, nullable = false,
            description = "Replay the events after this id"),
        ("X-Qwen-Event-Epoch" = Option<String>, Header, nullable = false,
            description = "The epoch of that id"),
    ),
    responses(
        (status = 200, description = "Each event's data is an `Event`",
            content_type = "text/event-stream", body = schemas::EventStream),
    ))]
pub async fn follow_events(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Result<Response> {
    let max_queued = options
        .max_queued
        .map_or(Some(DEFAULT_MAX_QUEUED), |text| text.parse().ok())
        .filter(|count| (16..=2048).contains(count))
        .ok_or(Error::InvalidMaxQueued)?;
    let session = app.core.session(&who, &id).await?;
    permit_reading(&who, &session)?;
    let permit = app.quotas.stream(who.tenant())?;

    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let reading = Reading {
        after: header("last-event-id").and_then(|id| id.parse().ok()),
        epoch: header(EPOCH_HEADER)
            .filter(|epoch| !epoch.is_empty())
            .map(str::to_owned),
        max_behind: Some(max_queued),
    };
    let subscription = app
        .live
        .readers
        .subscribe(who.tenant(), &session, reading)
        .await?;
    let headers = [
        (EPOCH_HEADER, subscription.epoch.clone()),
        ("x-qwen-sse-stream-id", subscription.id.clone()),
        // nginx would otherwise buffer the events.
        ("x-accel-buffering", "no".to_owned()),
    ];
    let frames = stream::iter([sse::Event::default().retry(RECONNECT_AFTER)])
        .chain(subscription.map(encode))
        .map(move |frame| {
            let _held = &permit;
            Ok::<_, Infallible>(frame)
        });
    let heartbeats = KeepAlive::new()
        .interval(app.core.config().events.heartbeat)
        .text("heartbeat");
    Ok((headers, Sse::new(frames).keep_alive(heartbeats)).into_response())
}

fn encode(Frame { id, event, at }: Frame) -> sse::Event {
    let header = EventHeader {
        id,
        v: 1,
        prompt_id: event.prompt_id,
        originator_client_id: event.originator,
        meta: EventMeta {
            server_timestamp: at,
        },
    };
    let mut frame = sse::Event::default();
    if let Some(id) = id {
        frame = frame.id(id.to_string());
    }
    let data = event.data;
    frame
        .event(data.kind())
        .data(json!(Event { header, data }).to_string())
}
