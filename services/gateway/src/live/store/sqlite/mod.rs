//! The gateway's store on SQLite. One gateway uses a file at a time, so it wakes only its own tasks.

mod leases;
mod rings;

use async_trait::async_trait;
use rusqlite::{
    ToSql, params,
    types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use skillgate_store::{Access, Keys, Share, Sqlite, Transaction};

use super::{
    GatewayStore, Head, Listener, Page, Retention, SessionKey, Stored, notifier::Notifier,
};

pub struct SqliteStore {
    sqlite: Sqlite,
    retention: Retention,
    notifier: Notifier,
    /// Random. It tells what this process has leased from what an earlier one left.
    opening: String,
}

/// A value that is stored as JSON.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(target)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(FromSqlError::other)
    }
}

#[derive(Serialize, Deserialize)]
struct Approval {
    body: String,
    is_open: bool,
}

impl SqliteStore {
    pub fn new(sqlite: Sqlite, retention: Retention) -> Self {
        Self {
            sqlite,
            retention,
            notifier: Notifier::default(),
            opening: uuid::Uuid::new_v4().to_string(),
        }
    }

    /// Runs `work` on one key.
    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        key: String,
        work: impl FnOnce(&Transaction<'_>, &str, &Retention) -> rusqlite::Result<T> + Send + 'static,
    ) -> Stored<T> {
        let retention = self.retention;
        self.sqlite
            .run(access, move |sql| work(sql, &key, &retention))
            .await
    }

    /// Wakes the session's readers after a write, even if the caller has given up on it. Their reads
    /// then queue behind the write.
    async fn waking<T>(&self, session: &SessionKey, write: impl Future<Output = T>) -> T {
        struct Wake<'a>(&'a Notifier, &'a str);
        impl Drop for Wake<'_> {
            fn drop(&mut self) {
                self.0.notify(self.1);
            }
        }
        let _wake = Wake(&self.notifier, &session.instance);
        write.await
    }

    /// An open approval and a roster's entries end with the process that renews them.
    fn leased(&self, key: String) -> String {
        format!("{key}:{}", self.opening)
    }
}

/// Makes the client the most recently seen.
fn see(sql: &Transaction<'_>, key: &str, client: &str) -> rusqlite::Result<()> {
    let latest = "SELECT coalesce(max(value), 0) FROM members WHERE key = ?";
    sql.put_member(key, client, sql.value(latest, [key])?.unwrap_or(0_i64) + 1)
}

/// A roster's members hold the time at which they lapse.
fn present(sql: &Transaction<'_>, key: &str) -> rusqlite::Result<Vec<String>> {
    let members = sql.members::<i64>(key)?.into_iter();
    let live = members.filter(|(_, until)| *until > sql.now);
    Ok(live.map(|(name, _)| name).collect())
}

fn is_open(sql: &Transaction<'_>, key: &str) -> rusqlite::Result<bool> {
    Ok(sql.get(key)?.is_some_and(|Json::<Approval>(it)| it.is_open))
}

#[async_trait]
impl GatewayStore for SqliteStore {
    async fn head(&self, session: &SessionKey) -> Stored<Head> {
        self.run(Access::Write, session.ring(), rings::head).await
    }

    async fn append(&self, session: &SessionKey, event: &str) -> Stored<Option<u64>> {
        let tenant = &session.tenant;
        let excess = self
            .sqlite
            .excess(tenant, Share::Events, event.len())
            .await?;
        if excess > 0 {
            // A little more is freed, so that the next events need not come here again.
            let wanted = excess + self.sqlite.quotas().of(tenant).events() / 16;
            let rings = Keys::of(tenant).event_head("");
            self.run(Access::Write, rings, move |sql, rings, _| {
                rings::give_way(sql, rings, wanted)
            })
            .await?;
            self.sqlite.forget_usage(tenant, Share::Events);
        }
        let event = event.to_owned();
        let appending = self.run(Access::Write, session.ring(), move |sql, key, retention| {
            rings::append(sql, key, &event, retention)
        });
        self.waking(session, appending).await
    }

    async fn read(&self, session: &SessionKey, after: u64) -> Stored<Option<Page>> {
        self.run(Access::Read, session.ring(), move |sql, key, _| {
            rings::read(sql, key, after)
        })
        .await
    }

    async fn seal(&self, session: &SessionKey, reason: &str) -> Stored<()> {
        let (clients, reason) = (session.clients(), reason.to_owned());
        let sealing = self.run(Access::Write, session.ring(), move |sql, key, retention| {
            sql.delete(&clients)?;
            rings::seal(sql, key, reason, retention.linger)
        });
        self.waking(session, sealing).await
    }

    async fn conversation(&self, session: &SessionKey) -> Stored<Option<String>> {
        self.run(Access::Read, session.ring(), |sql, key, _| {
            rings::conversation(sql, key)
        })
        .await
    }

