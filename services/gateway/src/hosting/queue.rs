//! A session's prompts, which run one at a time and in order.

use std::{collections::VecDeque, sync::Arc};

use serde_json::{Value, json};
use skillgate_proto::policy::v1::Session;
use skillgate_wire::Role;

use super::{
    Hosted, set, text_at,
    turn::{Prompt, Turn},
};
use crate::{Gateway, auth::Authenticated, error::Error};

/// The running one counts.
pub const MAX_PENDING_PROMPTS: usize = 5;
const MAX_BLOCKS: usize = 1_000;

/// The result is the `turn_complete` or `turn_error` event of `prompt_id`, which comes after `last_event_id`.
pub struct Queued {
    pub prompt_id: String,
    pub last_event_id: u64,
    pub event_epoch: String,
}

#[derive(Default)]
pub struct Queue {
    pub running: Option<Arc<Turn>>,
    waiting: VecDeque<(Arc<Turn>, Prompt)>,
    has_worker: bool,
}

impl Gateway {
    pub(crate) async fn prompt(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        blocks: Vec<Value>,
        meta: Option<Value>,
        originator: Option<String>,
    ) -> Result<Queued, Error> {
        who.require(Role::User, "prompting")?;
        if blocks.is_empty() || !blocks.iter().all(Value::is_object) {
            return Err(Error::invalid("`prompt` must be a list of one or more content blocks"));
        }
        skillgate_wire::Fault::check_limit("content blocks", blocks.len(), MAX_BLOCKS)?;
        let hosted = self.hosted(who, session)?;
        let head = self.event_head(who.tenant(), session).await?;
        let turn = Arc::new(Turn::new(hosted.ended.child_token(), originator, None));
        let prompt_id = turn.id.clone();
        // A caller that goes away must not leave a prompt that is announced and never runs.
        let queueing = tokio::spawn(hosted.enqueue(turn, Prompt { who: who.clone(), blocks, meta }));
        queueing.await.map_err(|error| Error::invalid(error.to_string()))??;
        Ok(Queued { prompt_id, last_event_id: head.last, event_epoch: head.epoch })
    }

    /// Ends the running turn, if there is one. Prompts that wait still run.
    pub(crate) async fn cancel_turn(&self, who: &Authenticated, session: &Session) -> Result<(), Error> {
        who.require(Role::User, "cancelling a turn")?;
        if let Some(hosted) = self.hosting.find(who.tenant(), session)
            && let Some(turn) = hosted.turn().filter(|turn| !turn.cancelled.is_cancelled())
        {
            let _afterwards = turn.cancelled.clone().drop_guard();
            hosted.publish("prompt_cancelled", json!({}), Some(&turn)).await;
        }
        Ok(())
    }

    pub(crate) fn has_active_prompt(&self, tenant: &str, session: &Session) -> bool {
        self.hosting.find(tenant, session).is_some_and(|hosted| hosted.turn().is_some())
    }
}

impl Hosted {
    pub(super) fn turn(&self) -> Option<Arc<Turn>> {
        self.queue.lock().running.clone()
    }

    async fn enqueue(self: Arc<Self>, turn: Arc<Turn>, prompt: Prompt) -> Result<(), Error> {
        // It is announced before the worker can start it.
        let _announcing = turn.announcement.lock().await;
        {
            let mut queue = self.queue.lock();
            if queue.waiting.len() + usize::from(queue.running.is_some()) >= MAX_PENDING_PROMPTS {
                return Err(Error::PromptQueueFull { session_id: self.id().to_owned() });
            }
            if !std::mem::replace(&mut queue.has_worker, true) {
                queue.running = Some(Arc::clone(&turn));
                tokio::spawn(Arc::clone(&self).work(Arc::clone(&turn), prompt));
                return Ok(());
            }
            queue.waiting.push_back((Arc::clone(&turn), prompt));
        }
        self.publish("pending_prompt_added", json!({ "promptId": turn.id }), Some(&turn)).await;
        Ok(())
    }

    async fn work(self: Arc<Self>, turn: Arc<Turn>, prompt: Prompt) {
        let _last_events = self.gateway.hold_events_open(self.seat.who.tenant(), &self.seat.session);
        self.run_and_report(&turn, prompt).await;
        while let Some((turn, prompt)) = self.next_waiting() {
            drop(turn.announcement.lock().await);
            self.publish("pending_prompt_started", json!({ "promptId": turn.id }), Some(&turn)).await;
            self.run_and_report(&turn, prompt).await;
            self.publish("pending_prompt_completed", json!({ "promptId": turn.id }), Some(&turn)).await;
        }
    }

    fn next_waiting(&self) -> Option<(Arc<Turn>, Prompt)> {
        let mut queue = self.queue.lock();
        let next = queue.waiting.pop_front();
        queue.running = next.as_ref().map(|(turn, _)| Arc::clone(turn));
        queue.has_worker = next.is_some();
        next
    }

    /// Runs a turn of a session that nobody else can have prompted yet.
    pub(super) fn occupy(&self, turn: &Arc<Turn>) {
        let mut queue = self.queue.lock();
        (queue.running, queue.has_worker) = (Some(Arc::clone(turn)), true);
    }

    async fn run_and_report(self: &Arc<Self>, turn: &Arc<Turn>, prompt: Prompt) {
        for block in &prompt.blocks {
            self.show(json!({ "sessionUpdate": "user_message_chunk", "content": block }), None, Some(turn)).await;
        }
        let outcome = self.run(turn, prompt).await;
        // Whoever sees the event finds room in the queue.
        self.queue.lock().running = None;
        let (kind, mut data) = match outcome {
            Ok(answer) => ("turn_complete", answer),
            Err(error) => {
                let kind = error.data.as_ref().and_then(|data| text_at(data, "/errorKind"));
                let code = error.code.value().to_string();
                ("turn_error", json!({ "message": error.message, "code": code, "errorKind": kind, "data": error.data }))
            }
        };
        set(&mut data, "promptId", json!(turn.id));
        self.publish(kind, data, Some(turn)).await;
    }
}
