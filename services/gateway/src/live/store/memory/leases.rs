//! Leases in this process.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use async_trait::async_trait;

use super::MemoryStore;
use crate::live::store::{GatewayStore, Holder, Lease, LeaseStore, SessionKey, Stored};

#[derive(Default)]
pub struct Record {
    held: Option<(Holder, Instant)>,
    work: BTreeMap<String, String>,
}

impl Record {
    /// Unfinished work outlasts its lease by the session's TTL.
    pub fn is_kept(&self, session_ttl: Duration) -> bool {
        let extra = if self.work.is_empty() {
            Duration::ZERO
        } else {
            session_ttl
        };
        self.held
            .as_ref()
            .is_some_and(|(_, until)| *until + extra > Instant::now())
    }

    fn lease(&self) -> Lease {
        let now = Instant::now();
        let held = self.held.as_ref().filter(|(_, until)| *until > now);
        Lease {
            holder: held.map(|(holder, _)| holder.clone()),
            left: held.map_or(Duration::ZERO, |(_, until)| *until - now),
            work: self.work.clone(),
        }
    }

    /// When the lease ends, if that holder has it.
    fn until(&mut self, holder_id: &str) -> Option<&mut Instant> {
        let (holder, until) = self.held.as_mut()?;
        (holder.id == holder_id && *until > Instant::now()).then_some(until)
    }
}

impl MemoryStore {
    fn with_lease<T>(
        &self,
        session: &SessionKey,
        work: impl FnOnce(&mut Record) -> T,
    ) -> Stored<T> {
        let mut state = self.state();
        let is_kept = |record: &Record| record.is_kept(self.retention.session.renewed());
        let mut record = state
            .leases
            .remove(session)
            .filter(is_kept)
            .unwrap_or_default();
        let outcome = work(&mut record);
        if is_kept(&record) {
            state.leases.insert(session.clone(), record);
        }
        Ok(outcome)
    }
}

#[async_trait]
impl LeaseStore for MemoryStore {
    async fn lease(&self, session: &SessionKey) -> Stored<Lease> {
        self.with_lease(session, |record| record.lease())
    }

    async fn claim(&self, session: &SessionKey, holder: &Holder, term: Duration) -> Stored<Lease> {
        self.with_lease(session, |record| {
            if record.lease() == Lease::default() {
                record.held = Some((holder.clone(), Instant::now() + term));
            }
            record.lease()
        })
    }

    async fn renew(&self, session: &SessionKey, holder_id: &str, term: Duration) -> Stored<bool> {
        self.with_lease(session, |record| {
            record
                .until(holder_id)
                .map(|until| *until = Instant::now() + term)
                .is_some()
        })
    }

    async fn shorten(&self, session: &SessionKey, holder_id: &str, limit: Duration) -> Stored<()> {
        self.with_lease(session, |record| {
            if let Some(until) = record.until(holder_id) {
                *until = (Instant::now() + limit).min(*until);
            }
        })
    }

    async fn begin_work(
        &self,
        session: &SessionKey,
        holder_id: &str,
        id: &str,
        text: &str,
    ) -> Stored<bool> {
        self.with_lease(session, |record| {
            let is_holder = record.until(holder_id).is_some();
            if is_holder {
                record.work.insert(id.to_owned(), text.to_owned());
            }
            is_holder
        })
    }

    async fn end_work(&self, session: &SessionKey, id: &str, event: Option<&str>) -> Stored<bool> {
        let has_ended = self.with_lease(session, |record| record.work.remove(id).is_some())?;
        if let Some(event) = event.filter(|_| has_ended) {
            self.append(session, event).await?;
        }
        Ok(has_ended)
    }
}
