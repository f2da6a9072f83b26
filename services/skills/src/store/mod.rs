//! Where manifests are kept.

mod redis;
mod sqlite;

use std::{sync::Arc, time::Duration};

use prost::Message;
pub use skillgate_proto::stored::{Project, TenantSkill};
use skillgate_store::{Backend, Result, StoreError};

#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub skills: usize,
    /// Of the encoded [`TenantSkill`]s together.
    pub bytes: usize,
}

impl Default for Quota {
    fn default() -> Self {
        Self {
            skills: 1000,
            bytes: 32 << 20,
        }
    }
}

/// Each call is atomic, and sees one tenant's data only.
#[tonic::async_trait]
pub trait SkillStore: Send + Sync {
    /// Stores a project, or gives one that is there already its full time to live again.
    /// Returns false, and stores nothing, if the tenant's projects would then hold over `limit`
    /// bytes.
    async fn put_project(
        &self,
        tenant: &str,
        digest: &str,
        project: &Project,
        limit: usize,
    ) -> Result<bool>;

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>>;

    /// Adds or replaces a skill. Returns false, and changes nothing, if that would exceed the
    /// quota.
    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool>;

    /// Returns whether there was such a skill.
    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool>;

    /// A random text that every change replaces. `None` while the tenant has no skills.
    async fn tenant_revision(&self, tenant: &str) -> Result<Option<String>>;

    /// In the order of their names.
    async fn tenant_skills(&self, tenant: &str) -> Result<Vec<TenantSkill>>;
}

/// The store on `backend`. A project lasts for `project_ttl`, which the policy service renews for
/// live sessions.
pub fn open(backend: &Backend, project_ttl: Duration, quota: Quota) -> Arc<dyn SkillStore> {
    match backend {
        Backend::Sqlite(sqlite) => Arc::new(sqlite::SqliteStore {
            sqlite: sqlite.clone(),
            project_ttl,
            quota,
        }),
        Backend::Redis(redis) => Arc::new(redis::RedisStore {
            redis: redis.clone(),
            project_ttl,
            quota,
        }),
    }
}

fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|error| StoreError::Corrupt(error.to_string()))
}

fn new_revision() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
