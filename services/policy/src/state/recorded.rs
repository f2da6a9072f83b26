//! Writes that go into the store together with their records.

use skillgate_wire::{Fault, Principal};

use super::{
    Snapshot, State, Tenant,
    stored::{self, StoredSession, StoredTenant},
};
use crate::audit::{Author, changes, mirror};

impl State {
    /// False if the session has changed since `old`.
    pub(super) async fn commit_session(
        &self,
        who: &Principal,
        old: &Snapshot,
        new: &StoredSession,
        now: u64,
    ) -> Result<bool, Fault> {
        let (view, version) = (&old.session, stored::stamp(new)?);
        let records = changes::of_session(Author::new(who, &old.tenant), &view.stored, new, view.context.mode, now);
        let swapped = self.store.swap_and_record(who.tenant(), Some(&new.id), view.stamp, version, &records).await?;
        if swapped {
            mirror::show(who, &old.tenant, records);
        }
        Ok(swapped)
    }

    /// False if the tenant has changed since `old`.
    pub(super) async fn commit_tenant(&self, who: &Principal, old: &Tenant, new: &StoredTenant) -> Result<bool, Fault> {
        let version = stored::stamp(new)?;
        let records = changes::of_tenant(Author::new(who, old).giving(version.stamp), &old.stored, new);
        let swapped = self.store.swap_and_record(who.tenant(), None, old.stamp, version, &records).await?;
        if swapped {
            mirror::show(who, old, records);
        }
        Ok(swapped)
    }
}
