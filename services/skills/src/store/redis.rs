//! The store that replicas share. A project is one string; a tenant's skills and their revision are
//! one hash.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use prost::Message;
use redis::{Script, cmd};
use skillgate_store::{Keys, Redis, Result};
use skillgate_wire::clock::millis;

use super::{Project, Quota, SkillStore, TenantSkill, decode, new_revision};

const REVISION: &str = "revision";
const SKILL_PREFIX: &str = "skill:";

/// Arguments: the revision's field, the new revision, the skill's field, its value, and the quota's
/// two limits.
static PUT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local count, bytes = 1, #ARGV[4]
         for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
           if field ~= ARGV[1] and field ~= ARGV[3] then
             count, bytes = count + 1, bytes + redis.call('HSTRLEN', KEYS[1], field)
           end
         end
         if count > tonumber(ARGV[5]) or bytes > tonumber(ARGV[6]) then return 0 end
         redis.call('HSET', KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4])
         return 1",
    )
});

/// Arguments: the revision's field, the new revision, and the skill's field.
static DELETE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if redis.call('HDEL', KEYS[1], ARGV[3]) == 0 then return 0 end
         redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
         if redis.call('HLEN', KEYS[1]) == 1 then redis.call('DEL', KEYS[1]) end
         return 1",
    )
});

/// `PERSIST` changes nothing, as the key never expires. It makes this a write, which a demoted
/// master refuses instead of returning a stale revision.
static READ_REVISION: LazyLock<Script> = LazyLock::new(|| {
    Script::new("redis.call('PERSIST', KEYS[1]) return redis.call('HGET', KEYS[1], ARGV[1])")
});

/// Keys: the project, and the sizes. Arguments: its value, the time to live, and the limit.
///
/// Projects that have expired are found by sampling, which keeps the script short however many
/// there are.
static PUT_PROJECT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local function size(field) return tonumber(redis.call('HGET', KEYS[2], field) or 0) end
         for _, key in ipairs(redis.call('HRANDFIELD', KEYS[2], 100)) do
           if key ~= 'total' and redis.call('EXISTS', key) == 0 then
             redis.call('HSET', KEYS[2], 'total', size('total') - size(key))
             redis.call('HDEL', KEYS[2], key)
           end
         end
         local total = size('total') - size(KEYS[1]) + #ARGV[1]
         if total > tonumber(ARGV[3]) then return 0 end
         redis.call('HSET', KEYS[2], 'total', total, KEYS[1], #ARGV[1])
         redis.call('PEXPIRE', KEYS[2], ARGV[2])
         redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
         return 1",
    )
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
        let ttl = millis(self.project_ttl).max(1);
        // Most sessions open on a project that is there already, and need not send it again.
        if self.redis.query(cmd("PEXPIRE").arg(&key).arg(ttl)).await? {
            return Ok(true);
        }
        let mut put = PUT_PROJECT.key(key);
        self.redis
            .run(
                put.key(Keys::of(tenant).project_sizes())
                    .arg(project.encode_to_vec())
                    .arg(ttl)
                    .arg(limit),
            )
            .await
    }

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>> {
        let stored: Option<Vec<u8>> = self
            .redis
            .query(cmd("GET").arg(Keys::of(tenant).project_skills(digest)))
            .await?;
        stored.as_deref().map(decode).transpose()
    }

    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool> {
        let mut put = PUT.key(Keys::of(tenant).tenant_skills());
        put.arg(REVISION)
            .arg(new_revision())
            .arg(field_of(&skill.name))
            .arg(skill.encode_to_vec());
        self.redis
            .run_replicated(put.arg(self.quota.skills).arg(self.quota.bytes))
            .await
    }

    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool> {
        let mut delete = DELETE.key(Keys::of(tenant).tenant_skills());
        self.redis
            .run_replicated(delete.arg(REVISION).arg(new_revision()).arg(field_of(name)))
            .await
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
