//! The store for one process. It behaves as the Redis one does, and forgets everything on exit.

mod log;
mod sessions;

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use log::Log;
use parking_lot::Mutex;
use sessions::Sessions;
use skillgate_store::{Memory, Result};
use skillgate_wire::clock::now_millis;

use super::{
    Change, Confirmation, Creation, Identity, Listed, LogEntry, LogPosition, NewSession, Newer,
    PolicyStore, Retention, Seen, Stamp, Stamped,
};

pub struct MemoryStore {
    tenants: Mutex<HashMap<Arc<str>, Tenant>>,
    kept: Memory,
    retention: Retention,
}

#[derive(Default)]
struct Tenant {
    stored: Option<Stamped>,
    sessions: Sessions,
    log: Log,
}

impl MemoryStore {
    /// `kept` holds the other services' values that live as long as a session.
    pub fn new(kept: Memory, retention: Retention) -> Self {
        Self {
            tenants: Mutex::default(),
            kept,
            retention,
        }
    }

    fn with<T>(&self, tenant: &str, work: impl FnOnce(&mut Tenant, u64) -> T) -> Result<T> {
        let mut tenants = self.tenants.lock();
        let now = now_millis();
        if let Some(known) = tenants.get_mut(tenant) {
            known.sessions.expire(now);
            return Ok(work(known, now));
        }
        // A forged token may name any tenant, so reading must not leave one behind.
        let mut new = Tenant::default();
        let outcome = work(&mut new, now);
        if new.stored.is_some() || !new.sessions.is_empty() || !new.log.is_empty() {
            tenants.insert(tenant.into(), new);
        }
        Ok(outcome)
    }
}

#[async_trait]
impl PolicyStore for MemoryStore {
    async fn confirm(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: &[Vec<u8>],
    ) -> Result<Confirmation> {
        // Yield as a Redis round trip would, so that other checks are decided while the engine's
        // code is still in the CPU cache.
        if !records.is_empty() {
            tokio::task::yield_now().await;
        }
        self.with(tenant, |tenant, now| {
            let change = |stored: Option<&Stamped>, stamp| match stored {
                Some(stored) if stored.stamp == stamp => Change::Same,
                Some(stored) => Change::To(stored.clone()),
                None => Change::Gone,
            };
            let newer = Newer {
                tenant: match (&tenant.stored, seen.tenant) {
                    (None, Stamp::NONE) => Change::Same,
                    (stored, stamp) => change(stored.as_ref(), stamp),
                },
                sessions: seen
                    .sessions
                    .iter()
                    .map(|(id, stamp)| change(tenant.sessions.stored(id), *stamp))
                    .collect(),
            };

            let lifetime = self.retention.session;
            if seen.renew
                && !newer.sessions.contains(&Change::Gone)
                && let Some((id, _)) = seen.sessions.first()
                && tenant.sessions.needs_renewal(id, now, lifetime)
            {
                for (id, _) in &seen.sessions {
                    tenant.sessions.renew(id, now, lifetime, &self.kept);
                }
            }

            let unchanged = newer
                .sessions
                .iter()
                .chain([&newer.tenant])
                .all(|change| *change == Change::Same);
            if !unchanged
                || seen
                    .valid_until
                    .is_some_and(|valid_until| now >= valid_until)
            {
                return Confirmation {
                    now,
                    newer: Some(newer),
                };
            }
            tenant.log.append(records, now, &self.retention);
            Confirmation { now, newer: None }
        })
    }

    async fn swap_and_record(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: &[Vec<u8>],
    ) -> Result<bool> {
        self.with(tenant, |tenant, now| {
            let swapped = match session {
                Some(id) => tenant.sessions.swap(id, expected, new),
                None => {
                    let stamp = tenant.stored.as_ref().map_or(Stamp::NONE, |old| old.stamp);
                    if stamp == expected {
                        tenant.stored = Some(new);
                    }
                    stamp == expected
                }
            };
            if swapped {
                tenant.log.append(records, now, &self.retention);
            }
            swapped
        })
    }

    async fn create_and_record(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: &[Vec<u8>],
        limit: usize,
    ) -> Result<Creation> {
        self.with(tenant, |tenant, now| {
            let limit = self.retention.sessions.min(limit);
            let creation = tenant
                .sessions
                .create(session, limit, self.retention.descendants);
            if creation == Creation::Created {
                tenant.log.append(records, now, &self.retention);
                for member in session.ancestors.iter().chain([&session.identity]) {
                    tenant
                        .sessions
                        .renew(member.id, now, self.retention.session, &self.kept);
                }
            }
            creation
        })
    }

    async fn close_session(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>> {
        self.with(tenant, |tenant, _| tenant.sessions.close(session))
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>> {
        self.with(tenant, |tenant, _| tenant.sessions.list(before, count))
    }

    async fn read_log_after(
        &self,
        tenant: &str,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.with(tenant, |tenant, _| tenant.log.read_after(after, count))
    }

    async fn read_log(
        &self,
        tenant: &str,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.with(tenant, |tenant, _| tenant.log.read(before, since, count))
    }
}
