//! The cache of compiled state, and the protocol that keeps it from ever giving a stale answer.

mod cache;
mod locks;
mod operator;
mod snapshot;
pub mod stored;
mod tenant;
mod view;
mod witness;

use std::sync::Arc;

use cache::SessionCache;
use locks::Locks;
use operator::Operators;
use prost::Message;
use quick_cache::sync::Cache;
use skillgate_config::LiveConfig;
use skillgate_proto::stored::{StoredSession, StoredTenant};
use skillgate_store::StoreError;
use skillgate_wire::{Fault, Principal, Result, off_thread_if};
pub use snapshot::Snapshot;
pub use tenant::{Obstacle, Tenant};
pub use view::{View, source_of};
pub use witness::Witness;

use crate::{
    limits,
    store::{Change, Newer, PolicyStore, Records, Seen, Stamp},
};

const CACHED_TENANTS: usize = 4_096;
/// A body above this is compiled off the async workers.
const LARGE_BODY_BYTES: usize = 16 << 10;

pub struct State {
    pub live: LiveConfig,
    operators: Arc<Operators>,
    pub store: Arc<dyn PolicyStore>,
    tenants: Cache<String, Arc<Tenant>>,
    sessions: SessionCache,
    pub locks: Locks,
    pub witness: Option<Witness>,
}

pub enum Confirmed {
    Recorded,
    /// Another sending of the request was recorded instead. This is the text of its receipt.
    Earlier(String),
    /// Nothing was recorded. This is the snapshot to decide on instead.
    Stale(Snapshot),
}

/// Whether a read counts as a use of the session.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Renews,
    Passive,
}

impl State {
    pub fn new(live: LiveConfig, store: Arc<dyn PolicyStore>, witness: Option<Witness>) -> Self {
        Self {
            sessions: SessionCache::new(live.get().policy_cache_mib << 20),
            operators: Arc::new(Operators::new(live.clone())),
            live,
            store,
            tenants: skillgate_wire::cache(CACHED_TENANTS),
            locks: Locks::default(),
            witness,
        }
    }

    /// The newest version of the tenant that the store is known to have held.
    pub fn newest_version(&self, tenant: &str) -> u64 {
        self.witness
            .as_ref()
            .map_or(0, |witness| witness.newest(tenant))
    }

    pub async fn catch_up_on_versions(&self) -> Result<()> {
        if let Some(witness) = &self.witness {
            witness.catch_up().await;
            witness.refuse_if_restoring()?;
        }
        Ok(())
    }

    /// The cached snapshot, unconfirmed.
    pub fn cached(&self, tenant_name: &str, id: &str) -> Option<Snapshot> {
        let tenant = self.compiled_tenant(tenant_name)?;
        let session = self.sessions.get(tenant_name, id)?;
        (session.tenant_version == tenant.version()).then_some(Snapshot { tenant, session })
    }

    /// Appends `records` if `snapshot` still holds.
    pub async fn confirm(
        &self,
        tenant_name: &str,
        snapshot: &Snapshot,
        records: Records<'_>,
    ) -> Result<Confirmed> {
        if self.witness.as_ref().is_some_and(|it| it.is_stale()) {
            Box::pin(self.catch_up_on_versions()).await?;
        }
        if snapshot.tenant.stored_version() < self.newest_version(tenant_name) {
            Box::pin(self.refuse_if_lost(tenant_name)).await?;
        }
        let confirmation = self
            .store
            .confirm(tenant_name, &snapshot.seen(), records)
            .await?;
        let Some(newer) = confirmation.newer else {
            return Ok(confirmation
                .earlier
                .map_or(Confirmed::Recorded, Confirmed::Earlier));
        };
        // Boxed to keep this future small for the usual check, which finds nothing changed.
        Box::pin(self.successor(tenant_name, snapshot, newer, confirmation.now))
            .await
            .map(Confirmed::Stale)
    }

    async fn successor(
        &self,
        tenant_name: &str,
        snapshot: &Snapshot,
        newer: Newer,
        now: u64,
    ) -> Result<Snapshot> {
        let id = &snapshot.session.stored.id;
        let known = snapshot.session.lineage().cloned().map(Some).collect();
        let tenant = Some(snapshot.tenant.clone());
        match self
            .catch_up(tenant_name, id, tenant, known, newer, now)
            .await?
        {
            Ok(snapshot) => Ok(snapshot),
            Err(_) => Ok(self.load(tenant_name, id, Use::Renews).await?.0),
        }
    }

