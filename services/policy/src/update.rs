//! Changes stored state: read, edit, and swap if nobody else got there first.

use std::time::Duration;

use skillgate_proto::stored::{StoredSession, StoredTenant};
use skillgate_wire::{ErrorCode, Fault, Principal};

use crate::{
    audit::{Author, changes, mirror},
    limits,
    state::{Snapshot, State, Tenant, stored},
    store::Stamp,
};

const LONGEST_BACKOFF_MILLIS: u64 = 20;

impl State {
    /// `edit` gets the current state and the store's clock, and may run more than once. If it
    /// fails, nothing changes.
    pub async fn update_session<T>(
        &self,
        who: &Principal,
        id: &str,
        edit: impl Fn(&mut StoredSession, &Snapshot, u64) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.locks
            .write((who.tenant(), id), self.swap_session(who, id, edit))
            .await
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
            let outcome = unless_refused(edit(&mut session, &snapshot, now))?;
            let stamp = snapshot.session.stamp;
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
        self.locks
            .write(who.tenant(), self.swap_tenant(who, edit))
            .await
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
                self.store
                    .replicate(who.tenant(), None, current.stamp)
                    .await?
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
        if found
            .as_ref()
            .is_err_and(|fault| fault.code == ErrorCode::SessionNotFound)
            && !self
                .store
                .replicate(who.tenant(), Some(id), Stamp::NONE)
                .await?
        {
            // It is another's, or a failover has just brought it back.
            found = self.admitted(who, id).await;
        }
        Ok(found?.0)
    }
}

/// Keeps the faults that a repeated request gets when its first try made the change. Like a
/// success, they tell the caller that it is made, and so must wait for the store's replicas.
fn unless_refused<T>(outcome: Result<T, Fault>) -> Result<Result<T, Fault>, Fault> {
    match outcome {
        Err(fault)
            if !matches!(
                fault.code,
                ErrorCode::GrantNotFound | ErrorCode::RevisionMismatch
            ) =>
        {
            Err(fault)
        }
        outcome => Ok(outcome),
    }
}

async fn back_off() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(
        ..=LONGEST_BACKOFF_MILLIS,
    )))
    .await;
}

impl State {
    /// False if the session has changed since `old`.
    async fn commit_session(
        &self,
        who: &Principal,
        old: &Snapshot,
        new: &StoredSession,
        now: u64,
    ) -> Result<bool, Fault> {
        let view = &old.session;
        let version = stored::stamp(new)?;
        let records = changes::of_session(
            Author::new(who, &old.tenant),
            &view.stored,
            new,
            view.context.mode,
            now,
        );
        let swapped = self
            .store
            .swap_and_record(who.tenant(), Some(&new.id), view.stamp, version, &records)
            .await?;
        if swapped {
            mirror::show(who, &old.tenant, records);
        }
        Ok(swapped)
    }

    /// False if the tenant has changed since `old`.
    async fn commit_tenant(
        &self,
        who: &Principal,
        old: &Tenant,
        new: &StoredTenant,
    ) -> Result<bool, Fault> {
        let version = stored::stamp(new)?;
        let records = changes::of_tenant(
            Author::new(who, old).giving(version.stamp),
            &old.stored,
            new,
        );
        let swapped = self
            .store
            .swap_and_record(who.tenant(), None, old.stamp, version, &records)
            .await?;
        if swapped {
            mirror::show(who, old, records);
        }
        Ok(swapped)
    }
}
