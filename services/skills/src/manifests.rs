//! The manifests that live in the store, projects' and tenants', with a bounded cache of what they
//! parse to.

use std::{path::Path, sync::Arc};

use prost::Message;
use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use sha2::{Digest, Sha256};
use skillgate_config::{Config, LiveConfig};
use skillgate_manifest::{
    Found, Level, Listed, MAX_PROJECT_BYTES, MAX_PROJECT_FILES, Origin, ProjectFile, ProjectFiles,
    Refusal, Skill, load_project, read_skill,
};
use skillgate_proto::{
    policy::v1::Workspace,
    skills::v1::{self as proto, ManifestFile},
};
use skillgate_wire::{ErrorCode, Fault, Principal, Result, off_thread_if};

use crate::{
    describe::describe,
    store::{Project, Quota, SkillStore, TenantSkill},
};

const CACHE_BYTES: u64 = 96 << 20;
const CACHE_ENTRIES: usize = 1024;
pub const MAX_PATH_BYTES: usize = 8192;

/// All of one tenant's projects together, unless its `limits` say otherwise.
const STORED_PROJECTS_MIB: usize = 512;

pub struct Manifests {
    live: LiveConfig,
    store: Arc<dyn SkillStore>,
    parsed: Cache<Key, Parsed, ByMemory>,
}

/// A key names immutable content, so no entry can be stale. It includes the configuration's
/// edition, which affects parsing.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Project {
        tenant: String,
        digest: String,
        workspace: String,
        cwd: String,
        clone_root: String,
        edition: u64,
    },
    Tenant {
        tenant: String,
        revision: String,
        edition: u64,
    },
}

#[derive(Clone)]
struct Parsed {
    found: Arc<Found>,
    bytes: u64,
}

impl Parsed {
    fn new(found: Found, source_bytes: usize) -> Self {
        // An estimate: the text is held about twice, and each skill, key, entry and remark has an
        // overhead.
        let parts = |skill: &Arc<Skill>| {
            let entries = skill
                .allowed_tools
                .iter()
                .flatten()
                .chain(&skill.disallowed_tools)
                .count();
            8 + skill.front_matter.len() + skill.warnings.len() + entries
        };
        let parts = 1 + found.refused.len() + found.skills.iter().map(parts).sum::<usize>();
        Self {
            found: Arc::new(found),
            bytes: (2 * source_bytes + 160 * parts) as u64,
        }
    }
}

