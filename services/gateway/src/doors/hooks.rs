//! The hook door: `POST /hooks/:agent`. Agents run the tool when a hook fails, so every failure is
//! 200 and a deny.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use async_trait::async_trait;
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request, State},
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use skillgate_agents::{
    Agent,
    hooks::{Answer, Event, SAVE_A_TOKEN, common},
};
use skillgate_core::hooks;
use skillgate_proto::policy::v1::{Call, Verdict};
use skillgate_wire::{ErrorCode, Fault, Principal};
use tokio_util::sync::CancellationToken;

use super::{App, Shared, schemas};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    http::extract::{Bytes, Params},
    live::{requests::Asking, sessions::CLIENT_CLOSE},
    quotas::large::{MEMORY, weigh_rest},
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
        let payload = common::decode(&body)?;
        drop(body);
        let server = Server {
            app: &app,
            who: &who,
            waits: AtomicBool::new(false),
        };
        let too_slow = async {
            tokio::time::sleep(DEADLINE).await;
            if server.waits.load(Ordering::Relaxed) {
                std::future::pending::<()>().await;
            }
            Fault::new(ErrorCode::Timeout, "the gateway could not decide in time")
        };
        tokio::select! {
            answer = hooks::respond(&app.core, &server, &who, agent, format.event, payload) => Ok(answer?),
            fault = too_slow => Err(fault.into()),
        }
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
    event: Event,
}

async fn read(request: Request) -> (ReplyFormat, Result<(&'static Agent, Vec<u8>)>) {
    let (mut head, body) = request.into_parts();
    let agent = Params::from_request_parts(&mut head, &())
        .await
        .and_then(|Params([name])| {
            Agent::named(&name).ok_or_else(|| {
                let known = Agent::names().join(", ");
                Error::invalid(format!("no hooks for `{name}`; there are for {known}"))
            })
        });
    let body = Bytes::from_request(Request::new(body), &()).await;
    let event = body
        .as_ref()
        .map_or(Event::Unreadable, |Bytes(body)| common::event(body));
    (
        ReplyFormat { event },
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
        Json(common::encode(self.event, answer)).into_response()
    }
}

struct Server<'a> {
    app: &'a App,
    who: &'a Authenticated,
    /// Set once a person has been asked. That wait has a limit of its own.
    waits: AtomicBool,
}

#[async_trait]
impl hooks::Server for Server<'_> {
    async fn add_tool_hints(
        &self,
        who: &Principal,
        id: &str,
        calls: &mut [Call],
    ) -> Result<(), Fault> {
        self.app.toolsets.add_hints(who, id, calls).await
    }

    async fn ask_approvers(
        &self,
        id: &str,
        call: Call,
        asked: Verdict,
        limit: Duration,
    ) -> Result<Verdict, Fault> {
        let who = self.who.clone().outlasting_expiry();
        let session = self.app.core.session(&who, id).await?;
        // An approver is shown all of the input, so here it does become a tree.
        let _held = MEMORY.hold(who.tenant(), weigh_rest(call.input_json.as_bytes())?)?;
        let asking = Asking {
            time_limit: Some(limit),
            ..Asking::default()
        };
        self.waits.store(true, Ordering::Relaxed);
        let approvals = &self.app.live.approvals;
        approvals
            .ask(
                &who,
                &session,
                call,
                asked,
                asking,
                &CancellationToken::new(),
            )
            .await
    }

    async fn sessions_closed(&self, tenant: &str, instances: Vec<String>) {
        self.app
            .live
            .lifetimes
            .closed(tenant, instances, CLIENT_CLOSE)
            .await;
    }
}
