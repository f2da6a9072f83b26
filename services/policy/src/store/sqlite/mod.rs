//! The store on SQLite. It behaves as the Redis one does.

mod log;
mod operator;
mod sessions;

use async_trait::async_trait;
use rusqlite::params;
use skillgate_store::{Access, FREE_GROWTH_BYTES, Log, Quota, Result, Sqlite, Transaction};

use self::{log::Appending, sessions::Opening};
use super::{
    Change, Confirmation, Creation, Extent, Identity, Listed, LogEntry, LogPosition, NewSession,
    Newer, PolicyStore, Records, Retention, Seen, Stamp, Stamped,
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
        let quota = self.sqlite.quotas().of(tenant);
        let (tenant, retention) = (tenant.to_owned(), self.retention);
        let scoped = move |sql: &Transaction<'_>| {
            work(&Rows {
                sql,
                tenant: &tenant,
                retention,
                quota,
            })
        };
        self.sqlite.run(access, scoped).await
    }
}

struct Rows<'a> {
    sql: &'a Transaction<'a>,
    tenant: &'a str,
    quota: Quota,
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
fn access_for(records: Records<'_>) -> Access {
    if records.bodies.is_empty() {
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
        records: Records<'_>,
    ) -> Result<Confirmation> {
        let sessions = seen.sessions.iter();
        let sessions: Vec<_> = sessions.map(|&(id, stamp)| (id.into(), stamp)).collect();
        let (tenant_stamp, valid_until, renew) = (seen.tenant, seen.valid_until, seen.renew);
        let access = if renew || !records.bodies.is_empty() {
            Access::Write
        } else {
            Access::Read
        };
        let records = Appending::from(records);
        self.run(access, tenant, move |rows| {
            let now = rows.sql.now.cast_unsigned();
            let newer = Newer {
                tenant: rows.tenant_since(tenant_stamp)?,
                sessions: rows.sessions_since(&sessions, renew)?,
            };
            let holds = newer.tenant == Change::Same
                && newer.sessions.iter().all(|change| *change == Change::Same)
                && valid_until.is_none_or(|valid_until| now < valid_until);
            Ok(Confirmation {
                earlier: if holds {
                    rows.append_once(&records)?
                } else {
                    None
                },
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
        records: Records<'_>,
    ) -> Result<bool> {
        if let Some(id) = session.map(str::to_owned)
            && let Err(refusal) = self.sqlite.admit(tenant, new.body.len()).await
        {
            let size = self.run(Access::Read, tenant, move |rows| rows.session_size(&id));
            if new.body.len() > size.await? + FREE_GROWTH_BYTES {
                return Err(refusal);
            }
        }
        let access = access_for(records);
        let (session, records) = (session.map(str::to_owned), Appending::from(records));
        self.run(access, tenant, move |rows| {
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
        records: Records<'_>,
        limit: usize,
    ) -> Result<Creation> {
        let kept_keys: usize = session.kept_keys.iter().map(String::len).sum();
        self.sqlite
            .admit(tenant, session.stored.body.len() + kept_keys)
            .await?;
        let access = access_for(records);
        let (opening, records) = (Opening::from(session), Appending::from(records));
        self.run(access, tenant, move |rows| {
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

    async fn tenants(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT tenant FROM log WHERE typeof(tenant) = 'text'";
        let rows = self.sqlite.run(Access::Read, move |it| it.rows(sql, []));
        Ok(rows.await?.into_iter().map(|(tenant,)| tenant).collect())
    }

    async fn log_extent(&self, tenant: &str, log: Log) -> Result<Extent> {
        self.run(Access::Read, tenant, move |rows| rows.extent(log))
            .await
    }

    async fn read_log_after(
        &self,
        tenant: &str,
        log: Log,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.run(Access::Read, tenant, move |rows| {
            rows.read_after(log, after, count)
        })
        .await
    }

    async fn read_log(
        &self,
        tenant: &str,
        log: Log,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.run(Access::Read, tenant, move |rows| {
            rows.read_before(log, before, since, count)
        })
        .await
    }
}
