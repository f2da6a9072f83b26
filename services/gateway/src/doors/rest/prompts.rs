//! Prompting a session's agent, and cancelling its turn.

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Shared,
    clients::ClientId,
    extract::{Body, Path},
};
use crate::{auth::Authenticated, error::Error};

/// Qwen Code's client may add members of its own, so unknown ones are ignored.
#[derive(Deserialize)]
pub struct Prompt {
    prompt: Vec<Value>,
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

pub async fn prompt(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
    Body(Prompt { prompt, meta }): Body<Prompt>,
) -> Result<(StatusCode, Json<Value>), Error> {
    let session = gateway.session(&who, &id).await?;
    gateway.client_if_sent(&who, &session, client.as_deref()).await?;
    let queued = gateway.prompt(&who, &session, prompt, meta, client).await?;
    let body =
        json!({ "promptId": queued.prompt_id, "lastEventId": queued.last_event_id, "eventEpoch": queued.event_epoch });
    Ok((StatusCode::ACCEPTED, Json(body)))
}

pub async fn cancel(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
) -> Result<StatusCode, Error> {
    let session = gateway.session(&who, &id).await?;
    gateway.client_if_sent(&who, &session, client.as_deref()).await?;
    gateway.cancel_turn(&who, &session).await?;
    Ok(StatusCode::NO_CONTENT)
}
