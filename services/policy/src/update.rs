//! Changes stored state: read, edit, and swap if nobody else got there first.

use std::time::Duration;

use skillgate_proto::stored::{StoredSession, StoredTenant};
use skillgate_wire::{ErrorCode, Principal, Result};

use crate::{
    audit,
    audit::{Author, changes, mirror},
    limits,
    state::{Snapshot, State, Tenant, stored},
    store::{Stamp, Stamped},
};

const LONGEST_BACKOFF_MILLIS: u64 = 20;

impl State {
    /// `edit` gets the current state and the store's clock, and may run more than once. If it
    /// fails, nothing changes.
    pub async fn update_session<T>(
        &self,
        who: &Principal,
        id: &str,
        edit: impl Fn(&mut StoredSession, &Snapshot, u64) -> Result<T>,
    ) -> Result<T> {
        let attempts = async move {
            for _ in 0..limits::ATTEMPTS {
                let (snapshot, now) = self.admitted(who, id).await?;
                let mut session = StoredSession::clone(&snapshot.session.stored);
                session.grants.retain(|grant| grant.is_live(now));
                let outcome = fail_early(edit(&mut session, &snapshot, now))?;
                let Snapshot {
                    tenant,
                    session: old,
                } = &snapshot;
                let holds = if outcome.is_ok() && session != *old.stored {
                    let new = stored::stamp(&session)?;
                    let author = Author::new(who, tenant);
                    let records = changes::of_session(
                        author,
                        tenant,
                        &old.stored,
                        &session,
                        old.context.mode,
                        now,
                    );
                    self.commit(who, tenant, Some(id), old.stamp, new, records)
                        .await?
                } else {
                    self.store
                        .replicate(who.tenant(), Some(id), old.stamp)
                        .await?
                };
                if holds {
                    return outcome;
                }
                back_off().await;
            }
            Err(limits::too_contended())
        };
        self.locks.write((who.tenant(), id), attempts).await
    }

    pub async fn update_tenant(
        &self,
        who: &Principal,
        edit: impl Fn(&mut StoredTenant) -> Result<()>,
    ) -> Result<()> {
        let attempts = async move {
            self.catch_up_on_versions().await?;
            for _ in 0..limits::ATTEMPTS {
                let current = self.load_tenant(who.tenant()).await?;
                let mut tenant = current.stored.clone();
                let outcome = fail_early(edit(&mut tenant))?;
                let holds = if outcome.is_ok() && tenant != current.stored {
                    // A tenant that has lost its rules keeps its version, so it can put them back
                    // while its checks stay refused.
                    let version = current.stored_version();
                    let rises = version >= self.newest_version(who.tenant());
                    tenant.version = tenant.version.max(Some(version + u64::from(rises)));
                    let new = stored::stamp(&tenant)?;
                    // The record bears the new stamp, as later decisions will.
                    let mut author = Author::new(who, &current);
                    author.tenant_stamp = new.stamp;
                    let records = changes::of_tenant(author, &current, &tenant);
                    let swapped = self
                        .commit(who, &current, None, current.stamp, new, records)
                        .await?;
                    if let Some(witness) = self.witness.as_ref().filter(|_| swapped) {
                        witness.saw(who.tenant(), tenant.version());
                        witness.catch_up().await;
                    }
                    swapped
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
        };
        self.locks.write(who.tenant(), attempts).await
    }

    /// False if the session, or the tenant for `None`, has changed since `expected`.
    async fn commit(
        &self,
        who: &Principal,
        tenant: &Tenant,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: Vec<Vec<u8>>,
    ) -> Result<bool> {
        let swapped = self
            .store
            .swap_and_record(
                who.tenant(),
                session,
                expected,
                new,
                audit::of_changes(who, &records),
            )
            .await?;
        if swapped {
            mirror::show(who, tenant, records);
        }
        Ok(swapped)
    }

    /// Reports a session as missing only once the store's replicas have lost it too.
    pub async fn authorize_close(&self, who: &Principal, id: &str) -> Result<Snapshot> {
        let mut found = self.reachable(who, id).await;
        if found
            .as_ref()
            .is_err_and(|fault| fault.is_session_not_found())
            && !self
                .store
                .replicate(who.tenant(), Some(id), Stamp::NONE)
                .await?
        {
            // It belongs to someone else, or a failover has just brought it back.
            found = self.reachable(who, id).await;
        }
        found
    }
}

/// Fails at once, except with the faults that a retry gets when its first try succeeded. Like a
/// success, those imply that the change is made, so they must wait for the store's replicas.
fn fail_early<T>(outcome: Result<T>) -> Result<Result<T>> {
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
