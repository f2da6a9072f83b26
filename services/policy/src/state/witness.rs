//! Notices when Redis has lost a tenant's stored rules, or has gone back to older ones.
//!
//! Each change of a tenant raises its version. Every replica remembers the newest version of every
//! tenant, and they share what they know through a list in Redis, which they write back if it is
//! lost too. A tenant whose stored version is below the newest has lost something.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use skillgate_config::LiveConfig;
use skillgate_store::{Result, StoreError};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::store::RuleVersions;

const INTERVAL: Duration = Duration::from_secs(5);
/// A replica that has news looks this often, until the others are sure to have read it.
const SHORT_INTERVAL: Duration = Duration::from_millis(400);
const NEWS_LASTS: Duration = Duration::from_secs(12);
/// After Redis was found empty, the time for a replica that has news to write it back, and for the
/// others to read it.
const SETTLING: Duration = Duration::from_secs(1);
/// On a cluster the list may be on a shard that is down, which must not hold up other tenants.
const PATIENCE: Duration = Duration::from_millis(250);

pub struct Witness {
    list: RuleVersions,
    live: LiveConfig,
    newest: RwLock<HashMap<String, u64>>,
    knowledge: Mutex<Knowledge>,
    /// Exchanges take turns, so that an old list is never read after a newer one.
    turn: tokio::sync::Mutex<()>,
    news: Notify,
}

#[derive(Default)]
struct Knowledge {
    /// Of the list as it was last read.
    serial: Option<String>,
    looked_at: Option<Instant>,
    /// Tenants whose newest version the list may lack.
    untold: BTreeSet<String>,
    news_at: Option<Instant>,
    settled_at: Option<Instant>,
    emptied_at: Option<u64>,
    is_restoring: bool,
    /// Tenants that have, or may have, lost their rules.
    suspects: BTreeSet<String>,
}

impl Witness {
    pub fn new(list: RuleVersions, live: LiveConfig) -> Self {
        Self {
            list,
            live,
            newest: RwLock::default(),
            knowledge: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            news: Notify::new(),
        }
    }

    pub fn newest(&self, tenant: &str) -> u64 {
        self.newest.read().get(tenant).copied().unwrap_or(0)
    }

    pub fn tenants(&self) -> BTreeSet<String> {
        self.newest.read().keys().cloned().collect()
    }

    /// Notes a version that Redis holds or held.
    pub fn saw(&self, tenant: &str, version: u64) {
        if self.raise(tenant, version) {
            let mut knowledge = self.knowledge.lock();
            knowledge.untold.insert(tenant.to_owned());
            knowledge.news_at = Some(Instant::now());
            self.news.notify_one();
        }
    }

    pub fn suspect(&self, tenant: &str) {
        self.knowledge.lock().suspects.insert(tenant.to_owned());
        self.news.notify_one();
    }

