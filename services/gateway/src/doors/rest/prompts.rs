//! Prompting a session's agent, and cancelling its turn.

use super::*;

/// Prompt a hosted session's agent.
#[utoipa::path(post, path = "/session/{id}/prompt", tag = "agents", params(ClientId),
    request_body = Prompt,
    responses((status = 202, description = "Queued. The session's events report the turn",
        body = QueuedPrompt)))]
pub async fn send_prompt(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    client: ClientId,
    Body(Prompt { prompt, meta }): Body<Prompt>,
) -> Result<(StatusCode, Json<QueuedPrompt>)> {
    let (session, _) = client.resolve(&app, &who, &id).await?;
    let queued = app
        .relay
        .prompt(&who, &session, prompt, meta, client.0)
        .await?;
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
pub async fn cancel_turn(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    client: ClientId,
) -> Result<StatusCode> {
    let (session, _) = client.resolve(&app, &who, &id).await?;
    app.relay.cancel_turn(&who, &session).await?;
    Ok(StatusCode::NO_CONTENT)
}
