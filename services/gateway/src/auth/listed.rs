//! Remembers in the store which tenants have had an entry in the configuration.
//!
//! After a restart, nothing else tells a tenant whose entry was removed from one that only the
//! identity provider ever named, and its JWTs would get `tenant_defaults`.

use std::{collections::BTreeSet, time::Duration};

use quick_cache::sync::Cache;
use redis::cmd;
use skillgate_config::Config;
use skillgate_store::{Access, Backend, Keys, Result};
use skillgate_wire::DEFAULT_TENANT;
use tokio_util::task::AbortOnDropHandle;

const CACHED_TENANTS: usize = 50_000;
const RETRY_PAUSE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(600);

/// What the store says, for as long as one configuration is in force.
pub struct Listed {
    backend: Backend,
    present: BTreeSet<String>,
    /// Removed while this process ran, which the store need not confirm.
    removed: BTreeSet<String>,
    looked_up: Cache<String, bool>,
    recording: Option<AbortOnDropHandle<()>>,
}

impl Listed {
    pub fn new(backend: &Backend, config: &Config) -> Self {
        Self {
            backend: backend.clone(),
            present: config.tenants.keys().cloned().collect(),
            removed: (config
                .removed_tenants
                .keys()
                .filter(|name| !config.is_deleted(name))
                .cloned())
            .collect(),
            looked_up: Cache::new(CACHED_TENANTS),
            recording: None,
        }
    }

    /// Stores the names in the background, and again now and then, in case the store has lost them.
    pub fn record(&mut self) {
        let backend = self.backend.clone();
        let tenants: Vec<_> = self.present.union(&self.removed).cloned().collect();
        let recording = async move {
            loop {
                for tenant in tenants.iter().filter(|name| *name != DEFAULT_TENANT) {
                    while write(&backend, tenant).await.is_err() {
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
                tokio::time::sleep(RENEWAL).await;
            }
        };
        self.recording = Some(AbortOnDropHandle::new(tokio::spawn(recording)));
    }

    pub fn was_removed_here(&self, tenant: &str) -> bool {
        self.removed.contains(tenant)
    }

    /// Whether a tenant that has no entry now had one once.
    pub async fn was_removed(&self, tenant: &str) -> Result<bool> {
        if self.was_removed_here(tenant) {
            return Ok(true);
        }
        if let Some(known) = self.looked_up.get(tenant) {
            return Ok(known);
        }
        // Boxed, so that this rare path does not enlarge every request's future.
        let was_listed = Box::pin(read(&self.backend, tenant)).await?;
        self.looked_up.insert(tenant.to_owned(), was_listed);
        Ok(was_listed)
    }
}

async fn write(backend: &Backend, tenant: &str) -> Result<()> {
    let key = Keys::of(tenant).listed();
    match backend {
        Backend::Redis(redis) => redis.query(cmd("SET").arg(key).arg("")).await,
        Backend::Sqlite(sqlite) => {
            let stored = sqlite.run(Access::Write, move |sql| sql.put(&key, "", Duration::MAX));
            stored.await
        }
    }
}

async fn read(backend: &Backend, tenant: &str) -> Result<bool> {
    let key = Keys::of(tenant).listed();
    let found: Option<String> = match backend {
        Backend::Redis(redis) => redis.query(cmd("GET").arg(key)).await?,
        Backend::Sqlite(sqlite) => sqlite.run(Access::Read, move |sql| sql.get(&key)).await?,
    };
    Ok(found.is_some())
}
