//! A tenant's logs on Redis: what `log.lua` takes, reading them, and freeing their space.

use std::sync::LazyLock;

use redis::{Cmd, Script, ScriptInvocation, cmd};
use skillgate_store::{Expendable, Keys, Log, Memory, Redis, Result, script};
use skillgate_wire::clock::millis;

use super::{below, corrupt};
use crate::store::{Extent, LogEntry, LogPosition, Records, Retention};

pub const LUA: &str = include_str!("log.lua");

/// What a main log keeps however full Redis is.
const LEAST_BYTES: u64 = 4 << 20;

/// A log's keys and room.
pub type Target = ([String; 2], u64);

pub fn add_limits(script: &mut ScriptInvocation<'_>, retention: &Retention) {
    let age = retention.log_age;
    script.arg((
        millis(age.at_least()),
        millis(age.renewed()),
        retention.log_length(),
    ));
}

pub fn add_target(script: &mut ScriptInvocation<'_>, target: Option<Target>) {
    match target {
        Some((keys, room)) => script.key(&keys).arg(room),
        None => script.arg(""),
    };
}

#[derive(Clone)]
pub struct Logs {
    pub redis: Redis,
    pub retention: Retention,
}

impl Logs {
    pub fn target(&self, tenant: &str, log: Log) -> Target {
        let quota = self.redis.quotas().of(tenant);
        (
            Keys::of(tenant).log(log),
            quota.log(log, self.retention.log_entries),
        )
    }

    /// Adds both logs, and then the records.
    pub fn add_records(
        &self,
        script: &mut ScriptInvocation<'_>,
        tenant: &str,
        records: Records<'_>,
    ) {
        for log in [Some(Log::Main), records.copy_to] {
            add_target(script, log.map(|log| self.target(tenant, log)));
        }
        script.arg(records.bodies);
    }

    pub async fn before(
        &self,
        tenant: &str,
        log: Log,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        // Redis refuses a range that ends before the least id.
        if before == Some(LogPosition::default()) {
            return Ok(Vec::new());
        }
        let [stream, _] = Keys::of(tenant).log(log);
        let range = (stream, below(before), since, "COUNT", count);
        self.entries(cmd("XREVRANGE").arg(range)).await
    }

    pub async fn after(
        &self,
        tenant: &str,
        log: Log,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        // Redis refuses a range that begins after the greatest id.
        if (after.millis, after.sequence) == (u64::MAX, u64::MAX) {
            return Ok(Vec::new());
        }
        let [stream, _] = Keys::of(tenant).log(log);
        let range = (stream, format!("({after}"), "+", "COUNT", count);
        self.entries(cmd("XRANGE").arg(range)).await
    }

    pub async fn extent(&self, tenant: &str, log: Log) -> Result<Extent> {
        let [_, size] = Keys::of(tenant).log(log);
        let oldest = self.after(tenant, log, LogPosition::default(), 1).await?;
        let mut fields = cmd("HMGET");
        fields.arg((size, "dropped", "copied_since"));
        let (dropped, copied_since): (Option<u8>, _) = self.redis.query(&fields).await?;
        Ok(Extent {
            oldest: oldest.first().map(|(position, _)| position.millis),
            has_dropped: dropped.is_some(),
            copied_since,
        })
    }

    async fn entries(&self, range: &Cmd) -> Result<Vec<LogEntry>> {
        let entries: Vec<(String, (String, Vec<u8>))> = self.redis.query(range).await?;
        entries
            .into_iter()
            .map(|(id, (_, record))| Ok((id.parse().map_err(corrupt)?, record)))
            .collect()
    }

    /// Applies the main log's limits and `most_bytes`, and returns its size.
    async fn trim(&self, tenant: &str, most_bytes: u64) -> Result<u64> {
        static TRIM: LazyLock<Script> = LazyLock::new(|| script(&[LUA, include_str!("trim.lua")]));
        let (keys, room) = self.target(tenant, Log::Main);
        let mut call = TRIM.prepare_invoke();
        add_limits(&mut call, &self.retention);
        add_target(&mut call, Some((keys, room.min(most_bytes))));
        self.redis.run(&call).await
    }
}

/// Only main logs give way, and only after events have.
impl Expendable for Logs {
    const NAME: &str = "records of checks";
    const FROM_PERCENT: u64 = 90;

    fn key(keys: &Keys) -> String {
        let [stream, _] = keys.log(Log::Main);
        stream
    }

    /// It trims too, since an idle tenant's log may be over limits that have since been lowered.
    async fn size(&self, tenant: &str) -> Result<u64> {
        self.trim(tenant, u64::MAX).await
    }

    /// No record is dropped in vain: if something else fills Redis, checks fail instead.
    fn floor(memory: Memory, sizes: &[u64]) -> Option<u64> {
        let spare = sizes.iter().map(|size| size.saturating_sub(LEAST_BYTES));
        (spare.sum::<u64>() > memory.above(100)).then_some(LEAST_BYTES)
    }

    async fn shrink(&self, tenant: &str, bytes: u64) -> Result<()> {
        self.trim(tenant, bytes).await.map(drop)
    }
}
