//! Leases. A session's key holds its whole record.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skillgate_store::{Access, Keys, Transaction};

use super::{Json, SqliteStore, rings};
use crate::live::store::{Holder, Lease, LeaseStore, SessionKey, Stored};

/// Stored data: members may be added, but never renamed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    holder: String,
    url: String,
    /// The opening of the store under which it was claimed.
    opening: String,
    until: i64,
    work: BTreeMap<String, String>,
}

impl Record {
    fn lease(&self, now: i64) -> Lease {
        let holder = Holder {
            id: self.holder.clone(),
            url: self.url.clone(),
        };
        Lease {
            holder: (self.until > now).then_some(holder),
            left: time_until(self.until, now),
            work: self.work.clone(),
        }
    }

    fn is_held_by(&self, holder_id: &str, now: i64) -> bool {
        self.holder == holder_id && self.until > now
    }
}

fn time_until(then: i64, now: i64) -> Duration {
    Duration::from_millis(then.saturating_sub(now).try_into().unwrap_or(0))
}

impl SqliteStore {
    async fn with_lease<T: Send + 'static>(
        &self,
        session: &SessionKey,
        work: impl FnOnce(&mut Record, &Transaction<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Stored<T> {
        let key = Keys::of(&session.tenant).lease(&session.instance);
        let (opening, session_ttl) = (self.opening.clone(), self.retention.session.renewed());
        let edit = move |sql: &Transaction<'_>| {
            let mut record: Record = sql.get(&key)?.map(|Json(it)| it).unwrap_or_default();
            // One gateway uses a file at a time, so the holder of any other lease has ended.
            if record.opening != opening {
                (record.opening, record.until) = (opening, 0);
            }
            let before = record.clone();
            let outcome = work(&mut record, sql)?;
            if record != before {
                // Unfinished work outlasts its lease by the session's TTL.
                let extra = session_ttl * u32::from(!record.work.is_empty());
                let ttl = time_until(record.until, sql.now).saturating_add(extra);
                sql.put(&key, Json(record), ttl)?;
            }
            Ok(outcome)
        };
        self.sqlite.run(Access::Write, edit).await
    }
}

#[async_trait]
impl LeaseStore for SqliteStore {
    async fn lease(&self, session: &SessionKey) -> Stored<Lease> {
        self.with_lease(session, |record, sql| Ok(record.lease(sql.now)))
            .await
    }

    async fn claim(&self, session: &SessionKey, holder: &Holder, term: Duration) -> Stored<Lease> {
        let Holder { id, url } = holder.clone();
        self.with_lease(session, move |record, sql| {
            if record.lease(sql.now) == Lease::default() {
                (record.holder, record.url, record.until) = (id, url, sql.after(term));
            }
            Ok(record.lease(sql.now))
        })
        .await
    }

    async fn renew(&self, session: &SessionKey, holder_id: &str, term: Duration) -> Stored<bool> {
        let holder_id = holder_id.to_owned();
        self.with_lease(session, move |record, sql| {
            let holds = record.is_held_by(&holder_id, sql.now);
            if holds {
                record.until = sql.after(term);
            }
            Ok(holds)
        })
        .await
    }

    async fn shorten(&self, session: &SessionKey, holder_id: &str, limit: Duration) -> Stored<()> {
        let holder_id = holder_id.to_owned();
        self.with_lease(session, move |record, sql| {
            if record.is_held_by(&holder_id, sql.now) {
                record.until = record.until.min(sql.after(limit));
            }
            Ok(())
        })
        .await
    }

    async fn begin_work(
        &self,
        session: &SessionKey,
        holder_id: &str,
        id: &str,
        text: &str,
    ) -> Stored<bool> {
        let [holder_id, id, text] = [holder_id, id, text].map(str::to_owned);
        self.with_lease(session, move |record, sql| {
            let holds = record.is_held_by(&holder_id, sql.now);
            if holds {
                record.work.insert(id, text);
            }
            Ok(holds)
        })
        .await
    }

    async fn end_work(&self, session: &SessionKey, id: &str, event: Option<&str>) -> Stored<bool> {
        let (id, event) = (id.to_owned(), event.map(str::to_owned));
        let (ring, retention) = (session.ring(), self.retention);
        let ending = self.with_lease(session, move |record, sql| {
            let has_ended = record.work.remove(&id).is_some();
            if let Some(event) = event.filter(|_| has_ended) {
                rings::append(sql, &ring, &event, &retention)?;
            }
            Ok(has_ended)
        });
        self.waking(session, ending).await
    }
}
