//! Leases on Redis.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use async_trait::async_trait;
use redis::{Script, ScriptInvocation};
use skillgate_store::{Keys, script};

use super::{RedisStore, millis, on_ring};
use crate::live::store::{Holder, Lease, LeaseStore, SessionKey, Stored};

static LEASE: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("lease.lua")]));

/// The holder's id and URL, the milliseconds left, and the work.
type RawLease = (Option<String>, String, u64, BTreeMap<String, String>);

fn lease((id, url, left, work): RawLease) -> Lease {
    Lease {
        holder: id.map(|id| Holder { id, url }),
        left: Duration::from_millis(left),
        work,
    }
}

fn lease_key(session: &SessionKey) -> String {
    Keys::of(&session.tenant).lease(&session.instance)
}

impl RedisStore {
    fn on_lease(
        &self,
        session: &SessionKey,
        operation: &str,
        holder_id: &str,
    ) -> ScriptInvocation<'static> {
        let mut script = LEASE.key(lease_key(session));
        script.arg((operation, holder_id, self.session_ttl()));
        script
    }
}

#[async_trait]
impl LeaseStore for RedisStore {
    async fn lease(&self, session: &SessionKey) -> Stored<Lease> {
        self.redis
            .run(&self.on_lease(session, "read", ""))
            .await
            .map(lease)
    }

    async fn claim(&self, session: &SessionKey, holder: &Holder, term: Duration) -> Stored<Lease> {
        self.redis
            .run(
                self.on_lease(session, "claim", &holder.id)
                    .arg((millis(term), &holder.url)),
            )
            .await
            .map(lease)
    }

    async fn renew(&self, session: &SessionKey, holder_id: &str, term: Duration) -> Stored<bool> {
        self.redis
            .run(self.on_lease(session, "renew", holder_id).arg(millis(term)))
            .await
    }

    async fn shorten(&self, session: &SessionKey, holder_id: &str, limit: Duration) -> Stored<()> {
        let limit = if limit.is_zero() { 0 } else { millis(limit) };
        self.redis
            .run(self.on_lease(session, "shorten", holder_id).arg(limit))
            .await
    }

    async fn begin_work(
        &self,
        session: &SessionKey,
        holder_id: &str,
        id: &str,
        text: &str,
    ) -> Stored<bool> {
        self.redis
            .run(
                self.on_lease(session, "begin_work", holder_id)
                    .arg((id, text)),
            )
            .await
    }

    async fn end_work(&self, session: &SessionKey, id: &str, event: Option<&str>) -> Stored<bool> {
        let mut script = on_ring(&self.redis, session, "end_work");
        script.key(lease_key(session)).arg(id);
        if let Some(event) = event {
            self.add_event(&mut script, session, event);
        }
        self.redis.run(&script).await
    }
}
