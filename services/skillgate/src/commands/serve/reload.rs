//! Reads the configuration again when its files change.

mod cuts;
mod pinned;
mod programs;
mod removed;
mod renames;
mod sources;

use std::{path::Path, sync::Arc, time::Duration};

use skillgate_config::{Config, LiveConfig};

use self::{
    cuts::{Arrival, Versions},
    renames::Renames,
    sources::{Sources, Version},
};
use super::Args;
use crate::commands::Result;

/// Files are read only after staying unchanged this long, which outlasts most saves.
const INTERVAL: Duration = Duration::from_millis(400);

/// A failed reload is retried after this many polls, since a missing file may have appeared.
const POLLS_PER_RETRY: u32 = 10;

pub struct Reloader {
    args: Args,
    live: LiveConfig,
    sources: Sources,
    versions: Versions,
    /// The version of the configuration file that is in force.
    in_force: Option<Version>,
    renames: Renames,
    /// Why the last reload failed, and the number of polls since.
    last_error: Option<(String, u32)>,
}

impl Reloader {
    /// Reads the configuration for the first time.
    pub fn load(args: Args) -> Result<Self> {
        let began = std::time::SystemTime::now();
        let config = args.clone().into_config()?;
        let sources = Sources::of(&config, began);
        let mut renames = Renames::default();
        renames.watch(config.file.iter().chain(&config.programs.files));
        Ok(Self {
            args,
            renames,
            versions: Versions::starting_with(&config),
            in_force: sources.version(),
            sources,
            live: Arc::new(config).into(),
            last_error: None,
        })
    }

    pub fn live(&self) -> LiveConfig {
        self.live.clone()
    }

    /// Runs for as long as the process does. Polling sees a swapped link anywhere in a path, on any
    /// file system.
    pub fn watch(mut self) -> std::io::Result<()> {
        if !self.sources.can_be_read_again() {
            return Ok(());
        }
        let runtime = tokio::runtime::Handle::current();
        let watching = move || {
            let _runtime = runtime.enter();
            loop {
                std::thread::sleep(INTERVAL);
                self.poll();
            }
        };
        std::thread::Builder::new()
            .name("reload".to_owned())
            .spawn(watching)
            .map(drop)
    }

    fn poll(&mut self) {
        self.renames.catch_up();
        let Some(has_changed) = self.sources.settled() else {
            return;
        };
        let is_retry_due = self.last_error.as_mut().is_some_and(|(_, polls)| {
            *polls += 1;
            *polls >= POLLS_PER_RETRY
        });
        if !has_changed && !is_retry_due {
            return;
        }
        let began = std::time::SystemTime::now();
        let read = self.read();
        if !self.sources.mark_read() {
            return;
        }
        let outcome = read.and_then(|config| {
            self.check_is_whole(&config)?;
            self.apply(config)
        });
        if let Ok(config) = &outcome {
            self.versions.add(config);
            self.in_force = self.sources.version();
            self.sources.renew(config, began);
            self.renames
                .watch(config.file.iter().chain(&config.programs.files));
        }
        let before = std::mem::replace(
            &mut self.last_error,
            outcome.clone().err().map(|reason| (reason, 0)),
        );
        if has_changed || before.map(|(reason, _)| reason).as_ref() != outcome.as_ref().err() {
            report(&outcome);
        }
    }

    fn read(&self) -> Result<Config, String> {
        if let Some(file) = self.sources.emptied() {
            return Err(format!(
                "{}: is empty; if that is meant, write `{{}}`",
                file.display()
            ));
        }
        // Only the file that was read at the start: its removal is a failure, and one that appears
        // later is not trusted.
        let file = self
            .live
            .get()
            .file
            .as_deref()
            .map(Config::load)
            .transpose()
            .map_err(|error| error.to_string())?;
        self.args
            .clone()
            .apply(file.unwrap_or_default())
            .map_err(|failure| failure.to_string())
    }

    fn check_is_whole(&self, next: &Config) -> Result<(), String> {
        let saved = self.sources.version();
        let both = saved.as_ref().zip(self.in_force.as_ref());
        let is_whole = |file: &Path| self.renames.arrived_whole(file);
        let arrival = match both {
            _ if next.file.as_deref().is_some_and(is_whole) => Arrival::Renamed,
            Some((saved, in_force)) if !saved.is_same_file(in_force) => Arrival::NewFile,
            _ => Arrival::InPlace,
        };
        self.versions.check(next, arrival)?;
        if saved != self.in_force {
            return Ok(());
        }
        programs::check(&self.live.get().programs, &next.programs, is_whole)
    }

    fn apply(&self, mut config: Config) -> Result<Arc<Config>, String> {
        let before = self.live.get();
        let waiting = pinned::keep(&before, &mut config);
        removed::keep(&before, &mut config);
        let config = self.live.replace(config)?;
        for tenant in config.removed_tenants.keys() {
            if before.tenants.contains_key(tenant) && !config.knows_tenant(tenant) {
                tracing::warn!(tenant, "the tenant is shut out until it has an entry again");
            }
        }
        for warning in config
            .warnings
            .iter()
            .filter(|warning| !before.warnings.contains(warning))
        {
            tracing::warn!("{}", crate::terminal::visible(warning));
        }
        if !waiting.is_empty() {
            tracing::warn!(
                "these settings keep their old values until a restart: {}",
                waiting.join(", ")
            );
        }
        if config.is_sandboxed() != before.is_sandboxed() && self.args.runs_gateway() {
            let state = if config.is_sandboxed() { "on" } else { "off" };
            tracing::warn!(
                "the sandbox is now {state} for new processes; those that run stay as they were \
                 started"
            );
        }
        Ok(config)
    }
}

fn report(outcome: &Result<Arc<Config>, String>) {
    skillgate_telemetry::metrics::reloaded(outcome.is_ok());
    match outcome {
        Ok(config) => tracing::info!(revision = config.revision, "reloaded the configuration"),
        Err(reason) => tracing::error!(
            reason,
            "cannot reload the configuration; the last good one stays in force"
        ),
    }
}