    pub fn take_suspects(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.knowledge.lock().suspects)
    }

    /// Brings this replica up to date before a session opens or a tenant changes. If Redis was just
    /// found empty, it waits for what the other replicas remember.
    pub async fn catch_up(&self) {
        if !matches!(timeout(PATIENCE, self.exchange()).await, Ok(Ok(()))) {
            // The checks that follow should not each wait in vain.
            self.knowledge.lock().looked_at = Some(Instant::now());
        }
        let settled_at = self.knowledge.lock().settled_at;
        if let Some(end) = settled_at.filter(|end| *end > Instant::now()) {
            sleep_until(end).await;
            timeout(PATIENCE, self.exchange()).await.ok();
        }
    }

    /// Whether a check should [`Self::catch_up`] first. An idle replica looks seldom.
    pub fn is_stale(&self) -> bool {
        let knowledge = self.knowledge.lock();
        knowledge.is_restoring
            || (knowledge.looked_at).is_none_or(|at| at.elapsed() > SHORT_INTERVAL)
    }

    /// Until a restore has succeeded, rules may be missing, and a second try would erase a change.
    pub fn refuse_if_restoring(&self) -> Result<()> {
        match self.knowledge.lock().is_restoring {
            true => Err(StoreError::Restoring),
            false => Ok(()),
        }
    }

    /// When Redis was last found empty, in milliseconds.
    pub fn emptied_at(&self) -> Option<u64> {
        self.knowledge.lock().emptied_at
    }

    /// Returns when it is time for the next [`Self::exchange`].
    pub async fn rest(&self) {
        sleep(SHORT_INTERVAL).await;
        let news_at = self.knowledge.lock().news_at;
        if news_at.is_none_or(|at| at.elapsed() > NEWS_LASTS) {
            timeout(INTERVAL - SHORT_INTERVAL, self.news.notified())
                .await
                .ok();
        }
    }

    /// Reads what the other replicas have seen, and tells them what this one has.
    pub async fn exchange(&self) -> Result<()> {
        let began = Instant::now();
        let (serial, is_restoring) =
            tokio::try_join!(self.list.serial(), self.list.is_restoring())?;
        self.knowledge.lock().is_restoring = is_restoring;
        if !self.is_current(&serial) {
            let _turn = self.turn.lock().await;
            // The second round writes back whatever the first found missing.
            let mut serial = serial;
            for _ in 0..2 {
                if !self.is_current(&serial) {
                    serial = Some(self.merge().await?);
                }
            }
        }
        self.knowledge.lock().looked_at = Some(began);
        Ok(())
    }

    fn is_current(&self, serial: &Option<String>) -> bool {
        let knowledge = self.knowledge.lock();
        serial.is_some() && *serial == knowledge.serial && knowledge.untold.is_empty()
    }

    /// Returns the list's serial.
    async fn merge(&self) -> Result<String> {
        // A deleted tenant has lost nothing, and its name must not be written back.
        let config = self.live.get();
        self.newest
            .write()
            .retain(|name, _| !config.is_deleted(name));
        let (untold, has_seen) = {
            let mut knowledge = self.knowledge.lock();
            knowledge.untold.retain(|name| !config.is_deleted(name));
            (knowledge.untold.clone(), knowledge.serial.is_some())
        };
        let with_version = |tenant: String| (tenant.clone(), self.newest(&tenant));
        let newer: Vec<_> = untold.into_iter().map(with_version).collect();
        let list = self.list.exchange(&newer, has_seen).await?;
        for (tenant, version) in &list.versions {
            self.raise(tenant, *version);
        }
        let mut knowledge = self.knowledge.lock();
        let newest = self.newest.read();
        let is_unlisted =
            |(tenant, version): &(&String, &u64)| list.versions.get(*tenant) < Some(*version);
        knowledge.untold = newest
            .iter()
            .filter(is_unlisted)
            .map(|(tenant, _)| tenant.clone())
            .collect();
        if !knowledge.untold.is_empty() {
            let untold = knowledge.untold.clone();
            knowledge.suspects.extend(untold);
            knowledge.news_at = Some(Instant::now());
            self.news.notify_one();
        }
        if let Some(left) = SETTLING.checked_sub(list.since_emptied) {
            if knowledge.settled_at.is_none_or(|end| end < Instant::now()) {
                tracing::error!(
                    "Redis has lost its data: sessions, stored rules and logs are gone"
                );
            }
            knowledge.settled_at = Some(Instant::now() + left);
        }
        knowledge.emptied_at = list.emptied_at;
        knowledge.serial = Some(list.serial.clone());
        Ok(list.serial)
    }

    /// Whether that was news.
    fn raise(&self, tenant: &str, version: u64) -> bool {
        if self.newest(tenant) >= version || self.live.get().is_deleted(tenant) {
            return false;
        }
        let mut newest = self.newest.write();
        let known = newest.entry(tenant.to_owned()).or_default();
        *known = version.max(*known);
        true
    }
}