    async fn set_conversation(&self, session: &SessionKey, id: &str) -> Stored<()> {
        let id = id.to_owned();
        self.run(Access::Write, session.ring(), |sql, key, _| {
            rings::set_conversation(sql, key, id)
        })
        .await
    }

    async fn bind(&self, session: &SessionKey, client: &str) -> Stored<()> {
        self.sqlite.admit(&session.tenant, client.len()).await?;
        let client = client.to_owned();
        self.run(Access::Write, session.clients(), move |sql, key, kept| {
            sql.put(key, "", kept.session.renewed())?;
            see(sql, key, &client)?;
            sql.execute(
                "DELETE FROM members WHERE key = ?1 AND name NOT IN
                   (SELECT name FROM members WHERE key = ?1 ORDER BY value DESC LIMIT ?2)",
                params![key, kept.clients.cast_signed()],
            )
            .map(drop)
        })
        .await
    }

    async fn touch(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        let client = client.to_owned();
        self.run(Access::Write, session.clients(), move |sql, key, kept| {
            let is_bound =
                sql.renew(key, kept.session.renewed())? && sql.delete_member(key, &client)?;
            if is_bound {
                see(sql, key, &client)?;
            }
            Ok(is_bound)
        })
        .await
    }

    async fn unbind(&self, session: &SessionKey, client: &str) -> Stored<bool> {
        let client = client.to_owned();
        self.run(Access::Durable, session.clients(), move |sql, key, _| {
            sql.delete_member(key, &client)
        })
        .await
    }

    async fn count_clients(&self, session: &SessionKey) -> Stored<usize> {
        self.run(Access::Read, session.clients(), |sql, key, _| {
            Ok(sql.members::<i64>(key)?.len())
        })
        .await
    }

    async fn join(&self, tenant: &str, roster: &str, member: &str, limit: usize) -> Stored<bool> {
        let key = self.leased(Keys::of(tenant).roster(roster));
        let member = member.to_owned();
        self.run(Access::Write, key, move |sql, key, retention| {
            let lapsed = "DELETE FROM members WHERE key = ? AND value <= ?";
            sql.execute(lapsed, params![key, sql.now])?;
            let others = "SELECT count(*), coalesce(max(name = ?), 0) FROM members WHERE key = ?";
            let found: Option<(isize, bool)> = sql.row(others, [&member, key])?;
            let (count, is_member) = found.unwrap_or_default();
            let has_room = is_member || count.unsigned_abs() < limit;
            if has_room {
                sql.put(key, "", retention.lease)?;
                sql.put_member(key, member, sql.after(retention.lease))?;
            }
            Ok(has_room)
        })
        .await
    }

    async fn leave(&self, tenant: &str, roster: &str, member: &str) -> Stored<()> {
        let key = self.leased(Keys::of(tenant).roster(roster));
        let member = member.to_owned();
        self.run(Access::Write, key, move |sql, key, _| {
            sql.delete_member(key, &member).map(drop)
        })
        .await
    }

    async fn members(&self, tenant: &str, roster: &str) -> Stored<Vec<String>> {
        let key = self.leased(Keys::of(tenant).roster(roster));
        self.run(Access::Read, key, |sql, key, _| present(sql, key))
            .await
    }

    async fn open_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<()> {
        let key = self.leased(Keys::of(tenant).approval(id));
        self.sqlite.admit(tenant, body.len()).await?;
        let (body, is_open) = (body.to_owned(), true);
        self.run(Access::Write, key, move |sql, key, retention| {
            sql.put(key, Json(Approval { body, is_open }), retention.lease)
        })
        .await
    }

    async fn keep_approval(&self, tenant: &str, id: &str) -> Stored<bool> {
        let key = self.leased(Keys::of(tenant).approval(id));
        self.run(Access::Write, key, |sql, key, retention| {
            Ok(is_open(sql, key)? && sql.renew(key, retention.lease)?)
        })
        .await
    }

    async fn answer_approval(&self, tenant: &str, id: &str, body: &str) -> Stored<bool> {
        let key = self.leased(Keys::of(tenant).approval(id));
        let answered = Approval {
            body: body.to_owned(),
            is_open: false,
        };
        self.run(Access::Write, key, move |sql, key, retention| {
            let was_open = is_open(sql, key)?;
            if was_open {
                sql.put(key, Json(answered), retention.linger)?;
            }
            Ok(was_open)
        })
        .await
    }

    async fn approval(&self, tenant: &str, id: &str) -> Stored<Option<String>> {
        let key = self.leased(Keys::of(tenant).approval(id));
        self.run(Access::Read, key, |sql, key, _| {
            Ok(sql.get(key)?.map(|Json::<Approval>(it)| it.body))
        })
        .await
    }

    async fn notify(&self, topic: &str) -> Stored<()> {
        self.notifier.notify(topic);
        Ok(())
    }

    fn listen(&self, topic: &str) -> Listener {
        self.notifier.listen(topic)
    }
}
