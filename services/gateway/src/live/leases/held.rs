//! A lease that this gateway holds, from claim to release.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use skillgate_wire::{Fault, Result};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Leases, closed_tracker, shutting_down};
use crate::live::{
    Store,
    store::{Holder, Lease, Listener, SessionKey},
};

pub const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// How long a session's processes have to end before the lease is released anyway.
pub const STOP_DEADLINE: Duration = Duration::from_secs(2);

pub struct HeldLease {
    pub store: Store,
    pub key: SessionKey,
    pub holder: Holder,
    /// Cancelled once another gateway may hold the lease.
    pub lost: CancellationToken,
    pub works_begun: AtomicU64,
    /// Tracks the turns of all sessions on this gateway.
    pub turns: TaskTracker,
    guards: TaskTracker,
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
            _token: held.guards.token(),
        }
    }

    pub fn lost(&self) -> &CancellationToken {
        &self.held.lost
    }
}

impl Leases {
    /// `None` unless that lease is this gateway's.
    pub fn guard(&self, lease_id: &str) -> Option<LeaseGuard> {
        self.held.lock().get(lease_id).map(LeaseGuard::on)
    }

    /// Tries to take the lease, and returns its new state. The guard keeps it from being released
    /// as idle while the caller inspects that.
    pub async fn claim(self: &Arc<Self>, key: &SessionKey) -> Result<(Lease, LeaseGuard)> {
        let held = Arc::new(HeldLease {
            store: self.store.clone(),
            key: key.clone(),
            holder: Holder::at(&self.url),
            lost: self.overdue.child_token(),
            works_begun: AtomicU64::new(0),
            turns: self.turns.clone(),
            guards: closed_tracker(),
        });
        let guard = LeaseGuard::on(&held);
        let (reply, claimed) = oneshot::channel();
        self.held
            .lock()
            .insert(held.holder.id.clone(), held.clone());
        // A task of its own, so that a lease is kept and released even if the caller leaves.
        self.renewers.spawn(Arc::clone(self).keep(held, reply));
        Ok((claimed.await.map_err(|_| shutting_down())??, guard))
    }

    async fn keep(self: Arc<Self>, held: Arc<HeldLease>, reply: oneshot::Sender<Result<Lease>>) {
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
            tokio::join!(self.processes.halt(key), held.guards.wait())
        })
        .await
        .ok();
        // If the store is down, the lease lapses, and the session's next reader or prompt cleans
        // up.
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
        // Counted from the request, so it never outlasts the lease in the store.
        let mut valid_until = asked_at + self.term;
        let mut pause = self.renewal_interval;
        loop {
            let renewing = async {
                tokio::select! {
                    () = sleep(pause) => {}
                    () = challenges.notified() => {}
                    () = async { self.draining.cancelled().await; held.guards.wait().await } => {}
                }
                if self.retire_if_idle(held) {
                    return None;
                }
                Some((
                    Instant::now(),
                    self.store
                        .renew(&held.key, &held.holder.id, self.term)
                        .await,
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
                    valid_until = asked_at + self.term;
                    pause = self.renewal_interval;
                }
                Some((_, Err(_))) => pause = RETRY_PAUSE,
            }
        }
    }

    /// An agent that waits for its next prompt keeps the lease, unless the gateway drains.
    fn retire_if_idle(&self, held: &HeldLease) -> bool {
        let mut all = self.held.lock();
        let is_idle = held.guards.is_empty()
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
