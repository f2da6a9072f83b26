//! The hook door: `POST /hooks/:agent`. Agents run the tool when a hook fails, so every failure is 200 and a deny.

mod agents;
mod answer;
mod calls;
mod conversation;
mod ledger;
mod payload;
mod skills;
mod uncovered;

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRequestParts, Request, State},
};
use serde_json::Value;
use skillgate_wire::{Door, ErrorCode, Fault, Role};

use self::{
    agents::Agent,
    answer::Answer,
    conversation::Conversation,
    payload::{Event, Payload},
};
use super::rest::extract::{self, Bytes, Path};
use crate::{
    Gateway,
    api::{Route, route, schemas},
    auth::{self, Authenticated},
    error::Error,
};

/// Shorter than that of `skillgate hook`, so that the cause reaches the person.
const DEADLINE: Duration = Duration::from_millis(3500);

/// Room for a project's manifests in Base64.
const MAX_BODY_BYTES: usize = 48 << 20;

/// The route applies the guards and authenticates by itself, since their refusals must take its form too.
pub fn routes() -> Vec<Route> {
    vec![route!(hook)]
}

/// Answer an agent's hook.
#[utoipa::path(post, path = "/hooks/{agent}", tag = "doors",
    params(("agent" = String, Path, pattern = "^(claude-code|qwen-code)$")), request_body = schemas::HookEvent,
    responses(
        (status = 200, description = "The answer. Every failure, a bad credential too, is a deny", body = schemas::HookAnswer),
    ))]
async fn hook(State(gateway): State<Arc<Gateway>>, request: Request) -> Json<Value> {
    let (mut head, body) = request.into_parts();
    let caller = in_time(async {
        gateway.guards.admit(&head.headers, &head.uri)?;
        let entered = gateway.quotas.enter(crate::quotas::Lane::Work)?;
        let who = gateway.authenticate(auth::bearer(&head.headers)).await?;
        let share = gateway.quotas.request(who.tenant(), crate::quotas::Lane::Work)?;
        Ok((who, (entered, share)))
    })
    .await;
    let agent = Path::<String>::from_request_parts(&mut head, &()).await.and_then(|Path(name)| Agent::named(&name));
    // A refused request is read too: its event decides the form of the deny.
    let body = Bytes::up_to(if caller.is_ok() { MAX_BODY_BYTES } else { extract::MAX_BODY_BYTES }, body).await;
    let event = body.as_ref().map_or(Event::Unreadable, |Bytes(body)| Event::of(body));
    let answering = async {
        let (who, _shares) = caller?;
        let (who, agent, Bytes(body)) = (who.through(Door::Hooks), agent?, body?);
        tracing::Span::current().record("tenant", who.tenant());
        respond(&gateway, &who, agent, event, Payload::parse(&body)?).await
    };
    let answer = in_time(answering).await.unwrap_or_else(|error| {
        tracing::debug!(code = error.status_and_code().1, "a hook failed closed");
        Answer::Failed(error.to_string())
    });
    Json(answer.for_event(event))
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let too_slow = |_| Fault::new(ErrorCode::Timeout, "the gateway could not decide in time");
    tokio::time::timeout(DEADLINE, work).await.map_err(too_slow)?
}

async fn respond(
    gateway: &Gateway,
    who: &Authenticated,
    agent: &'static Agent,
    event: Event,
    payload: Payload,
) -> Result<Answer, Error> {
    if who.only_instance().is_some() {
        who.require(Role::User, "using hooks with a session's own credential")?;
    }
    match event {
        Event::Unreadable => return Err(Error::invalid("`hook_event_name` is missing")),
        Event::Other => return Ok(Answer::Silent),
        _ => {}
    }
    let mut conversation = match Conversation::join(gateway, who, agent, event, payload).await? {
        Ok(conversation) => conversation,
        Err(answer) => return Ok(answer),
    };
    match event {
        Event::PreToolUse => return conversation.before_call().await,
        Event::PermissionRequest => return conversation.before_dialog().await,
        Event::UserPromptExpansion => return conversation.typed_command().await,
        Event::PostToolUse => return conversation.after_call().await,
        Event::PostToolUseFailure => conversation.after_failed_call().await?,
        Event::SubagentStart => drop(conversation.speaker().await?),
        Event::SubagentStop => conversation.after_sub_agent().await?,
        Event::SessionEnd => conversation.end().await?,
        Event::SessionStart | Event::Other | Event::Unreadable => {}
    }
    Ok(Answer::Silent)
}
