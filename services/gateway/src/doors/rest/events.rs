//! A session's events, as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Response, Sse, sse, sse::KeepAlive},
};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use skillgate_api::events::{EventHeader, EventMeta};
use utoipa::IntoParams;

use super::*;
use crate::{
    doors::schemas,
    live::{
        events,
        events::{Frame, Reading},
    },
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
        ("Last-Event-ID" = Option<String>, Header, nullable = false, description = "Replay what came after this"),
        ("X-Qwen-Event-Epoch" = Option<String>, Header, nullable = false, description = "The epoch of that id"),
    ),
    responses(
        (status = 200, description = "The data of each is an `Event`",
            content_type = "text/event-stream", body = schemas::EventStream),
    ))]
pub async fn follow_events(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Result<Response, Error> {
    let max_queued = options
        .max_queued
        .map_or(Some(DEFAULT_MAX_QUEUED), |text| text.parse().ok());
    let max_queued = max_queued
        .filter(|count| (16..=2048).contains(count))
        .ok_or(Error::InvalidMaxQueued)?;
    let session = app.core.session(&who, &id).await?;
    events::permit_reading(&who, &session)?;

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
        // nginx would otherwise hold events back.
        ("x-accel-buffering", "no".to_owned()),
    ];
    let frames = stream::iter([sse::Event::default().retry(RECONNECT_AFTER)])
        .chain(subscription.map(encode));
    let frames = frames.inspect(move |_| {
        let _held = &permit;
    });
    let heartbeats = KeepAlive::new()
        .interval(app.core.config().events.heartbeat)
        .text("heartbeat");
    Ok((
        headers,
        Sse::new(frames.map(Ok::<_, Infallible>)).keep_alive(heartbeats),
    )
        .into_response())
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
    let frame = id
        .iter()
        .fold(sse::Event::default(), |frame, id| frame.id(id.to_string()));
    frame.event(event.data.kind()).data(
        json!(skillgate_api::events::Event {
            header,
            data: event.data
        })
        .to_string(),
    )
}
