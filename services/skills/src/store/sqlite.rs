//! The store on SQLite.

use std::time::Duration;

use prost::Message;
use rusqlite::params;
use skillgate_store::{Access, Keys, Result, Sqlite};

use super::{Project, Quota, SkillStore, TenantSkill, decode, new_revision};

pub(super) struct SqliteStore {
    pub sqlite: Sqlite,
    pub project_ttl: Duration,
    pub quota: Quota,
}

#[tonic::async_trait]
impl SkillStore for SqliteStore {
    async fn put_project(
        &self,
        tenant: &str,
        digest: &str,
        project: &Project,
        limit: usize,
    ) -> Result<bool> {
        let keys = Keys::of(tenant);
        let (key, prefix) = (keys.project_skills(digest), keys.project_skills(""));
        let (value, ttl) = (project.encode_to_vec(), self.project_ttl);
        let quota = self.sqlite.quotas().of(tenant);
        let admission = self.sqlite.admit(tenant, value.len()).await;
        self.sqlite
            .run(Access::Write, move |sql| {
                if sql.renew(&key, ttl)? {
                    return Ok(Ok(true));
                }
                if let Err(refusal) = admission {
                    return Ok(Err(refusal));
                }
                // No key holds a character above `~`.
                let used: Option<isize> = sql.value(
                    "SELECT coalesce(sum(length(key) + length(value)), 0) FROM keys
                       WHERE key BETWEEN ?1 AND ?1 || '~' AND +expires_at > ?2",
                    params![prefix, sql.now],
                )?;
                let bytes = used.unwrap_or(0).unsigned_abs() + value.len();
                let fits = bytes <= limit;
                // Projects outlive their sessions, so they may not take all the room.
                if fits && bytes as u64 > quota.state() / 2 {
                    return Ok(Err(quota.exceeded()));
                }
                if fits {
                    sql.put(&key, value, ttl)?;
                }
                Ok(Ok(fits))
            })
            .await?
    }

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>> {
        let key = Keys::of(tenant).project_skills(digest);
        let found = self.sqlite.run(Access::Read, move |sql| sql.get(&key));
        let found: Option<Vec<u8>> = found.await?;
        found.as_deref().map(decode).transpose()
    }

    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool> {
        let key = Keys::of(tenant).tenant_skills();
        let (name, value, quota) = (skill.name.clone(), skill.encode_to_vec(), self.quota);
        self.sqlite.admit(tenant, value.len()).await?;
        self.sqlite
            .run(Access::Durable, move |sql| {
                let others: Option<(isize, isize)> = sql.row(
                    "SELECT count(*), coalesce(sum(length(value)), 0) FROM members
                       WHERE key = ? AND name != ?",
                    [&key, &name],
                )?;
                let (count, bytes) = others.unwrap_or_default();
                let fits = count.unsigned_abs() < quota.skills
                    && bytes.unsigned_abs() + value.len() <= quota.bytes;
                if fits {
                    sql.put(&key, new_revision(), Duration::MAX)?;
                    sql.put_member(&key, name, value)?;
                }
                Ok(fits)
            })
            .await
    }

    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool> {
        let (key, name) = (Keys::of(tenant).tenant_skills(), name.to_owned());
        self.sqlite
            .run(Access::Durable, move |sql| {
                if !sql.delete_member(&key, &name)? {
                    return Ok(false);
                }
                match sql.value::<i64>("SELECT 1 FROM members WHERE key = ?", [&key])? {
                    Some(_) => sql.put(&key, new_revision(), Duration::MAX)?,
                    None => sql.delete(&key)?,
                }
                Ok(true)
            })
            .await
    }

    async fn tenant_revision(&self, tenant: &str) -> Result<Option<String>> {
        let key = Keys::of(tenant).tenant_skills();
        self.sqlite
            .run(Access::Read, move |sql| sql.get(&key))
            .await
    }

    async fn tenant_skills(&self, tenant: &str) -> Result<Vec<TenantSkill>> {
        let key = Keys::of(tenant).tenant_skills();
        let stored = self.sqlite.run(Access::Read, move |sql| sql.members(&key));
        let stored: Vec<(_, Vec<u8>)> = stored.await?;
        stored.iter().map(|(_, value)| decode(value)).collect()
    }
}
