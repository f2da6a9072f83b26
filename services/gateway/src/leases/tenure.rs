//! This gateway's hold on one session, from the claim to the release.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use skillgate_wire::Fault;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Leases, count, shutting_down};
use crate::{
    Gateway,
    hub::Hub,
    store::{Holder, Lease, Listener, SessionKey},
};

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// How long a tenure's processes have to end before its lease is released all the same.
pub(super) const STOP_DEADLINE: Duration = Duration::from_secs(2);

pub struct Tenure {
    pub(super) hub: Arc<Hub>,
    pub(super) key: SessionKey,
    pub(super) holder: Holder,
    /// Cancelled once the lease may be another's.
    pub(super) lost: CancellationToken,
    pub(super) works_begun: AtomicU64,
    /// The whole gateway's.
    pub(super) turns: TaskTracker,
    holds: TaskTracker,
}

/// Proof that this gateway may run the session's processes. It keeps the lease from being released as idle.
#[derive(Clone)]
pub struct Hold {
    pub(super) tenure: Arc<Tenure>,
    _place: TaskTrackerToken,
}

impl Hold {
    fn on(tenure: &Arc<Tenure>) -> Self {
        Self { tenure: Arc::clone(tenure), _place: tenure.holds.token() }
    }

    pub fn lost(&self) -> &CancellationToken {
        &self.tenure.lost
    }
}

impl Leases {
    /// `None` unless that lease is this gateway's.
    pub(super) fn hold(&self, lease_id: &str) -> Option<Hold> {
        self.tenures.lock().get(lease_id).map(Hold::on)
    }
}

/// Rung to have a lease renewed at once.
pub(super) fn renewal_topic(key: &SessionKey) -> String {
    format!("lease:{}", key.instance)
}

impl Gateway {
    /// The lease as it is after an attempt to take it, and a hold for as long as the caller needs to look at that.
    pub(super) async fn claim(self: &Arc<Self>, key: &SessionKey) -> Result<(Lease, Hold), Fault> {
        let tenure = Arc::new(Tenure {
            hub: Arc::clone(&self.hub),
            key: key.clone(),
            holder: Holder::at(&self.leases.url),
            lost: self.leases.overdue.child_token(),
            works_begun: AtomicU64::new(0),
            turns: self.leases.turns.clone(),
            holds: count(),
        });
        let (hold, (reply, claimed)) = (Hold::on(&tenure), oneshot::channel());
        self.leases.tenures.lock().insert(tenure.holder.id.clone(), Arc::clone(&tenure));
        // A task of its own, so that a lease is kept and released even if the caller leaves.
        self.leases.keepers.spawn(Arc::clone(self).keep(tenure, reply));
        Ok((claimed.await.map_err(|_| shutting_down())??, hold))
    }

    async fn keep(self: Arc<Self>, tenure: Arc<Tenure>, reply: oneshot::Sender<Result<Lease, Fault>>) {
        let Tenure { hub, key, holder, .. } = &*tenure;
        let (challenges, asked_at) = (hub.store.listen(&renewal_topic(key)), Instant::now());
        let claimed = hub.store.claim(key, holder, self.leases.term).await.map_err(Fault::from);
        let is_ours = claimed.as_ref().is_ok_and(|lease| lease.holder.as_ref() == Some(holder));
        reply.send(claimed).ok();
        let was_idle = is_ours && self.renew_while_needed(&tenure, challenges, asked_at).await;
        self.leases.tenures.lock().remove(&holder.id);
        tenure.lost.cancel();
        if !is_ours {
            return;
        }
        if !was_idle {
            tracing::warn!(instance = key.instance, "stopping a session's processes: its lease is over");
        }
        timeout(STOP_DEADLINE, async { tokio::join!(self.hosting.halt(key), tenure.holds.wait()) }).await.ok();
        // If the store is away, the lease lapses, and the session's next reader or prompt does the rest.
        if hub.store.shorten(key, &holder.id, Duration::ZERO).await.is_ok() && !was_idle {
            hub.current_lease(key).await.ok();
        }
    }

    /// True if the lease is no longer needed, and false if it is lost.
    async fn renew_while_needed(&self, tenure: &Tenure, mut challenges: Listener, asked_at: Instant) -> bool {
        let Leases { term, renewal_interval, draining, .. } = &self.leases;
        // Counted from the request, so it comes no later than the store's own end of the lease.
        let (mut valid_until, mut pause) = (asked_at + *term, *renewal_interval);
        loop {
            let renewing = async {
                tokio::select! {
                    () = sleep(pause) => {}
                    () = challenges.rung() => {}
                    () = async { draining.cancelled().await; tenure.holds.wait().await } => {}
                }
                if self.retire_if_idle(tenure) {
                    return None;
                }
                Some((Instant::now(), self.hub.store.renew(&tenure.key, &tenure.holder.id, *term).await))
            };
            let renewal = tokio::select! {
                biased;
                () = sleep_until(valid_until) => return false,
                () = tenure.lost.cancelled() => return false,
                renewal = renewing => renewal,
            };
            match renewal {
                None => return true,
                Some((_, Ok(false))) => return false,
                Some((asked_at, Ok(true))) => (valid_until, pause) = (asked_at + *term, *renewal_interval),
                Some((_, Err(_))) => pause = RETRY_PAUSE,
            }
        }
    }

    /// An agent that waits for its next prompt keeps the lease, unless the gateway drains.
    fn retire_if_idle(&self, tenure: &Tenure) -> bool {
        let mut tenures = self.leases.tenures.lock();
        let is_idle =
            tenure.holds.is_empty() && (self.leases.draining.is_cancelled() || !self.hosting.has_agent(&tenure.key));
        if is_idle {
            tenures.remove(&tenure.holder.id);
        }
        is_idle
    }
}
