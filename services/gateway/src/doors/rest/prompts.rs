//! Prompting a session's agent, and cancelling its turn.

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Shared,
    clients::ClientId,
    extract::{Body, Path},
};
use crate::{auth::Authenticated, error::Error};

/// Qwen Code's client may add members of its own, so unknown ones are ignored.
#[derive(Deserialize, ToSchema)]
pub struct Prompt {
    /// ACP's content blocks.
    #[schema(value_type = Vec<Object>, examples(json!([{ "type": "text", "text": "Run the tests" }])))]
    prompt: Vec<Value>,
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuedPrompt {
    prompt_id: String,
    /// The turn's events come after this one.
    last_event_id: u64,
    event_epoch: String,
}

/// Prompt a hosted session's agent.
#[utoipa::path(post, path = "/session/{id}/prompt", tag = "agents", params(ClientId), request_body = Prompt,
    responses((status = 202, description = "Queued: the turn is told in the session's events", body = QueuedPrompt)))]
pub async fn prompt(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    ClientId(client): ClientId,
    Body(Prompt { prompt, meta }): Body<Prompt>,
) -> Result<(StatusCode, Json<QueuedPrompt>), Error> {
    let session = gateway.session(&who, &id).await?;
    gateway.client_if_sent(&who, &session, client.as_deref()).await?;
    let queued = gateway.prompt(&who, &session, prompt, meta, client).await?;
    let body = QueuedPrompt {
        prompt_id: queued.prompt_id,
        last_event_id: queued.last_event_id,
        event_epoch: queued.event_epoch,
    };
    Ok((StatusCode::ACCEPTED, Json(body)))
}

/// Cancel the agent's turn.
#[utoipa::path(post, path = "/session/{id}/cancel", tag = "agents", params(ClientId),
    responses((status = 204, description = "Cancelled, if one was running")))]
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
