//! A session's prompts, which run one at a time and in order, on the gateway that holds its lease.

use std::{collections::VecDeque, sync::Arc};

use agent_client_protocol::ErrorCode as RpcCode;
use serde_json::{Value, json};
use skillgate_api::events::{Cancellation, EventData, PendingPrompt, TurnFailure, TurnResult};
use skillgate_proto::{
    gateway::v1::{CancelRequest, PromptRequest, PromptResponse},
    policy::v1::Session,
};
use skillgate_wire::{DEFAULT_TENANT, Fault, Role};
use uuid::Uuid;

use super::{
    Hosted, Relay, failure, text_at,
    turn::{Prompt, Turn},
};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    hosted::rpc::Reply,
    live::{
        events::Event,
        leases::{
            held::LeaseGuard,
            route::Routed,
            work::{TURN, Work},
        },
    },
    quotas::large::hold_trees,
};
use skillgate_wire::load::Held;

/// Includes the running prompt.
pub const MAX_PENDING_PROMPTS: usize = 5;
const MAX_BLOCKS: usize = 1_000;

/// An agent's own advice is to log in, which a tenant cannot do.
const NEEDS_A_KEY: &str = "the agent has no model key that works: the operator gives a tenant its \
    own under `env`, or shares the gateway's under `shared_env`";

#[derive(Default)]
pub struct Queue {
    pub running: Option<Arc<Turn>>,
    waiting: VecDeque<Pending>,
    has_worker: bool,
}

struct Pending {
    turn: Arc<Turn>,
    prompt: Prompt,
    work: Work,
    _held: Held,
}

impl Relay {
    /// The result is the `turn_complete` or `turn_error` event of `prompt_id`, which comes after
    /// `last_event_id`.
    pub async fn prompt(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        blocks: Vec<Value>,
        meta: Option<Value>,
        originator: Option<String>,
    ) -> Result<PromptResponse> {
        let prompt = Prompt {
            who: who.clone(),
            blocks,
            meta,
        };
        authorize(&prompt)?;
        self.launcher_of(session)?;
        let request = |target| PromptRequest {
            target: Some(target),
            blocks_json: json!(prompt.blocks).to_string(),
            meta_json: prompt.meta.as_ref().map(Value::to_string),
            client_id: originator.clone(),
        };
        let leases = &self.context.live.leases;
        match leases.route(who, session, request).await? {
            Routed::Here(guard) => self.prompt_here(guard, session, prompt, originator).await,
            Routed::There(queued) => Ok(queued),
        }
    }

    pub async fn prompt_here(
        self: &Arc<Self>,
        guard: LeaseGuard,
        session: &Session,
        prompt: Prompt,
        originator: Option<String>,
    ) -> Result<PromptResponse> {
        authorize(&prompt)?;
        self.context.live.leases.require_open()?;
        let hosted = self.hosted(&prompt.who, session)?;
        let head = self
            .context
            .live
            .events
            .head(prompt.who.tenant(), session)
            .await?;
        let prompt_id = Uuid::new_v4().to_string();
        let turn = Arc::new(Turn {
            id: prompt_id.clone(),
            originator,
            cancelled: hosted.ended.child_token(),
            ..Turn::default()
        });
        // A caller that goes away must not leave a prompt that is announced and never runs.
        let queueing = tokio::spawn(hosted.enqueue(guard, turn, prompt));
        queueing.await.map_err(Fault::internal)??;
        Ok(PromptResponse {
            refusal: None,
            prompt_id,
            last_event_id: head.last,
            event_epoch: head.epoch,
        })
    }

    /// Ends the running turn, if there is one. Prompts that wait still run.
    pub async fn cancel_turn(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
    ) -> Result<()> {
        who.require(Role::User, "cancelling a turn")?;
        let request = |target| CancelRequest {
            target: Some(target),
        };
        match self
            .context
            .live
            .leases
            .reach_holder(who, session, false, request)
            .await?
        {
            Some(Routed::Here(guard)) => self.cancel_here(&guard, who, session).await,
            Some(Routed::There(_)) | None => Ok(()),
        }
    }

    pub async fn cancel_here(
        &self,
        _: &LeaseGuard,
        who: &Authenticated,
        session: &Session,
    ) -> Result<()> {
        who.require(Role::User, "cancelling a turn")?;
        if let Some(hosted) = self.sessions.find(who.tenant(), session)
            && let Some(turn) = hosted.turn().filter(|turn| !turn.cancelled.is_cancelled())
        {
            let _on_exit = turn.cancelled.clone().drop_guard();
            hosted
                .publish(
                    EventData::PromptCancelled(Cancellation {
                        session_id: session.id.clone(),
                    }),
                    Some(&turn),
                )
                .await;
        }
        Ok(())
    }
}

fn authorize(Prompt { who, blocks, .. }: &Prompt) -> Result<(), Fault> {
    who.require(Role::User, "prompting")?;
    if blocks.is_empty() || !blocks.iter().all(Value::is_object) {
        return Err(Fault::invalid(
            "`prompt` must be a list of one or more content blocks",
        ));
    }
    Fault::check_limit("content blocks", blocks.len(), MAX_BLOCKS)
}

impl Hosted {
    pub fn turn(&self) -> Option<Arc<Turn>> {
        self.queue.lock().running.clone()
    }

    pub fn cancel_every_turn(&self) {
        let queue = self.queue.lock();
        let waiting = queue.waiting.iter().map(|pending| &pending.turn);
        for turn in queue.running.iter().chain(waiting) {
            turn.cancelled.cancel();
        }
    }

