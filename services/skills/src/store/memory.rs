//! The store of a single process.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use skillgate_store::{Keys, Memory, Result};

use super::{Project, Quota, SkillStore, TenantSkill, decode, new_revision};

pub(super) struct MemoryStore {
    projects: Memory,
    project_ttl: Duration,
    quota: Quota,
    tenants: Mutex<HashMap<String, Tenant>>,
}

#[derive(Default)]
struct Tenant {
    revision: String,
    skills: BTreeMap<String, TenantSkill>,
    project_sizes: HashMap<String, usize>,
}

impl MemoryStore {
    pub fn new(projects: Memory, project_ttl: Duration, quota: Quota) -> Self {
        Self {
            projects,
            project_ttl,
            quota,
            tenants: Mutex::default(),
        }
    }
}

#[tonic::async_trait]
impl SkillStore for MemoryStore {
    async fn put_project(
        &self,
        tenant: &str,
        digest: &str,
        project: &Project,
        limit: usize,
    ) -> Result<bool> {
        let key = Keys::of(tenant).project_skills(digest);
        let value = project.encode_to_vec();
        let mut tenants = self.tenants.lock();
        let sizes = &mut tenants.entry(tenant.to_owned()).or_default().project_sizes;
        if self.projects.get(&key).is_none() {
            sizes.retain(|key, _| self.projects.get(key).is_some());
            if sizes.values().sum::<usize>() + value.len() > limit {
                return Ok(false);
            }
            sizes.insert(key.clone(), value.len());
        }
        self.projects.put(key, value.into(), self.project_ttl);
        Ok(true)
    }

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>> {
        self.projects
            .get(&Keys::of(tenant).project_skills(digest))
            .as_deref()
            .map(decode)
            .transpose()
    }

    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool> {
        let mut tenants = self.tenants.lock();
        let stored = tenants.entry(tenant.to_owned()).or_default();
        let after = || {
            stored
                .skills
                .values()
                .filter(|other| other.name != skill.name)
                .chain([skill])
        };
        if after().count() > self.quota.skills
            || after().map(Message::encoded_len).sum::<usize>() > self.quota.bytes
        {
            return Ok(false);
        }
        stored.skills.insert(skill.name.clone(), skill.clone());
        stored.revision = new_revision();
        Ok(true)
    }

    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool> {
        let mut tenants = self.tenants.lock();
        let Some(stored) = tenants.get_mut(tenant) else {
            return Ok(false);
        };
        let existed = stored.skills.remove(name).is_some();
        if existed {
            stored.revision = new_revision();
        }
        Ok(existed)
    }

    async fn tenant_revision(&self, tenant: &str) -> Result<Option<String>> {
        Ok(self
            .tenants
            .lock()
            .get(tenant)
            .filter(|stored| !stored.skills.is_empty())
            .map(|stored| stored.revision.clone()))
    }

    async fn tenant_skills(&self, tenant: &str) -> Result<Vec<TenantSkill>> {
        Ok(self
            .tenants
            .lock()
            .get(tenant)
            .into_iter()
            .flat_map(|stored| stored.skills.values().cloned())
            .collect())
    }
}
