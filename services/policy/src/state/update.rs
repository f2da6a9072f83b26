//! Changes stored state: read, edit, and swap if nobody else got there first.

use std::{
    convert::Infallible,
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
    time::{Duration, Instant},
};

use quick_cache::sync::Cache;
use skillgate_wire::{ErrorCode, Fault, Principal};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    Snapshot, State,
    stored::{StoredSession, StoredTenant},
};
use crate::{limits, store::Stamp};

const STRIPES: usize = 256;
const WRITTEN_BODIES: usize = 8_192;
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF_MILLIS: u64 = 20;

/// When the store last failed a writer of one body, and how.
type LastFailure = Option<(Instant, Fault)>;

/// Lets this replica's writers of one body take turns, so that they race only with other replicas.
pub(super) struct Turns {
    /// By the hash of the body's name. If one is evicted while in use, its writers race for a moment.
    writes: Cache<u64, Arc<Mutex<LastFailure>>>,
    compiles: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Turns {
    fn default() -> Self {
        let compiles = std::iter::repeat_with(Mutex::default).take(STRIPES).collect();
        Self { writes: Cache::new(WRITTEN_BODIES), compiles, hasher: RandomState::new() }
    }
}

impl Turns {
    pub(super) async fn to_compile(&self, tenant: &str) -> Option<MutexGuard<'_, ()>> {
        Some(self.compiles.get(self.hasher.hash_one(tenant) as usize % STRIPES)?.lock().await)
    }

    /// If the store fails one writer, those that waited behind it fail too, and do not each wait out a deadline.
    async fn write<T>(&self, key: impl Hash, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let arrived = Instant::now();
        let Ok(queue) =
            self.writes.get_or_insert_with(&self.hasher.hash_one(key), || Ok::<_, Infallible>(Arc::default()));
        let turn = tokio::time::timeout(LONGEST_WAIT_FOR_A_TURN, queue.lock()).await;
        let mut last_failure = turn.map_err(|_| limits::too_contended())?;
        if let Some((_, fault)) = last_failure.as_ref().filter(|(failed_at, _)| *failed_at > arrived) {
            return Err(fault.clone());
        }
        work.await.inspect_err(|fault| {
            if fault.code == ErrorCode::Unavailable {
                *last_failure = Some((Instant::now(), fault.clone()));
            }
        })
    }
}

impl State {
    /// `edit` gets the current state and the store's clock, and may run more than once. If it fails, nothing changes.
    pub async fn update_session<T>(
        &self,
        who: &Principal,
        id: &str,
        edit: impl Fn(&mut StoredSession, &Snapshot, u64) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.turns.write((who.tenant(), id), self.swap_session(who, id, edit)).await
    }

    async fn swap_session<T>(
        &self,
        who: &Principal,
        id: &str,
        edit: impl Fn(&mut StoredSession, &Snapshot, u64) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        for _ in 0..limits::ATTEMPTS {
            let (snapshot, now) = self.admitted(who, id).await?;
            let mut session = StoredSession::clone(&snapshot.session.stored);
            session.grants.retain(|grant| grant.is_live(now));
            let (outcome, stamp) = (unless_refused(edit(&mut session, &snapshot, now))?, snapshot.session.stamp);
            let holds = if outcome.is_ok() && session != *snapshot.session.stored {
                self.commit_session(who, &snapshot, &session, now).await?
            } else {
                self.store.replicate(who.tenant(), Some(id), stamp).await?
            };
            if holds {
                return outcome;
            }
            back_off().await;
        }
        Err(limits::too_contended())
    }

    /// As [`Self::update_session`], for the tenant.
    pub async fn update_tenant(
        &self,
        who: &Principal,
        edit: impl Fn(&mut StoredTenant) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.turns.write(who.tenant(), self.swap_tenant(who, edit)).await
    }

    async fn swap_tenant(
        &self,
        who: &Principal,
        edit: impl Fn(&mut StoredTenant) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        for _ in 0..limits::ATTEMPTS {
            let current = self.load_tenant(who.tenant()).await?;
            let mut tenant = current.stored.clone();
            let outcome = unless_refused(edit(&mut tenant))?;
            let holds = if outcome.is_ok() && tenant != current.stored {
                self.commit_tenant(who, &current, &tenant).await?
            } else {
                self.store.replicate(who.tenant(), None, current.stamp).await?
            };
            if holds {
                return outcome;
            }
            back_off().await;
        }
        Err(limits::too_contended())
    }

    /// The session to close. It is called missing only once the store's replicas have lost it too.
    pub async fn admitted_to_close(&self, who: &Principal, id: &str) -> Result<Snapshot, Fault> {
        let mut found = self.admitted(who, id).await;
        if found.as_ref().is_err_and(|fault| fault.code == ErrorCode::SessionNotFound)
            && !self.store.replicate(who.tenant(), Some(id), Stamp::NONE).await?
        {
            // It is another's, or a failover has just brought it back.
            found = self.admitted(who, id).await;
        }
        Ok(found?.0)
    }
}

/// Keeps the faults that a repeated request gets when its first try made the change. Like a success, they tell the
/// caller that it is made, and so must wait for the store's replicas.
fn unless_refused<T>(outcome: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match outcome {
        Err(fault) if !matches!(fault.code, ErrorCode::GrantNotFound | ErrorCode::RevisionMismatch) => Err(fault),
        outcome => Ok(outcome),
    }
}

async fn back_off() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=LONGEST_BACKOFF_MILLIS))).await;
}