    /// The session as it is now, if `who` may use it, and the store's clock.
    pub async fn admitted(&self, who: &Principal, id: &str) -> Result<(Snapshot, u64)> {
        let (snapshot, now) = self.load(who.tenant(), id, Use::Renews).await?;
        snapshot.admit(who)?;
        snapshot.tenant.admit(who).map(|()| (snapshot, now))
    }

    /// As [`Self::admitted`], and also for a blocked subject: its checks get a deny that is
    /// recorded, and it may close its sessions.
    pub async fn reachable(&self, who: &Principal, id: &str) -> Result<Snapshot> {
        let (snapshot, _) = self.load(who.tenant(), id, Use::Renews).await?;
        snapshot.admit(who).map(|()| snapshot)
    }

    /// The caller's tenant as it is now, unless that refuses the caller.
    pub async fn admitted_tenant(&self, who: &Principal) -> Result<Arc<Tenant>> {
        let tenant = self.load_tenant(who.tenant()).await?;
        tenant.admit(who).map(|()| tenant)
    }

    /// Those that this replica has served lately.
    pub fn cached_tenants(&self) -> Vec<String> {
        let config = self.live.get();
        let names = self.tenants.iter().map(|(name, _)| name);
        names.filter(|name| !config.is_deleted(name)).collect()
    }

    /// The session as it is now, and the store's clock.
    pub async fn load(&self, tenant_name: &str, id: &str, usage: Use) -> Result<(Snapshot, u64)> {
        if id.len() > limits::NAME_BYTES {
            return Err(Fault::session_not_found(id));
        }
        let cached = self.sessions.get(tenant_name, id);
        let mut ids = cached.map_or_else(|| vec![id.to_owned()], |view| lineage_ids(&view.stored));
        for _ in 0..limits::ATTEMPTS {
            let tenant = self.compiled_tenant(tenant_name);
            let known: Vec<_> = ids
                .iter()
                .map(|id| self.sessions.get(tenant_name, id))
                .collect();
            let stamps = known
                .iter()
                .map(|view| view.as_ref().map_or(Stamp::NONE, |view| view.stamp));
            let seen = Seen {
                tenant: tenant.as_ref().map_or(Stamp::NONE, |tenant| tenant.stamp),
                sessions: ids.iter().map(String::as_str).zip(stamps).collect(),
                valid_until: None,
                renew: usage == Use::Renews,
            };
            let confirmation = self
                .store
                .confirm(tenant_name, &seen, Records::NONE)
                .await?;
            let unchanged = || Newer {
                tenant: Change::Same,
                sessions: vec![Change::Same; ids.len()],
            };
            let newer = confirmation.newer.unwrap_or_else(unchanged);
            match self
                .catch_up(tenant_name, id, tenant, known, newer, confirmation.now)
                .await?
            {
                Ok(snapshot) => return Ok((snapshot, confirmation.now)),
                // These ancestors were just read, so one has ended, and its descendants with it.
                Err(MustRead(lineage)) if lineage == ids => {
                    return Err(Fault::session_not_found(id));
                }
                Err(MustRead(lineage)) => ids = lineage,
            }
        }
        Err(limits::too_contended())
    }

    pub async fn load_tenant(&self, name: &str) -> Result<Arc<Tenant>> {
        let known = self.compiled_tenant(name);
        let stamp = known.as_ref().map_or(Stamp::NONE, |tenant| tenant.stamp);
        let seen = Seen::of_tenant(stamp);
        let newer = self.store.confirm(name, &seen, Records::NONE).await?.newer;
        self.current_tenant(
            name,
            known,
            newer.map_or(Change::Same, |newer| newer.tenant),
        )
        .await
    }

    pub fn forget(&self, tenant_name: &str, id: &str) {
        self.sessions.remove(tenant_name, id);
    }

    /// The cached tenant, unless it was compiled before the last reload.
    fn compiled_tenant(&self, name: &str) -> Option<Arc<Tenant>> {
        self.tenants
            .get(name)
            .filter(|tenant| self.operators.is_current(&tenant.operator))
    }

