//! The store on Redis 6.2 or later. Each change is one script.

mod confirm;
mod groups;
mod log;
mod operator;
mod sessions;
mod versions;

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use confirm::{Answer, Views, unconfirmed};
use groups::Groups;
use log::Logs;
use redis::Script;
use skillgate_store::{
    CountingScript, Expendable, FREE_GROWTH_BYTES, Keys, Log, Redis, Result, StoreError,
};
use skillgate_telemetry::propagation;
use tokio_util::task::AbortOnDropHandle;
pub use versions::RuleVersions;

use super::{
    Confirmation, Creation, Extent, Identity, Listed, LogEntry, LogPosition, NewSession,
    PolicyStore, Records, Retention, Seen, Stamp, Stamped,
};

static SWAP: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[log::LUA, include_str!("swap.lua")]));
static HAS_STAMP: LazyLock<Script> = LazyLock::new(|| {
    Script::new("return (redis.call('HGET', KEYS[1], 'stamp') or '') == ARGV[1] and 1 or 0")
});

pub struct RedisStore {
    redis: Redis,
    retention: Retention,
    groups: Arc<Groups>,
    logs: Logs,
    _room: Option<AbortOnDropHandle<()>>,
}

impl RedisStore {
    pub fn new(redis: Redis, retention: Retention) -> Self {
        let logs = Logs {
            redis: redis.clone(),
            retention,
        };
        Self {
            groups: Groups::new(redis.clone(), retention),
            _room: (retention.log_entries > 0).then(|| redis.keep_room(logs.clone())),
            logs,
            redis,
            retention,
        }
    }

    async fn confirm_alone(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: Records<'_>,
    ) -> Result<Answer> {
        let copy = records.copy_to.map(|log| self.logs.target(tenant, log));
        let mut views = Views::new(&self.retention, copy);
        views.add(&self.redis, tenant, seen, records);
        views
            .confirm(&self.redis)
            .await?
            .pop()
            .ok_or_else(unconfirmed)
    }

    /// The answer that led here is recorded already, so a failure is left for the next use to mend.
    async fn renew(&self, tenant: &str, keys: &str) {
        let keys: Vec<_> = keys.split_whitespace().map(str::to_owned).collect();
        let ttl = self.retention.session.renewed();
        self.redis.renew(tenant, &keys, ttl).await.ok();
    }
}

#[async_trait]
impl PolicyStore for RedisStore {
    async fn confirm(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: Records<'_>,
    ) -> Result<Confirmation> {
        // Only single checks are grouped. A read must work even when Redis is full, and a sampled
        // check needs the Redis call in its own trace.
        let is_plain = records.bodies.len() == 1 && records.copy_to.is_none();
        let answer = if is_plain && !propagation::is_sampled() {
            self.groups.confirm(tenant, seen, records).await?
        } else {
            Box::pin(self.confirm_alone(tenant, seen, records)).await?
        };
        if let Some(keys) = &answer.to_renew {
            Box::pin(self.renew(tenant, keys)).await;
        }
        Ok(answer.confirmation)
    }

    async fn swap_and_record(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: Records<'_>,
    ) -> Result<bool> {
        // With no stamp the script would make a session that never expires.
        if session.is_some() && expected == Stamp::NONE {
            return Ok(false);
        }
        let keys = Keys::of(tenant);
        let (key, free_growth, beside) = match session {
            Some(id) => (
                keys.session(id),
                FREE_GROWTH_BYTES,
                sessions::BYTES_A_SESSION,
            ),
            None => (keys.tenant(), new.body.len(), 0),
        };
        let mut script = SWAP.on(&self.redis, tenant);
        log::add_limits(&mut script, &self.retention);
        script
            .key(key)
            .arg((expected.as_bytes(), new.stamp.as_bytes(), &*new.body))
            .arg((free_growth, beside));
        self.logs.add_records(&mut script, tenant, records);
        self.redis.run_replicated(&script).await
    }

    async fn replicate(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
    ) -> Result<bool> {
        if !self.redis.guards_failovers() {
            return Ok(true);
        }
        let keys = Keys::of(tenant);
        let key = session.map_or_else(|| keys.tenant(), |id| keys.session(id));
        self.redis
            .run_replicated(HAS_STAMP.key(key).arg(expected.as_bytes()))
            .await
    }

    async fn create_and_record(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: Records<'_>,
        limit: usize,
    ) -> Result<Creation> {
        self.create(tenant, session, records, limit).await
    }

    async fn close_session(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>> {
        self.close(tenant, session).await
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>> {
        self.list(tenant, before, count).await
    }

    async fn read_log(
        &self,
        tenant: &str,
        log: Log,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.logs.before(tenant, log, before, since, count).await
    }

    async fn read_log_after(
        &self,
        tenant: &str,
        log: Log,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        self.logs.after(tenant, log, after, count).await
    }

    async fn tenants(&self) -> Result<Vec<String>> {
        self.redis.tenants_with(Logs::key).await
    }

    async fn log_extent(&self, tenant: &str, log: Log) -> Result<Extent> {
        self.logs.extent(tenant, log).await
    }
}

/// An exclusive upper bound, as `ZRANGE` and `XREVRANGE` spell it.
fn below(position: Option<impl std::fmt::Display>) -> String {
    position.map_or_else(|| "+".to_owned(), |position| format!("({position}"))
}

fn corrupt(error: impl ToString) -> StoreError {
    StoreError::Corrupt(error.to_string())
}
