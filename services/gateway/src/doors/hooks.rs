//! The hook door: `POST /hooks/:agent`. Agents run the tool when a hook fails, so every failure is
//! 200 and a deny.

use std::time::Duration;

use async_trait::async_trait;
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request, State},
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use skillgate_agents::{
    Agent,
    hooks::{Answer, Event, Protocol, SAVE_A_TOKEN},
};
use skillgate_core::hooks;
use skillgate_proto::policy::v1::Call;
use skillgate_wire::{ErrorCode, Fault, Principal};

use super::{App, Shared, schemas};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    http::extract::{Bytes, Params},
    live::sessions::CLIENT_CLOSE,
};

/// Shorter than the timeout of `skillgate hook`, so that the user sees the gateway's reason.
const DEADLINE: Duration = Duration::from_millis(3500);

/// Answer an agent's hook.
#[utoipa::path(post, path = "/hooks/{agent}", tag = "doors", request_body = schemas::HookEvent,
    responses((status = 200, body = schemas::HookAnswer,
        description = "The answer. Every failure, a bad credential too, is a deny")))]
pub async fn answer_hook(State(app): Shared, who: Authenticated, request: Request) -> Response {
    let (format, read) = read(request).await;
    let answering = async {
        let (agent, body) = read?;
        let payload = format.protocol.decode(&body)?;
        drop(body);
        let responding = hooks::respond(&app.core, &*app, &who, agent, format.event, payload);
        let too_slow = |_| Fault::new(ErrorCode::Timeout, "the gateway could not decide in time");
        Ok(tokio::time::timeout(DEADLINE, responding)
            .await
            .map_err(too_slow)??)
    };
    format.reply(answering.await)
}

/// Denies a request that was not admitted. The start of its body names the event, on which the format
/// of the deny depends.
pub fn refuse(error: Error, request: Request) -> BoxFuture<'static, Response> {
    Box::pin(async {
        let (format, _) = read(request).await;
        format.reply(Err(error))
    })
}

struct ReplyFormat {
    protocol: &'static dyn Protocol,
    event: Event,
}

async fn read(request: Request) -> (ReplyFormat, Result<(&'static Agent, Vec<u8>)>) {
    let (mut head, body) = request.into_parts();
    let agent = Params::from_request_parts(&mut head, &())
        .await
        .and_then(|Params([name])| {
            Agent::named(&name).ok_or_else(|| {
                let known = Agent::names().join(" and ");
                Error::invalid(format!("no hooks for `{name}`; there are for {known}"))
            })
        });
    let protocol = agent.as_ref().unwrap_or(&Agent::assumed()).hooks.protocol;
    let body = Bytes::from_request(Request::new(body), &()).await;
    let event = body
        .as_ref()
        .map_or(Event::Unreadable, |Bytes(body)| protocol.event(body));
    (
        ReplyFormat { protocol, event },
        agent.and_then(|agent| Ok((agent, body?.0))),
    )
}

impl ReplyFormat {
    fn reply(&self, answer: Result<Answer>) -> Response {
        let answer = answer.unwrap_or_else(|error| {
            tracing::debug!(code = %error.failure().code, "a hook failed closed");
            Answer::Failed(match &error {
                Error::Fault(fault) if fault.code == ErrorCode::Unauthorized => {
                    format!("{error}; {SAVE_A_TOKEN}")
                }
                _ => error.to_string(),
            })
        });
        Json(self.protocol.encode(self.event, answer)).into_response()
    }
}

#[async_trait]
impl hooks::Server for App {
    async fn add_tool_hints(
        &self,
        who: &Principal,
        id: &str,
        calls: &mut [Call],
    ) -> Result<(), Fault> {
        self.toolsets.add_hints(who, id, calls).await
    }

    async fn sessions_closed(&self, tenant: &str, instances: Vec<String>) {
        self.live
            .lifetimes
            .closed(tenant, instances, CLIENT_CLOSE)
            .await;
    }
}