    async fn current_tenant(
        &self,
        name: &str,
        known: Option<Arc<Tenant>>,
        change: Change,
    ) -> Result<Arc<Tenant>> {
        let stored = match (change, known) {
            (Change::Same, Some(known)) => return Ok(known),
            (Change::To(stored), _) => Some(stored),
            _ => None,
        };
        let stamp = stored.as_ref().map_or(Stamp::NONE, |stored| stored.stamp);
        // Every check in flight learns of a change at once. One compiles it, and the others find it
        // cached.
        let _turn = self.locks.compile_lock(name).await;
        if let Some(compiled) = self
            .compiled_tenant(name)
            .filter(|tenant| tenant.stamp == stamp)
        {
            return Ok(compiled);
        }
        let operators = self.operators.clone();
        let owned_name = name.to_owned();
        let tenant = off_thread_if(true, move || {
            let stored: StoredTenant = stored
                .map(|stored| stored::decode(&stored.body))
                .transpose()?
                .unwrap_or_default();
            Tenant::compile(operators.current(), &owned_name, stamp, stored).map(Arc::new)
        });
        let tenant = tenant.await?;
        if let Some(witness) = &self.witness {
            witness.saw(name, tenant.stored_version());
        }
        self.tenants.insert(name.to_owned(), tenant.clone());
        Ok(tenant)
    }

    /// Applies what the store returned to what was `known`, nearest session first.
    async fn catch_up(
        &self,
        tenant_name: &str,
        id: &str,
        tenant: Option<Arc<Tenant>>,
        known: Vec<Option<Arc<View>>>,
        newer: Newer,
        now: u64,
    ) -> Result<Result<Snapshot, MustRead>> {
        let mut lineage = Vec::new();
        for (change, known) in newer.sessions.into_iter().zip(known) {
            match (change, known) {
                (Change::To(new), _) => {
                    lineage.push((new.stamp, Arc::new(stored::decode(&new.body)?)))
                }
                (Change::Same, Some(known)) => lineage.push((known.stamp, known.stored.clone())),
                _ => break,
            }
        }
        let Some((_, session)) = lineage.first() else {
            self.forget(tenant_name, id);
            return Err(Fault::session_not_found(id));
        };
        let instances = lineage
            .iter()
            .skip(1)
            .map(|(_, ancestor)| &ancestor.instance);
        if !instances.eq(session.ancestors.iter().map(|ancestor| &ancestor.instance)) {
            return Ok(Err(MustRead(lineage_ids(session))));
        }

        let tenant = self
            .current_tenant(tenant_name, tenant, newer.tenant)
            .await?;
        let mut view: Option<Arc<View>> = None;
        for stored in lineage.into_iter().rev() {
            view = Some(
                self.current_view(tenant_name, &tenant, stored, view, now)
                    .await?,
            );
        }
        let view =
            view.ok_or_else(|| StoreError::Corrupt("a session without a lineage".to_owned()))?;
        Ok(Ok(Snapshot {
            tenant,
            session: view,
        }))
    }

    async fn current_view(
        &self,
        tenant_name: &str,
        tenant: &Arc<Tenant>,
        (stamp, stored): (Stamp, Arc<StoredSession>),
        parent: Option<Arc<View>>,
        now: u64,
    ) -> Result<Arc<View>> {
        let reusable = self.sessions.get(tenant_name, &stored.id).filter(|view| {
            (view.stamp, view.tenant_version) == (stamp, tenant.version())
                && view.parent.as_ref().map(Arc::as_ptr) == parent.as_ref().map(Arc::as_ptr)
                && view.valid_until.is_none_or(|valid_until| now < valid_until)
        });
        if let Some(view) = reusable {
            return Ok(view);
        }

        let tenant = Arc::clone(tenant);
        let large = stored.encoded_len() > LARGE_BODY_BYTES;
        let view = off_thread_if(large, move || {
            View::compile(&tenant, stamp, stored, parent, now)
        })
        .await?;
        let view = Arc::new(view);
        self.sessions.insert(tenant_name, view.clone());
        Ok(view)
    }
}

/// The session has other ancestors than were read. These are the ids to read.
struct MustRead(Vec<String>);

fn lineage_ids(session: &StoredSession) -> Vec<String> {
    std::iter::once(&session.id)
        .chain(session.ancestors.iter().map(|ancestor| &ancestor.id))
        .cloned()
        .collect()
}