/// Whoever can push to a repository writes its skills, so they count as an external project's.
fn distrust_below(clone_root: &str, found: &mut Found) {
    for skill in &mut found.skills {
        if skill
            .directory
            .iter()
            .any(|it| Path::new(it).starts_with(clone_root))
        {
            Arc::make_mut(skill).is_external = true;
        }
    }
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Key, Parsed> for ByMemory {
    fn weight(&self, _: &Key, parsed: &Parsed) -> u64 {
        parsed.bytes
    }
}

impl Manifests {
    pub fn new(live: LiveConfig, store: Arc<dyn SkillStore>) -> Self {
        // One shard, since an entry must fit in a shard and one project can fill much of the cache.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(CACHE_ENTRIES)
            .weight_capacity(CACHE_BYTES)
            .build();
        #[expect(clippy::expect_used, reason = "the options are constants")]
        let options = options.expect("valid cache options");
        Self {
            live,
            store,
            parsed: Cache::with_options(options, ByMemory, Default::default(), Default::default()),
        }
    }

    /// Stores a project under the digest of its files, which sessions that send the same ones then
    /// share.
    pub async fn attach(
        &self,
        who: &Principal,
        files: Vec<ManifestFile>,
        refused: Vec<proto::Refusal>,
    ) -> Result<String> {
        if who.only_instance().is_some() {
            return Err(Fault::new(
                ErrorCode::Forbidden,
                "a session's own credential cannot attach skills",
            ));
        }
        if files.is_empty() && refused.is_empty() {
            return Ok(String::new());
        }
        let bytes = files.iter().map(|file| file.content.len()).sum();
        let paths = files
            .iter()
            .map(|file| &file.path)
            .chain(refused.iter().map(|refusal| &refusal.path));
        Fault::check_limit("project skills", files.len(), MAX_PROJECT_FILES)?;
        // One extra refusal reports that the reader stopped at the limit.
        Fault::check_limit(
            "refused project skills",
            refused.len(),
            MAX_PROJECT_FILES + 1,
        )?;
        Fault::check_limit("bytes of project skills", bytes, MAX_PROJECT_BYTES)?;
        Fault::check_limit(
            "bytes in a skill's path",
            paths.map(String::len).max().unwrap_or(0),
            MAX_PATH_BYTES,
        )?;
        let (digest, project) = off_thread_if(bytes > 1 << 18, move || {
            let project = Project { files, refused };
            Ok((
                hex::encode(Sha256::digest(project.encode_to_vec())),
                project,
            ))
        })
        .await?;
        let mib = self
            .live
            .get()
            .limits_of(who.tenant())
            .project_skills_mib
            .unwrap_or(STORED_PROJECTS_MIB);
        if !self
            .store
            .put_project(who.tenant(), &digest, &project, mib.saturating_mul(1 << 20))
            .await?
        {
            return Err(Fault::tenant_limit("project_skills_mib", mib));
        }
        Ok(digest)
    }

    pub async fn of_project(&self, tenant: &str, workspace: &Workspace) -> Result<Arc<Found>> {
        let digest = &workspace.project_skills;
        let Workspace {
            root,
            cwd,
            clone_root,
            ..
        } = workspace.clone();
        if digest.is_empty() {
            return Ok(Arc::default());
        }
        let key = Key::Project {
            tenant: tenant.to_owned(),
            digest: digest.clone(),
            workspace: root.clone(),
            cwd: cwd.clone(),
            clone_root: clone_root.clone(),
            edition: self.live.edition(),
        };
        let load = async {
            // Going on without them could invoke a weaker skill of the same name.
            let lost =
                || Fault::unavailable("the store lost this session's skills; open a new session");
            let project = self.store.project(tenant, digest).await?.ok_or_else(lost)?;
            let config = self.live.get();
            off_thread_if(true, move || {
                let bytes = project.encoded_len();
                let files = project.files.into_iter().map(|file| ProjectFile {
                    path: file.path,
                    content: file.content,
                });
                let refused = project
                    .refused
                    .into_iter()
                    .map(|refusal| Refusal::new(refusal.path, refusal.reason));
                let files = ProjectFiles {
                    files: files.collect(),
                    refused: refused.collect(),
                };
                let mut found = load_project(files, Path::new(&root), Path::new(&cwd), &config);
                if !clone_root.is_empty() {
                    distrust_below(&clone_root, &mut found);
                }
                Ok(Parsed::new(found, bytes))
            })
            .await
        };
        Ok(self.parsed.get_or_insert_async(&key, load).await?.found)
    }

    pub async fn of_tenant(&self, tenant: &str) -> Result<Arc<Found>> {
        let Some(revision) = self.store.tenant_revision(tenant).await? else {
            return Ok(Arc::default());
        };
        let key = Key::Tenant {
            tenant: tenant.to_owned(),
            revision,
            edition: self.live.edition(),
        };
        // The skills may be newer than `revision`. That is harmless: no later request asks for it.
        let load = async {
            let stored = self.store.tenant_skills(tenant).await?;
            let config = self.live.get();
            off_thread_if(true, move || {
                let mut found = Found::default();
                for skill in &stored {
                    found.add(read_tenant_skill(skill, &config));
                }
                Ok(Parsed::new(
                    found,
                    stored.iter().map(Message::encoded_len).sum(),
                ))
            })
            .await
        };
        Ok(self.parsed.get_or_insert_async(&key, load).await?.found)
    }

    pub async fn put_tenant_skill(
        &self,
        who: &Principal,
        name: String,
        content: Vec<u8>,
    ) -> Result<proto::Skill> {
        let stored = TenantSkill { name, content };
        let config = self.live.get();
        let (skill, stored) = off_thread_if(true, move || {
            Ok((read_tenant_skill(&stored, &config), stored))
        })
        .await?;
        let invalid = |reason: String| {
            Fault::new(
                ErrorCode::InvalidSkill,
                format!("skill `{}`: {reason}", stored.name),
            )
        };
        let skill = skill.map_err(|refusal| invalid(refusal.note().to_string()))?;
        if skill.name != stored.name {
            return Err(invalid(format!("its manifest names it `{}`", skill.name)));
        }
        if !self.store.put_tenant_skill(who.tenant(), &stored).await? {
            let Quota { skills, bytes } = Quota::default();
            let message = format!(
                "a tenant may store {skills} skills, of {} MiB in all",
                bytes >> 20
            );
            return Err(Fault::new(ErrorCode::LimitExceeded, message));
        }
        tracing::info!(
            tenant = who.tenant(),
            skill = skill.name,
            digest = skill.digest,
            "stored a tenant's skill"
        );
        Ok(describe(&Listed {
            skill: Arc::new(skill),
            trusted: true,
            shadows: Vec::new(),
        }))
    }

    pub async fn require_tenant_skill(&self, who: &Principal, name: &str) -> Result<()> {
        let stored = self.store.tenant_skills(who.tenant()).await?;
        if stored.iter().any(|skill| skill.name == name) {
            return Ok(());
        }
        let message = format!("the tenant has stored no skill `{name}`");
        Err(Fault::new(ErrorCode::SkillNotFound, message))
    }

    pub async fn delete_tenant_skill(&self, who: &Principal, name: &str) -> Result<()> {
        self.store.delete_tenant_skill(who.tenant(), name).await?;
        tracing::info!(
            tenant = who.tenant(),
            skill = name,
            "deleted a tenant's skill"
        );
        Ok(())
    }
}

fn read_tenant_skill(stored: &TenantSkill, config: &Config) -> Result<Skill, Refusal> {
    read_skill(
        &stored.content,
        Origin::stored(Level::Tenant, &stored.name),
        config,
    )
}
