//! Turns and commands under way. Each is noted in the store with the event that ends it should its
//! gateway be lost.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::try_join_all;
use serde_json::json;
use skillgate_core::is_hosted;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::Fault;
use tokio::time::sleep;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Leases,
    held::{HeldLease, LeaseGuard, RETRY_PAUSE},
};
use crate::live::{
    POLL_INTERVAL,
    events::Event,
    store::{Lease, SessionKey},
};

/// How the ids of work begin.
const TURN: &str = "turn";
const COMMAND: &str = "command";

pub const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// It must be ended, so whoever has one runs in a task that no caller can cancel.
#[must_use]
pub struct Work {
    hold: LeaseGuard,
    id: String,
    /// A gateway that drains waits for turns.
    _turn: Option<TaskTrackerToken>,
}

impl LeaseGuard {
    pub async fn begin_turn(&self, if_lost: &Event) -> Result<Work, Fault> {
        self.begin(TURN, Some(self.held.turns.token()), if_lost)
            .await
    }

    pub async fn begin_command(&self, if_lost: &Event) -> Result<Work, Fault> {
        self.begin(COMMAND, None, if_lost).await
    }

    async fn begin(
        &self,
        kind: &str,
        turn: Option<TaskTrackerToken>,
        if_lost: &Event,
    ) -> Result<Work, Fault> {
        let HeldLease {
            store,
            key,
            holder,
            lost,
            works_begun,
            ..
        } = &*self.held;
        // Ids sort in the order in which the work began.
        let id = format!(
            "{kind}:{:012}:{}",
            works_begun.fetch_add(1, Ordering::Relaxed),
            holder.id
        );
        let work = Work {
            hold: self.clone(),
            id,
            _turn: turn,
        };
        let fault = match store
            .begin_work(key, &holder.id, &work.id, &json!(if_lost).to_string())
            .await
        {
            Ok(true) if !lost.is_cancelled() => return Ok(work),
            Ok(_) => {
                Fault::unavailable("this gateway has just lost the session's lease; try again")
            }
            Err(error) => error.into(),
        };
        // The store may have noted it.
        tokio::spawn(work.end(None));
        Err(fault)
    }
}

impl Work {
    pub fn is_lost(&self) -> bool {
        self.hold.lost().is_cancelled()
    }

    /// Publishes `event`, unless another gateway has ended the work already. It tries for as long
    /// as the lease lasts.
    pub async fn end(self, event: Option<Event>) {
        let HeldLease { store, key, .. } = &*self.hold.held;
        let text = event.map(Event::into_stored);
        while store
            .end_work(key, &self.id, text.as_deref())
            .await
            .is_err()
            && !self.is_lost()
        {
            sleep(RETRY_PAUSE).await;
        }
    }
}

impl Leases {
    /// The session's lease, once the clients have been told of any work that a lost one left.
    pub async fn current_lease(&self, key: &SessionKey) -> Result<Lease, Fault> {
        let lease = self.store.lease(key).await?;
        if lease.holder.is_some() {
            return Ok(lease);
        }
        for (id, text) in &lease.work {
            let event: Option<Event> = serde_json::from_str(text).ok();
            if let Some(prompt_id) = event.as_ref().and_then(|event| event.prompt_id.as_deref()) {
                self.requests.withdraw_of_turn(key, prompt_id).await?;
            }
            self.store
                .end_work(key, id, event.map(Event::into_stored).as_deref())
                .await?;
        }
        Ok(Lease::default())
    }

    /// A dead gateway says nothing, so each reader of a hosted session looks when a lease would
    /// have lapsed.
    pub async fn watch(self: Arc<Self>, key: SessionKey) -> Infallible {
        loop {
            let pause = match self.current_lease(&key).await {
                Ok(Lease {
                    holder: Some(_),
                    left,
                    ..
                }) => left + LOOK_INTERVAL,
                Ok(_) => self.term,
                Err(_) => POLL_INTERVAL.min(self.term) / 4,
            };
            sleep(pause).await;
        }
    }

    /// For a session that has closed: wakes its holder on `topic`, and waits for the last events of
    /// its work.
    pub async fn await_holder(&self, key: &SessionKey, topic: &str) {
        let is_busy = || async {
            self.current_lease(key)
                .await
                .is_ok_and(|lease| !lease.work.is_empty())
        };
        if is_busy().await && self.store.notify(topic).await.is_ok() {
            while is_busy().await {
                sleep(LOOK_INTERVAL).await;
            }
        }
    }

    /// Whether a prompt runs or waits, on any gateway.
    pub async fn has_active_prompt(&self, tenant: &str, session: &Session) -> Result<bool, Fault> {
        if !is_hosted(session) {
            return Ok(false);
        }
        let lease = self
            .store
            .lease(&SessionKey::new(tenant, &session.instance))
            .await?;
        Ok(lease.holder.is_some() && lease.work.keys().any(|id| id.starts_with(TURN)))
    }

    pub async fn count_active_prompts(
        &self,
        tenant: &str,
        sessions: &[Session],
    ) -> Result<usize, Fault> {
        let answers = try_join_all(
            sessions
                .iter()
                .map(|session| self.has_active_prompt(tenant, session)),
        )
        .await?;
        Ok(answers.into_iter().filter(|is_active| *is_active).count())
    }
}
