//! Running turns and commands. Each is stored with the event to publish if its gateway is lost.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::future::try_join_all;
use serde_json::json;
use skillgate_core::is_hosted;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::{Fault, Result};
use tokio::time::sleep;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    Leases,
    held::{HeldLease, LeaseGuard, RETRY_PAUSE},
};
use crate::live::{
    POLL_INTERVAL,
    events::Event,
    requests::Answer,
    store::{Lease, SessionKey},
};

/// Prefixes of work ids.
pub const TURN: &str = "turn";
pub const COMMAND: &str = "command";

pub const LEASE_POLL: Duration = Duration::from_millis(50);

/// [`Work::end`] must be called, so hold this only in a task that no caller can cancel.
#[must_use]
pub struct Work {
    guard: LeaseGuard,
    id: String,
    /// A gateway that drains waits for turns.
    _turn: Option<TaskTrackerToken>,
}

impl LeaseGuard {
    /// `kind` is [`TURN`] or [`COMMAND`].
    pub async fn begin(&self, kind: &str, if_lost: &Event) -> Result<Work> {
        let held = &self.held;
        // Ids sort in the order in which the work began.
        let number = held.works_begun.fetch_add(1, Ordering::Relaxed);
        let work = Work {
            guard: self.clone(),
            id: format!("{kind}:{number:012}:{}", held.holder.id),
            _turn: (kind == TURN).then(|| held.turns.token()),
        };
        let fault = match held
            .store
            .begin_work(
                &held.key,
                &held.holder.id,
                &work.id,
                &json!(if_lost).to_string(),
            )
            .await
        {
            Ok(true) if !work.is_lost() => return Ok(work),
            Ok(_) => {
                Fault::unavailable("this gateway has just lost the session's lease; try again")
            }
            Err(error) => error.into(),
        };
        // The write may have succeeded.
        tokio::spawn(work.end(None));
        Err(fault)
    }
}

impl Work {
    pub fn is_lost(&self) -> bool {
        self.guard.lost().is_cancelled()
    }

    /// Publishes `event`, unless another gateway has ended the work already. It tries for as long
    /// as the lease lasts.
    pub async fn end(self, event: Option<Event>) {
        let HeldLease { store, key, .. } = &*self.guard.held;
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
    /// Reads the lease. If it has lapsed, first ends its unfinished work and tells the clients.
    pub async fn current_lease(&self, key: &SessionKey) -> Result<Lease> {
        let lease = self.store.lease(key).await?;
        if lease.holder.is_some() {
            return Ok(lease);
        }
        for (id, text) in &lease.work {
            let event: Option<Event> = serde_json::from_str(text).ok();
            if let Some(prompt_id) = event.as_ref().and_then(|event| event.prompt_id.as_deref()) {
                self.requests
                    .withdraw(key, Some(prompt_id), &Answer::Shutdown)
                    .await?;
            }
            self.store
                .end_work(key, id, event.map(Event::into_stored).as_deref())
                .await?;
        }
        Ok(Lease::default())
    }

    /// Polls the lease whenever it is due to lapse, so that readers learn of a dead gateway.
    pub async fn watch(self: Arc<Self>, key: SessionKey) -> Infallible {
        loop {
            let pause = match self.current_lease(&key).await {
                Ok(lease) if lease.holder.is_some() => lease.left + LEASE_POLL,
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
                sleep(LEASE_POLL).await;
            }
        }
    }

    /// Whether a prompt runs or waits, on any gateway.
    pub async fn has_active_prompt(&self, tenant: &str, session: &Session) -> Result<bool> {
        if !is_hosted(session) {
            return Ok(false);
        }
        let lease = self
            .store
            .lease(&SessionKey::new(tenant, &session.instance))
            .await?;
        Ok(lease.holder.is_some() && lease.work.keys().any(|id| id.starts_with(TURN)))
    }

    pub async fn count_active_prompts(&self, tenant: &str, sessions: &[Session]) -> Result<usize> {
        let answers = try_join_all(
            sessions
                .iter()
                .map(|session| self.has_active_prompt(tenant, session)),
        )
        .await?;
        Ok(answers.into_iter().filter(|is_active| *is_active).count())
    }
}
