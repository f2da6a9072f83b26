//! The store that replicas share. A project is one string; a tenant's skills and their revision are
//! one hash.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use prost::Message;
use redis::{Script, cmd};
use skillgate_store::{CountingScript, Keys, Redis, Result};
use skillgate_wire::clock::millis;

use super::{Project, Quota, SkillStore, TenantSkill, decode, new_revision};

const REVISION: &str = "revision";
const SKILL_PREFIX: &str = "skill:";

static WRITE: LazyLock<CountingScript> =
    LazyLock::new(|| CountingScript::new(&[include_str!("skills.lua")]));

/// `PERSIST` changes nothing, as the key never expires. It makes this a write, which a demoted
/// master refuses instead of returning a stale revision.
static READ_REVISION: LazyLock<Script> = LazyLock::new(|| {
    Script::new("redis.call('PERSIST', KEYS[1]) return redis.call('HGET', KEYS[1], ARGV[1])")
});

pub(super) struct RedisStore {
    pub redis: Redis,
    pub project_ttl: Duration,
    pub quota: Quota,
}

#[tonic::async_trait]
impl SkillStore for RedisStore {
    async fn put_project(
        &self,
        tenant: &str,
        digest: &str,
        project: &Project,
        limit: usize,
    ) -> Result<bool> {
        let key = Keys::of(tenant).project_skills(digest);
        let (key, ttl) = ([key], self.project_ttl);
        // Most sessions open on a project that is there already, and need not send it again.
        if self.redis.renew(tenant, &key, ttl).await? {
            return Ok(true);
        }
        let mut put = WRITE.on(&self.redis, tenant);
        put.key(&key).arg("put_project");
        put.arg(project.encode_to_vec());
        self.redis.run(put.arg((millis(ttl).max(1), limit))).await
    }

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>> {
        let stored: Option<Vec<u8>> = self
            .redis
            .query(cmd("GET").arg(Keys::of(tenant).project_skills(digest)))
            .await?;
        stored.as_deref().map(decode).transpose()
    }

    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool> {
        let mut put = WRITE.on(&self.redis, tenant);
        put.key(Keys::of(tenant).tenant_skills())
            .arg(("put_skill", new_revision(), field_of(&skill.name)))
            .arg(skill.encode_to_vec())
            .arg((self.quota.skills, self.quota.bytes));
        self.redis.run_replicated(&put).await
    }

    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool> {
        let mut delete = WRITE.on(&self.redis, tenant);
        delete.key(Keys::of(tenant).tenant_skills()).arg((
            "delete_skill",
            new_revision(),
            field_of(name),
        ));
        self.redis.run_replicated(&delete).await
    }

    async fn tenant_revision(&self, tenant: &str) -> Result<Option<String>> {
        self.redis
            .run(
                READ_REVISION
                    .key(Keys::of(tenant).tenant_skills())
                    .arg(REVISION),
            )
            .await
    }

    async fn tenant_skills(&self, tenant: &str) -> Result<Vec<TenantSkill>> {
        let fields: BTreeMap<String, Vec<u8>> = self
            .redis
            .query(cmd("HGETALL").arg(Keys::of(tenant).tenant_skills()))
            .await?;
        fields
            .iter()
            .filter(|(field, _)| field.starts_with(SKILL_PREFIX))
            .map(|(_, value)| decode(value))
            .collect()
    }
}

fn field_of(name: &str) -> String {
    format!("{SKILL_PREFIX}{name}")
}
