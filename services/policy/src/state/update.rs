//! Changes stored state: read, edit, and swap if nobody else got there first.

use std::{
    hash::{BuildHasher, Hash, RandomState},
    time::Duration,
};

use skillgate_wire::{Fault, Principal};
use tokio::sync::{Mutex, MutexGuard};

use super::{
    Snapshot, State,
    stored::{self, StoredSession, StoredTenant},
};
use crate::limits;

const STRIPES: usize = 256;
const LONGEST_WAIT_FOR_A_TURN: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF_MILLIS: u64 = 20;

/// Lets this replica's writers of one body take turns, so that they race only with other replicas.
pub(super) struct Turns {
    writes: Vec<Mutex<()>>,
    compiles: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Default for Turns {
    fn default() -> Self {
        let stripes = || std::iter::repeat_with(Mutex::default).take(STRIPES).collect();
        Self { writes: stripes(), compiles: stripes(), hasher: RandomState::new() }
    }
}

impl Turns {
    pub(super) async fn to_compile(&self, tenant: &str) -> Option<MutexGuard<'_, ()>> {
        self.take(&self.compiles, tenant).await
    }

    async fn to_write(&self, key: impl Hash) -> Result<Option<MutexGuard<'_, ()>>, Fault> {
        tokio::time::timeout(LONGEST_WAIT_FOR_A_TURN, self.take(&self.writes, key))
            .await
            .map_err(|_| limits::too_contended())
    }

    async fn take<'a>(&self, stripes: &'a [Mutex<()>], key: impl Hash) -> Option<MutexGuard<'a, ()>> {
        Some(stripes.get(self.hasher.hash_one(key) as usize % STRIPES)?.lock().await)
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
        let _turn = self.turns.to_write((who.tenant(), id)).await?;
        for _ in 0..limits::ATTEMPTS {
            let (snapshot, now) = self.admitted(who, id).await?;
            let mut session = StoredSession::clone(&snapshot.session.stored);
            session.grants.retain(|grant| grant.is_live(now));
            let outcome = edit(&mut session, &snapshot, now)?;
            if session == *snapshot.session.stored
                || self.store.swap_session(who.tenant(), id, snapshot.session.stamp, stored::stamp(&session)?).await?
            {
                return Ok(outcome);
            }
            back_off().await;
        }
        Err(limits::too_contended())
    }

    /// As [`Self::update_session`], for the tenant.
    pub async fn update_tenant(
        &self,
        name: &str,
        edit: impl Fn(&mut StoredTenant) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let _turn = self.turns.to_write(name).await?;
        for _ in 0..limits::ATTEMPTS {
            let current = self.load_tenant(name).await?;
            let mut tenant = current.stored.clone();
            edit(&mut tenant)?;
            if tenant == current.stored || self.store.swap_tenant(name, current.stamp, stored::stamp(&tenant)?).await? {
                return Ok(());
            }
            back_off().await;
        }
        Err(limits::too_contended())
    }
}

async fn back_off() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..=LONGEST_BACKOFF_MILLIS))).await;
}