    async fn enqueue(
        self: Arc<Self>,
        guard: LeaseGuard,
        turn: Arc<Turn>,
        prompt: Prompt,
    ) -> Result<()> {
        // The worker must not start it before it is announced.
        let _announcing = turn.announcement.lock().await;
        let _admitting = self.admission.lock().await;
        if self.unfinished_prompts() >= MAX_PENDING_PROMPTS {
            return Err(Error::PromptQueueFull {
                session_id: self.id().to_owned(),
                limit: MAX_PENDING_PROMPTS,
            });
        }
        let pending = Pending {
            work: self.begin(&guard, &turn).await?,
            turn: turn.clone(),
            _held: hold_trees(
                prompt.who.tenant(),
                prompt.blocks.iter().chain(&prompt.meta),
            ),
            prompt,
        };
        {
            let mut queue = self.queue.lock();
            if !std::mem::replace(&mut queue.has_worker, true) {
                queue.running = Some(turn.clone());
                tokio::spawn(self.clone().work(pending));
                return Ok(());
            }
            queue.waiting.push_back(pending);
        }
        self.publish_pending(EventData::PendingPromptAdded, &turn)
            .await;
        Ok(())
    }

    fn unfinished_prompts(&self) -> usize {
        let queue = self.queue.lock();
        queue.waiting.len() + usize::from(queue.running.is_some())
    }

    async fn begin(&self, guard: &LeaseGuard, turn: &Turn) -> Result<Work, Fault> {
        let message = "the gateway that ran this turn has stopped or been cut off; the \
            session and its grants remain";
        guard
            .begin(
                TURN,
                &self.ending(turn, Err(failure("gateway_lost", message))),
            )
            .await
    }

    async fn work(self: Arc<Self>, first: Pending) {
        let _last_events = self
            .live()
            .lifetimes
            .hold_events_open(self.who.tenant(), &self.session);
        self.run_and_report(first).await;
        while let Some(pending) = self.next_waiting() {
            if pending.work.is_lost() {
                continue;
            }
            let turn = pending.turn.clone();
            drop(turn.announcement.lock().await);
            self.publish_pending(EventData::PendingPromptStarted, &turn)
                .await;
            self.run_and_report(pending).await;
            self.publish_pending(EventData::PendingPromptCompleted, &turn)
                .await;
        }
    }

    fn next_waiting(&self) -> Option<Pending> {
        let mut queue = self.queue.lock();
        let next = queue.waiting.pop_front();
        queue.running = next.as_ref().map(|pending| pending.turn.clone());
        queue.has_worker = next.is_some();
        next
    }

    /// Makes `turn` the running turn of a fork's new session. The caller ends the work.
    pub async fn begin_fork(&self, turn: &Arc<Turn>) -> Result<Work, Fault> {
        {
            let mut queue = self.queue.lock();
            queue.running = Some(Arc::clone(turn));
            queue.has_worker = true;
        }
        let leases = &self.live().leases;
        let guard = leases
            .claim_for_fork(self.who.tenant(), &self.session)
            .await?;
        self.begin(&guard, turn).await
    }

    async fn run_and_report(
        self: &Arc<Self>,
        Pending {
            turn,
            prompt,
            work,
            _held,
        }: Pending,
    ) {
        for block in &prompt.blocks {
            self.show(
                json!({ "sessionUpdate": "user_message_chunk", "content": block }),
                None,
                Some(&turn),
            )
            .await;
        }
        let outcome = self.run(&turn, prompt).await;
        let outcome = self.settle(&turn, outcome).await;
        // Cleared first, so a client that sees the event can queue another prompt.
        self.queue.lock().running = None;
        // After a lost lease, the `gateway_lost` event stored by `begin` is published instead.
        if !work.is_lost() {
            work.end(Some(self.ending(&turn, outcome))).await;
        }
    }

    async fn publish_pending(&self, kind: fn(PendingPrompt) -> EventData, turn: &Turn) {
        self.publish(
            kind(PendingPrompt {
                session_id: self.id().to_owned(),
                prompt_id: turn.id.clone(),
            }),
            Some(turn),
        )
        .await;
    }

    fn ending(&self, turn: &Turn, outcome: Reply) -> Event {
        let session_id = self.id().to_owned();
        let prompt_id = turn.id.clone();
        let data = match outcome {
            Ok(answer) => {
                let stop_reason = text_at(&answer, "/stopReason")
                    .unwrap_or_default()
                    .to_owned();
                let mut rest = answer.as_object().cloned().unwrap_or_default();
                rest.retain(|name, _| {
                    !["sessionId", "promptId", "stopReason"].contains(&name.as_str())
                });
                EventData::TurnComplete(TurnResult {
                    session_id,
                    prompt_id,
                    stop_reason,
                    rest,
                })
            }
            Err(error) => EventData::TurnError(TurnFailure {
                session_id,
                prompt_id,
                code: error.code.value().to_string(),
                error_kind: error
                    .data
                    .as_ref()
                    .and_then(|data| text_at(data, "/errorKind"))
                    .map(str::to_owned),
                message: match error.code == RpcCode::AUTH_REQUIRED
                    && self.who.tenant() != DEFAULT_TENANT
                {
                    true => format!("{NEEDS_A_KEY}. It said: {}", error.message),
                    false => error.message,
                },
                data: error.data,
            }),
        };
        Self::event(data, Some(turn))
    }
}
