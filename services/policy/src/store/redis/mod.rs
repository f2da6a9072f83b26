//! The store on Redis 6.2 or later. Each call is one script or command.

mod confirm;
mod groups;

use std::sync::Arc;

use async_trait::async_trait;
use confirm::{Views, unconfirmed};
use groups::Groups;
use redis::{Script, ScriptInvocation};
use skillgate_store::{Keys, Redis, Result, StoreError};
use skillgate_telemetry::propagation;
use skillgate_wire::clock::millis;

use super::{
    Confirmation, Creation, Identity, Listed, LogEntry, LogPosition, NewSession, PolicyStore,
    Retention, Seen, Stamp, Stamped,
};

pub struct RedisStore {
    redis: Redis,
    retention: Retention,
    groups: Arc<Groups>,
    swap: Script,
    create: Script,
    close: Script,
    list: Script,
    has_stamp: Script,
}

impl RedisStore {
    pub fn new(redis: Redis, retention: Retention) -> Self {
        Self {
            groups: Groups::new(redis.clone(), retention),
            redis,
            retention,
            swap: Script::new(concat!(
                include_str!("append.lua"),
                include_str!("swap.lua")
            )),
            create: Script::new(concat!(
                include_str!("renew.lua"),
                include_str!("append.lua"),
                include_str!("create.lua")
            )),
            close: Script::new(include_str!("close.lua")),
            list: Script::new(include_str!("list.lua")),
            has_stamp: Script::new(
                "return (redis.call('HGET', KEYS[1], 'stamp') or '') == ARGV[1] and 1 or 0",
            ),
        }
    }

    /// Adds the arguments that `append.lua` reads.
    fn add_records(&self, script: &mut ScriptInvocation<'_>, keys: &Keys, records: &[Vec<u8>]) {
        let log_age = self.retention.log_age;
        script
            .arg(keys.decisions())
            .arg(millis(log_age.at_least()))
            .arg(millis(log_age.renewed()))
            .arg(self.retention.log_entries)
            .arg(records);
    }

    async fn log_entries(&self, range: &redis::Cmd) -> Result<Vec<LogEntry>> {
        let entries: Vec<(String, (String, Vec<u8>))> = self.redis.query(range).await?;
        entries
            .into_iter()
            .map(|(id, (_, record))| Ok((id.parse().map_err(corrupt)?, record)))
            .collect()
    }
}

#[async_trait]
impl PolicyStore for RedisStore {
    async fn confirm(
        &self,
        tenant: &str,
        seen: &Seen<'_>,
        records: &[Vec<u8>],
    ) -> Result<Confirmation> {
        // Only single checks are grouped. A read must work even when Redis is full, and a sampled
        // check needs the Redis call in its own trace.
        if records.len() == 1 && !propagation::is_sampled() {
            return self.groups.confirm(tenant, seen, records).await;
        }
        let mut views = Views::new(&self.retention);
        views.add(tenant, seen, records);
        Box::pin(views.confirm(&self.redis))
            .await?
            .pop()
            .ok_or_else(unconfirmed)
    }

    async fn swap_and_record(
        &self,
        tenant: &str,
        session: Option<&str>,
        expected: Stamp,
        new: Stamped,
        records: &[Vec<u8>],
    ) -> Result<bool> {
        // With no stamp the script would make a session that never expires.
        if session.is_some() && expected == Stamp::NONE {
            return Ok(false);
        }
        let keys = Keys::of(tenant);
        let mut script = self
            .swap
            .key(session.map_or_else(|| keys.tenant(), |id| keys.session(id)));
        // Declare the log as a key too, or a cluster that is moving the slot could stop the script
        // between the change and its record.
        script.key(keys.decisions());
        script
            .arg(expected.as_bytes())
            .arg(new.stamp.as_bytes())
            .arg(&*new.body);
        self.add_records(&mut script, &keys, records);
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
            .run_replicated(self.has_stamp.key(key).arg(expected.as_bytes()))
            .await
    }

