//! Runs one prompt, up to the agent's answer.

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillgate_proto::policy::v1::Usage;
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{ForkSession, Hosted, RpcError, commands::Intent, failure, set, text_at, text_block};
use crate::{auth::Authenticated, hosted::rpc::Reply};

/// An agent that has not ended a cancelled turn by then is stopped.
const CANCEL_GRACE: Duration = Duration::from_secs(10);

pub struct Prompt {
    pub who: Authenticated,
    pub blocks: Vec<Value>,
    pub meta: Option<Value>,
}

#[derive(Default)]
pub struct Turn {
    pub id: String,
    pub originator: Option<String>,
    pub cancelled: CancellationToken,
    /// Set if the turn ended normally. `cancelled` then only withdraws its open approvals.
    pub finished: OnceLock<()>,
    /// Held until the turn's place in the queue has been published.
    pub announcement: tokio::sync::Mutex<()>,
    /// Decisions in progress. The turn's end is published after them.
    pub decisions: TaskTracker,
    /// The child of a fork skill that the agent runs inline. It decides the rest of the turn's
    /// calls.
    pub ceiling: OnceLock<ForkSession>,
    pub fault: OnceLock<RpcError>,
    pub fork: Option<Fork>,
}

/// The extra state of a turn that runs a fork skill.
pub struct Fork {
    pub parent: Arc<Hosted>,
    /// What the agent has said since its last tool call.
    pub answer: Mutex<String>,
}

fn cancelled() -> Reply {
    Ok(json!({ "stopReason": "cancelled" }))
}

impl Hosted {
    /// The answer is an object with a `stopReason`. The caller then calls [`Self::settle`].
    pub async fn run(
        self: &Arc<Self>,
        turn: &Turn,
        Prompt {
            who,
            mut blocks,
            meta,
        }: Prompt,
    ) -> Reply {
        if turn.cancelled.is_cancelled() {
            return cancelled();
        }
        match self.interpret(&who, &mut blocks).await? {
            Intent::Fork(invoked) => {
                self.count_turn().await;
                return self.run_typed_fork(turn, &invoked, blocks, meta).await;
            }
            Intent::AgentCommand => {}
            Intent::Message => {
                let reports = std::mem::take(&mut *self.reports.lock());
                blocks.splice(..0, reports.iter().map(|report| text_block(report)));
            }
        }
        self.send_prompt(turn, blocks, meta).await
    }

    pub async fn send_prompt(
        self: &Arc<Self>,
        turn: &Turn,
        blocks: Vec<Value>,
        meta: Option<Value>,
    ) -> Reply {
        self.check_attachments(turn, &blocks).await?;
        let Some(agent) = turn
            .cancelled
            .run_until_cancelled(self.agent())
            .await
            .transpose()?
        else {
            return cancelled();
        };
        agent.check_content(&blocks)?;
        let mut params = agent.in_session(json!({ "prompt": blocks }));
        if let Some(meta) = meta {
            set(&mut params, "_meta", meta);
        }
        // A fork's prompt is a part of its parent's turn.
        if turn.fork.is_none() {
            self.count_turn().await;
        }
        let mut asking = pin!(async {
            let answer = agent.connection.request("session/prompt", params).await?;
            self.count_tokens(&answer).await;
            Ok(answer)
        });
        let answer = tokio::select! {
            biased;
            answer = &mut asking => answer,
            () = turn.cancelled.cancelled() => {
                let cancelling = async {
                    agent.connection.notify("session/cancel", agent.in_session(json!({}))).await;
                    asking.await
                };
                if timeout(CANCEL_GRACE, cancelling).await.is_err() {
                    agent.stopping.cancel();
                    agent.gone.cancelled().await;
                }
                cancelled()
            }
        };
        agent.note_use();
        agent.calls.lock().end_permits();
        answer.and_then(|answer| match text_at(&answer, "/stopReason") {
            Some(_) => Ok(answer),
            None => Err(failure(
                "invalid_answer",
                "the agent ended its turn without a `stopReason`",
            )),
        })
    }

    async fn count_turn(&self) {
        let one = Usage {
            turns: 1,
            ..Usage::default()
        };
        self.relay.context.usage.add(self.who.tenant(), one).await;
    }

    /// Withdraws the turn's open approvals, and closes its inline fork's session.
    pub async fn settle(&self, turn: &Turn, outcome: Reply) -> Reply {
        let was_cancelled = turn.cancelled.is_cancelled();
        if !was_cancelled && outcome.is_ok() {
            turn.finished.set(()).ok();
        }
        turn.cancelled.cancel();
        turn.decisions.close();
        turn.decisions.wait().await;
        if let Some(child) = turn.ceiling.get() {
            self.close_child(child).await;
        }
        match turn.fault.get() {
            Some(fault) => Err(fault.clone()),
            None if was_cancelled => cancelled(),
            None => outcome,
        }
    }
}
