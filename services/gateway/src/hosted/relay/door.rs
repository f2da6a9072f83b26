//! MCP calls from a session's own agent, which belong to the running turn.

use std::{convert::Infallible, future::pending, sync::Arc};

use skillgate_proto::{policy::v1::Session, skills::v1::InvokeSkillResponse};
use tokio_util::sync::CancellationToken;

use super::{Hosted, Relay, RpcError, failure, refusal, text_at, text_block, turn::Turn};
use crate::{auth::Authenticated, error::to_rpc};

pub struct HostedCaller {
    hosted: Arc<Hosted>,
    turn: Option<Arc<Turn>>,
}

impl Relay {
    /// Recognises a hosted agent by its credential, which is limited to one session.
    pub fn hosted_caller(&self, who: &Authenticated, session: &Session) -> Option<HostedCaller> {
        who.only_instance()?;
        let hosted = self.sessions.find(who.tenant(), session)?;
        Some(HostedCaller {
            turn: hosted.turn(),
            hosted,
        })
    }
}

impl HostedCaller {
    /// The session that decides the call instead, while the agent runs a fork skill inline.
    pub fn ceiling(&self) -> Option<(&Authenticated, &Session)> {
        let child = self.turn.as_ref()?.ceiling.get()?;
        Some((&child.who, &child.session))
    }

    /// Cancels `call` if the turn is cancelled, since the agent may not. A background call outlives
    /// a turn that finishes normally.
    pub async fn cancel_with_turn(&self, call: &CancellationToken) -> Infallible {
        if let Some(turn) = &self.turn {
            turn.cancelled.cancelled().await;
            if turn.finished.get().is_none() {
                call.cancel();
            }
        }
        pending().await
    }

    /// Runs an invoked fork skill with an agent of its own, and gives its final answer.
    pub async fn run_fork(
        &self,
        invoked: InvokeSkillResponse,
        arguments: &str,
        cancel: &CancellationToken,
    ) -> Result<String, RpcError> {
        let hosted = self.hosted.clone();
        let Some(turn) = self.turn.clone() else {
            hosted
                .close_child(&hosted.child_session(&invoked).await.map_err(to_rpc)?)
                .await;
            return Err(refusal(
                "invalid_request",
                "a fork skill runs only during a turn",
            ));
        };
        let blocks = vec![text_block(
            &hosted.instructions(&invoked, arguments).map_err(to_rpc)?,
        )];
        // A task of its own, so that the child is closed even if the caller leaves.
        let stop = turn.cancelled.child_token();
        let decisions = turn.decisions.clone();
        let _on_exit = stop.clone().drop_guard();
        let running = decisions
            .spawn(async move { hosted.run_fork(&turn, stop, &invoked, blocks, None).await });
        let ended = cancel
            .run_until_cancelled(running)
            .await
            .ok_or_else(RpcError::request_cancelled)?;
        let (outcome, answer) = ended.map_err(|error| failure("internal", error.to_string()))??;
        match text_at(&outcome, "/stopReason").unwrap_or_default() {
            "end_turn" => Ok(answer),
            reason => Err(failure(
                "invalid_answer",
                format!("its agent stopped early ({reason}). {answer}"),
            )),
        }
    }
}