    async fn create_and_record(
        &self,
        tenant: &str,
        session: &NewSession<'_>,
        records: &[Vec<u8>],
        limit: usize,
    ) -> Result<Creation> {
        let keys = Keys::of(tenant);
        let lineage = || std::iter::once(&session.identity).chain(&session.ancestors);
        let family = keys.family(session.ancestors.last().unwrap_or(&session.identity).id);
        let attachment = session.attachment.map(|digest| keys.attachment(digest));
        let mut kept = vec![keys.sessions(), family.clone()];
        kept.extend(attachment.iter().chain(&session.kept_keys).cloned());

        let mut script = self.create.key(keys.sessions());
        let members: Vec<_> = lineage().map(|member| keys.session(member.id)).collect();
        let instances: Vec<_> = lineage().map(|member| member.instance).collect();
        script
            .key(family)
            .key(members)
            .arg(session.stored.stamp.as_bytes())
            .arg(&*session.stored.body)
            .arg(session.identity.instance)
            .arg(instances.join(" "))
            .arg(session.position)
            .arg(attachment.unwrap_or_default())
            .arg(kept.join(" "))
            .arg(millis(self.retention.session.renewed()))
            .arg(self.retention.sessions.min(limit))
            .arg(self.retention.descendants)
            .arg(
                session
                    .ancestors
                    .first()
                    .map_or("", |parent| parent.instance),
            );
        self.add_records(&mut script, &keys, records);

        let (outcome, body): (String, Vec<u8>) = self.redis.run(&script).await?;
        Ok(match outcome.as_str() {
            "created" => Creation::Created,
            "attached" => Creation::Attached(body.into()),
            "id taken" => Creation::IdTaken,
            "parent gone" => Creation::ParentGone,
            "tenant full" => Creation::TenantFull,
            "family full" => Creation::FamilyFull,
            _ => return Err(StoreError::Corrupt(outcome)),
        })
    }

    async fn close_session(&self, tenant: &str, session: Identity<'_>) -> Result<Vec<String>> {
        let keys = Keys::of(tenant);
        self.redis
            .run_replicated(
                self.close
                    .key(keys.sessions())
                    .key(keys.session(session.id))
                    .arg(session.instance),
            )
            .await
    }

    async fn list_sessions(
        &self,
        tenant: &str,
        before: Option<&str>,
        count: usize,
    ) -> Result<Vec<Listed>> {
        let mut script = self.list.key(Keys::of(tenant).sessions());
        let page: Vec<(String, Option<Vec<u8>>)> =
            self.redis.run(script.arg(below(before)).arg(count)).await?;
        Ok(page
            .into_iter()
            .map(|(position, body)| Listed {
                position,
                body: body.map(Into::into),
            })
            .collect())
    }

    async fn read_log(
        &self,
        tenant: &str,
        before: Option<LogPosition>,
        since: u64,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        // Redis refuses a range that ends before the least id.
        if before == Some(LogPosition::default()) {
            return Ok(Vec::new());
        }
        let mut command = redis::cmd("XREVRANGE");
        command
            .arg(Keys::of(tenant).decisions())
            .arg(below(before))
            .arg(since)
            .arg("COUNT")
            .arg(count);
        self.log_entries(&command).await
    }

    async fn read_log_after(
        &self,
        tenant: &str,
        after: LogPosition,
        count: usize,
    ) -> Result<Vec<LogEntry>> {
        // Redis refuses a range that begins after the greatest id.
        if after
            == (LogPosition {
                millis: u64::MAX,
                sequence: u64::MAX,
            })
        {
            return Ok(Vec::new());
        }
        let mut command = redis::cmd("XRANGE");
        command
            .arg(Keys::of(tenant).decisions())
            .arg(format!("({after}"))
            .arg("+")
            .arg("COUNT")
            .arg(count);
        self.log_entries(&command).await
    }
}

/// An exclusive upper bound, as `ZRANGE` and `XREVRANGE` spell it.
fn below(position: Option<impl std::fmt::Display>) -> String {
    position.map_or_else(|| "+".to_owned(), |position| format!("({position}"))
}

fn corrupt(error: impl ToString) -> StoreError {
    StoreError::Corrupt(error.to_string())
}
