//! `skillgate serve`: starts services, and stops them on a signal.

mod args;
mod backend;
mod banner;
mod identity;
mod internal;
mod output;
mod reload;
mod telemetry;
mod wiring;

use std::{process::ExitCode, time::Duration};

pub use args::{Args, Service};
pub use internal::Trust;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{commands::Outcome, terminal};

/// On top of `hosting.drain_timeout`. By default the two stay below the 30 seconds after which
/// Kubernetes kills a pod.
const LAST_REQUESTS: Duration = Duration::from_secs(5);

pub fn run(args: Args) -> Outcome {
    let service = args.service;
    let approval_mode = args.approval_mode;
    let reloader = reload::Reloader::load(args)?;
    let config = reloader.live().get();
    let drain_deadline = config.hosting.drain_timeout + LAST_REQUESTS;
    terminal::remarks(&config);

    let output = output::Output::of(&config);
    tokio::runtime::Runtime::new()?.block_on(async {
        let _telemetry = telemetry::start(service, &config)?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut next_signal = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let shutdown = CancellationToken::new();
        let wiring::Started { banner, mut serving } =
            wiring::start(service, reloader.live(), approval_mode, &shutdown).await?;
        reloader.watch()?;
        output.print_banner(&banner.to_string())?;

        tokio::select! {
            outcome = &mut serving => return outcome.map(|()| ExitCode::SUCCESS),
            () = next_signal() => shutdown.cancel(),
        }
        tracing::info!("finishing the requests in flight");
        tokio::select! {
            outcome = serving => outcome?,
            () = next_signal() => tracing::warn!("stopping at once, on a second signal"),
            () = tokio::time::sleep(drain_deadline) => tracing::warn!("stopping with connections still open"),
        }
        Ok(ExitCode::SUCCESS)
    })
}
