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
use crate::live::{
    Store,
    store::{Holder, Lease, Listener, SessionKey},
};

pub const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// How long a lease's processes have to end before its lease is released all the same.
pub const STOP_DEADLINE: Duration = Duration::from_secs(2);

pub struct HeldLease {
    pub store: Store,
    pub key: SessionKey,
    pub holder: Holder,
    /// Cancelled once the lease may be another's.
    pub lost: CancellationToken,
    pub works_begun: AtomicU64,
    /// The whole gateway's.
    pub turns: TaskTracker,
    holds: TaskTracker,
}

/// Proof that this gateway may run the session's processes. It keeps the lease from being released
/// as idle.
#[derive(Clone)]
pub struct LeaseGuard {
    pub held: Arc<HeldLease>,
    _token: TaskTrackerToken,
}

impl LeaseGuard {
    fn on(held: &Arc<HeldLease>) -> Self {
        Self {
            held: Arc::clone(held),
            _token: held.holds.token(),
        }
    }

    pub fn key(&self) -> &SessionKey {
        &self.held.key
    }

    pub fn lost(&self) -> &CancellationToken {
        &self.held.lost
    }
}

impl Leases {
    /// `None` unless that lease is this gateway's.
    pub fn hold(&self, lease_id: &str) -> Option<LeaseGuard> {
        self.held.lock().get(lease_id).map(LeaseGuard::on)
    }

    /// The lease as it is after an attempt to take it, and a hold for as long as the caller needs
    /// to look at that.
    pub async fn claim(self: &Arc<Self>, key: &SessionKey) -> Result<(Lease, LeaseGuard), Fault> {
        let held = Arc::new(HeldLease {
            store: Arc::clone(&self.store),
            key: key.clone(),
            holder: Holder::at(&self.url),
            lost: self.overdue.child_token(),
            works_begun: AtomicU64::new(0),
            turns: self.turns.clone(),
            holds: count(),
        });
        let hold = LeaseGuard::on(&held);
        let (reply, claimed) = oneshot::channel();
        self.held
            .lock()
            .insert(held.holder.id.clone(), Arc::clone(&held));
        // A task of its own, so that a lease is kept and released even if the caller leaves.
        self.keepers.spawn(Arc::clone(self).keep(held, reply));
        Ok((claimed.await.map_err(|_| shutting_down())??, hold))
    }

    async fn keep(
        self: Arc<Self>,
        held: Arc<HeldLease>,
        reply: oneshot::Sender<Result<Lease, Fault>>,
    ) {
        let HeldLease {
            store, key, holder, ..
        } = &*held;
        let challenges = store.listen(&renewal_topic(key));
        let asked_at = Instant::now();
        let claimed = store
            .claim(key, holder, self.term)
            .await
            .map_err(Fault::from);
        let is_ours = claimed
            .as_ref()
            .is_ok_and(|lease| lease.holder.as_ref() == Some(holder));
        reply.send(claimed).ok();
        let was_idle = is_ours && self.renew_while_needed(&held, challenges, asked_at).await;
        self.held.lock().remove(&holder.id);
        held.lost.cancel();
        if !is_ours {
            return;
        }
        if !was_idle {
            tracing::warn!(
                instance = key.instance,
                "stopping a session's processes: its lease is over"
            );
        }
        timeout(STOP_DEADLINE, async {
            tokio::join!(self.processes.halt(key), held.holds.wait())
        })
        .await
        .ok();
        // If the store is away, the lease lapses, and the session's next reader or prompt does the
        // rest.
        if store.shorten(key, &holder.id, Duration::ZERO).await.is_ok() && !was_idle {
            self.current_lease(key).await.ok();
        }
    }

    /// True if the lease is no longer needed, and false if it is lost.
    async fn renew_while_needed(
        &self,
        held: &HeldLease,
        mut challenges: Listener,
        asked_at: Instant,
    ) -> bool {
        let Leases {
            term,
            renewal_interval,
            draining,
            ..
        } = self;
        // Counted from the request, so it comes no later than the store's own end of the lease.
        let mut valid_until = asked_at + *term;
        let mut pause = *renewal_interval;
        loop {
            let renewing = async {
                tokio::select! {
                    () = sleep(pause) => {}
                    () = challenges.notified() => {}
                    () = async { draining.cancelled().await; held.holds.wait().await } => {}
                }
                if self.retire_if_idle(held) {
                    return None;
                }
                Some((
                    Instant::now(),
                    self.store.renew(&held.key, &held.holder.id, *term).await,
                ))
            };
            let renewal = tokio::select! {
                biased;
                () = sleep_until(valid_until) => return false,
                () = held.lost.cancelled() => return false,
                renewal = renewing => renewal,
            };
            match renewal {
                None => return true,
                Some((_, Ok(false))) => return false,
                Some((asked_at, Ok(true))) => {
                    (valid_until, pause) = (asked_at + *term, *renewal_interval)
                }
                Some((_, Err(_))) => pause = RETRY_PAUSE,
            }
        }
    }

    /// An agent that waits for its next prompt keeps the lease, unless the gateway drains.
    fn retire_if_idle(&self, held: &HeldLease) -> bool {
        let mut all = self.held.lock();
        let is_idle = held.holds.is_empty()
            && (self.draining.is_cancelled() || !self.processes.has_agent(&held.key));
        if is_idle {
            all.remove(&held.holder.id);
        }
        is_idle
    }
}

/// Notified to have a lease renewed at once.
pub fn renewal_topic(key: &SessionKey) -> String {
    format!("lease:{}", key.instance)
}
