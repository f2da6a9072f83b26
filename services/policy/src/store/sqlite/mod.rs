//! The store on SQLite. It behaves as the Redis one does.

mod log;
mod sessions;

use async_trait::async_trait;
use rusqlite::params;
use skillgate_store::{Access, Result, Sqlite, Transaction};

use self::sessions::Opening;
use super::{
    Change, Confirmation, Creation, Identity, Listed, LogEntry, LogPosition, NewSession, Newer,
    PolicyStore, Retention, Seen, Stamp, Stamped,
};

pub struct SqliteStore {
    sqlite: Sqlite,
    retention: Retention,
}

impl SqliteStore {
    pub fn new(sqlite: Sqlite, retention: Retention) -> Self {
        Self { sqlite, retention }
    }

    /// Runs `work` on one tenant's rows.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        tenant: &str,
        work: impl FnOnce(&Rows<'_>) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (tenant, retention) = (tenant.to_owned(), self.retention);
        let scoped = move |sql: &Transaction<'_>| {
            work(&Rows {
                sql,
                tenant: &tenant,
                retention,
            })
        };
        self.sqlite.run(access, scoped).await
    }
}

struct Rows<'a> {
    sql: &'a Transaction<'a>,
    tenant: &'a str,
    retention: Retention,
}

impl Rows<'_> {
    fn tenant_stamp(&self) -> rusqlite::Result<Stamp> {
        let sql = "SELECT stamp FROM tenants WHERE name = ?";
        let stamp = self.sql.value(sql, [self.tenant])?;
        Ok(stamp.map_or(Stamp::NONE, Stamp::from_bytes))
    }

    fn tenant_since(&self, seen: Stamp) -> rusqlite::Result<Change> {
        let stamp = self.tenant_stamp()?;
        if stamp == seen {
            return Ok(Change::Same);
        }
        let sql = "SELECT body FROM tenants WHERE name = ?";
        Ok(changed(stamp, self.sql.value(sql, [self.tenant])?))
    }

    fn swap_tenant(&self, expected: Stamp, new: &Stamped) -> rusqlite::Result<bool> {
        let holds = self.tenant_stamp()? == expected;
        if holds {
            let sql = "INSERT OR REPLACE INTO tenants VALUES (?, ?, ?)";
            self.sql
                .execute(sql, params![self.tenant, new.stamp.as_bytes(), &*new.body])?;
        }
        Ok(holds)
    }
}

fn changed(stamp: Stamp, body: Option<Vec<u8>>) -> Change {
    body.map_or(Change::Gone, |body| {
        Change::To(Stamped {
            stamp,
            body: body.into(),
        })
    })
}

/// A change of rights always comes with a record. Other changes need not outlast a loss of power.
fn access_for(records: &[Vec<u8>]) -> Access {
    if records.is_empty() {
        Access::Write
    } else {
        Access::Durable
    }
}

/// SQLite's integers are signed.
fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[async_trait]
impl PolicyStore for SqliteStore {
    async fn confirm(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: &[Vec<u8>],
    ) -> Result<Confirmation> {
        let sessions = seen.sessions.iter();
        let sessions: Vec<_> = sessions.map(|&(id, stamp)| (id.into(), stamp)).collect();
        let (tenant_stamp, valid_until, renew) = (seen.tenant, seen.valid_until, seen.renew);
        let access = if renew || !records.is_empty() {
            Access::Write
        } else {
            Access::Read
        };
        let records = records.to_vec();
        self.run(access, tenant, move |rows| {
            let now = rows.sql.now.cast_unsigned();
            let newer = Newer {
                tenant: rows.tenant_since(tenant_stamp)?,
                sessions: rows.sessions_since(&sessions, renew)?,
            };
            let holds = newer.tenant == Change::Same
                && newer.sessions.iter().all(|change| *change == Change::Same)
                && valid_until.is_none_or(|valid_until| now < valid_until);
            if holds {
                rows.append(&records)?;
            }
            Ok(Confirmation {
                now,
                newer: (!holds).then_some(newer),
            })
        })
        .await
    }

    async fn swap_and_record(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: &[Vec<u8>],
    ) -> Result<bool> {
        let (session, records) = (session.map(str::to_owned), records.to_vec());
        self.run(access_for(&records), tenant, move |rows| {
            let swapped = match &session {
                Some(id) => rows.swap_session(id, expected, &new)?,
                None => rows.swap_tenant(expected, &new)?,
            };
            if swapped {
                rows.append(&records)?;
            }
            Ok(swapped)
        })
        .await
    }

    async fn create_and_record(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: &[Vec<u8>],
        limit: usize,
    ) -> Result<Creation> {
        let (opening, records) = (Opening::from(session), records.to_vec());
        self.run(access_for(&records), tenant, move |rows| {
            let creation = rows.create(&opening, rows.retention.sessions.min(limit))?;
            if creation == Creation::Created {
                rows.append(&records)?;
            }
            Ok(creation)
        })
        .await
    }

    async fn close_session(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>> {
        let (id, instance) = (session.id.to_owned(), session.instance.to_owned());
        self.run(Access::Durable, tenant, move |rows| {
            rows.close(&id, &instance)
        })
        .await
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>> {
        let before = before.map(str::to_owned);
        self.run(Access::Read, tenant, move |rows| {
            rows.list(before.as_deref(), count)
        })
        .await
    }

    async fn read_log_after(
        &self,
        tenant: &str,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.run(Access::Read, tenant, move |rows| {
            rows.read_after(after, count)
        })
        .await
    }

    async fn read_log(
        &self,
        tenant: &str,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.run(Access::Read, tenant, move |rows| {
            rows.read_before(before, since, count)
        })
        .await
    }
}
