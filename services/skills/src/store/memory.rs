//! The store of a single process.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use parking_lot::Mutex;
use prost::Message;
use skillgate_store::{Keys, Memory, StoreError};

use super::{Project, Quota, SkillStore, TenantSkill, decode, new_revision};

pub(super) struct MemoryStore {
    projects: Memory,
    project_ttl: Duration,
    quota: Quota,
    tenants: Mutex<HashMap<String, Shelf>>,
}

#[derive(Default)]
struct Shelf {
    revision: String,
    skills: BTreeMap<String, TenantSkill>,
}

impl MemoryStore {
    pub fn new(projects: Memory, project_ttl: Duration, quota: Quota) -> Self {
        Self { projects, project_ttl, quota, tenants: Mutex::default() }
    }
}

#[tonic::async_trait]
impl SkillStore for MemoryStore {
    async fn put_project(&self, tenant: &str, digest: &str, project: &Project) -> Result<(), StoreError> {
        self.projects.put(Keys::of(tenant).project_skills(digest), project.encode_to_vec().into(), self.project_ttl);
        Ok(())
    }

    async fn project(&self, tenant: &str, digest: &str) -> Result<Option<Project>, StoreError> {
        self.projects.get(&Keys::of(tenant).project_skills(digest)).as_deref().map(decode).transpose()
    }

    async fn put_tenant_skill(&self, tenant: &str, skill: &TenantSkill) -> Result<bool, StoreError> {
        let mut tenants = self.tenants.lock();
        let shelf = tenants.entry(tenant.to_owned()).or_default();
        let after = || shelf.skills.values().filter(|other| other.name != skill.name).chain([skill]);
        if after().count() > self.quota.skills || after().map(Message::encoded_len).sum::<usize>() > self.quota.bytes {
            return Ok(false);
        }
        shelf.skills.insert(skill.name.clone(), skill.clone());
        shelf.revision = new_revision();
        Ok(true)
    }

    async fn delete_tenant_skill(&self, tenant: &str, name: &str) -> Result<bool, StoreError> {
        let mut tenants = self.tenants.lock();
        let Some(shelf) = tenants.get_mut(tenant).filter(|shelf| shelf.skills.contains_key(name)) else {
            return Ok(false);
        };
        shelf.skills.remove(name);
        shelf.revision = new_revision();
        Ok(true)
    }

    async fn tenant_revision(&self, tenant: &str) -> Result<Option<String>, StoreError> {
        Ok(self.tenants.lock().get(tenant).filter(|shelf| !shelf.skills.is_empty()).map(|shelf| shelf.revision.clone()))
    }

    async fn tenant_skills(&self, tenant: &str) -> Result<Vec<TenantSkill>, StoreError> {
        Ok(self.tenants.lock().get(tenant).into_iter().flat_map(|shelf| shelf.skills.values().cloned()).collect())
    }
}
