//! Copies the log into the archive. Every policy replica does, and the archive takes each stretch
//! from only one of them. No check waits for any of this.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use skillgate_store::Log;
use skillgate_telemetry::metrics;
use skillgate_wire::{Result, clock};

use super::scan::Scan;
use crate::{archive::Archive, state::State, store::LogPosition};

const INTERVAL: Duration = Duration::from_millis(500);
/// How often it deletes old records, and looks for tenants that only other replicas have served.
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
const BATCH_RECORDS: usize = 2_000;
const BATCH_BYTES: usize = 2 << 20;

pub struct Archiver {
    archive: Arc<Archive>,
    state: Arc<State>,
    max_age: Duration,
    /// The last position known to be archived. Another replica may have gone further.
    known: HashMap<String, LogPosition>,
    /// The tenants that may have records to copy, or to delete.
    behind: BTreeSet<String>,
    aging: BTreeSet<String>,
    surveyed: Option<Instant>,
}

impl Archiver {
    pub fn new(archive: Arc<Archive>, state: Arc<State>, max_age: Duration) -> Self {
        Self {
            archive,
            state,
            max_age,
            known: HashMap::new(),
            behind: BTreeSet::new(),
            aging: BTreeSet::new(),
            surveyed: None,
        }
    }

    pub async fn run(mut self) {
        let mut caught_up = Instant::now();
        let mut is_failing = false;
        loop {
            let began = Instant::now();
            let outcome = self.round().await;
            match (
                &outcome,
                std::mem::replace(&mut is_failing, outcome.is_err()),
            ) {
                (Err(fault), false) => tracing::error!(
                    cause = fault.message,
                    "cannot archive the log; the store holds the backlog"
                ),
                (Ok(()), true) => tracing::info!("archiving the log again"),
                _ => {}
            }
            if !is_failing && self.behind.is_empty() {
                caught_up = began;
            }
            metrics::archive_lag(caught_up.elapsed());
            if is_failing || (self.behind.is_empty() && self.aging.is_empty()) {
                tokio::time::sleep(INTERVAL * if is_failing { 4 } else { 1 }).await;
            }
        }
    }

    /// One batch for each tenant, so that a busy one holds up no other.
    async fn round(&mut self) -> Result<()> {
        if self
            .surveyed
            .is_none_or(|at| at.elapsed() > SURVEY_INTERVAL.min(self.max_age))
        {
            self.aging.extend(self.archive.tenants().await?);
            self.behind.extend(self.state.store.tenants().await?);
            self.surveyed = Some(Instant::now());
        }
        self.behind.extend(self.state.cached_tenants());
        let mut outcome = Ok(());
        for tenant in self.behind.clone() {
            match self.copy(&tenant).await {
                Ok(true) => drop(self.behind.remove(&tenant)),
                Ok(false) => {}
                // The other tenants go on, unless it is the archive that fails.
                Err(fault) => {
                    self.archive.extent(&tenant).await?;
                    outcome = Err(fault);
                }
            }
        }
        let cutoff = clock::now_millis().saturating_sub(clock::millis(self.max_age));
        for tenant in self.aging.clone() {
            if self.archive.delete_before(&tenant, cutoff).await? {
                self.aging.remove(&tenant);
            }
        }
        outcome
    }

    /// Returns whether the archive has caught up with the tenant.
    async fn copy(&mut self, tenant: &str) -> Result<bool> {
        if self.state.live.get().is_deleted(tenant) {
            self.known.remove(tenant);
            return Ok(true);
        }
        let store = &*self.state.store;
        if let Some(known) = self.known.get(tenant)
            && store
                .read_log_after(tenant, Log::Main, *known, 1)
                .await?
                .is_empty()
        {
            return Ok(true);
        }
        let last = self.archive.extent(tenant).await?.last;
        self.known.insert(tenant.to_owned(), last);
        let mut scan = Scan::new(store, tenant);
        let (mut batch, mut bytes, mut reached, mut is_last) = (Vec::new(), 0, last, false);
        while !is_last && batch.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            let entries;
            (entries, is_last) = scan.after(reached).await?;
            reached = entries.last().map_or(reached, |(position, _)| *position);
            bytes += entries.iter().map(|(_, body)| body.len()).sum::<usize>();
            batch.extend(entries);
        }
        if batch.is_empty() {
            return Ok(true);
        }
        let gap = scan.gap_after(last).await?;
        if gap.is_some() && last != LogPosition::default() {
            tracing::error!(
                tenant,
                "the store dropped records before they could be archived"
            );
        }
        if self.archive.append(tenant, last, &batch, gap).await? {
            self.known.insert(tenant.to_owned(), reached);
        } else {
            // Another replica was first. Out of step with it, less is read twice.
            tokio::time::sleep(INTERVAL.mul_f32(fastrand::f32()) / 10).await;
        }
        Ok(is_last)
    }
}
