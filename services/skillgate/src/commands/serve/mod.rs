//! `skillgate serve`: starts services, and stops them on a signal.

mod args;
mod banner;
mod identity;
mod internal;
mod reload;
pub mod store;
mod wiring;

use std::{io::Write, process::ExitCode, time::Duration};

pub use args::{Args, Service};
pub use internal::ServiceAuth;
use skillgate_config::{Config, LogFormat};
use skillgate_telemetry::{Format, Telemetry};
use skillgate_wire::Fault;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::{commands::Outcome, terminal};

/// On top of `hosting.drain_timeout`. By default the two stay below the 30 seconds after which
/// Kubernetes kills a pod.
const DRAIN_GRACE: Duration = Duration::from_secs(5);

const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

/// When dropped, writes out the decision records that still wait for standard output.
struct FlushGuard;

impl Drop for FlushGuard {
    fn drop(&mut self) {
        skillgate_policy::flush_mirror(FLUSH_DEADLINE);
    }
}

/// The allocator returns freed memory only while it is in use, so an idle process would keep what
/// its last large requests took.
async fn return_free_memory() {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        tokio::task::spawn_blocking(|| mimalloc::collect(true))
            .await
            .ok();
    }
}

/// On a thread, since a restarted service may inherit a pipe that is full already.
fn show_banner(text: String, config: &Config) -> std::io::Result<()> {
    // Standard output is reserved for the decision log, if that is printed.
    let is_reserved = config.decision_log.stdout;
    let show = move || {
        if is_reserved {
            anstream::stderr().write_all(text.as_bytes())
        } else {
            terminal::print(&text)
        }
    };
    std::thread::Builder::new().spawn(show).map(drop)
}

pub fn scheme(config: &Config) -> &'static str {
    match config.tls {
        Some(_) => "https",
        None => "http",
    }
}

fn process_name(service: Option<Service>, separator: char) -> String {
    match service {
        Some(service) => format!("skillgate{separator}{}", service.name()),
        None => "skillgate".to_owned(),
    }
}

pub fn run(args: Args) -> Outcome {
    let service = args.service;
    let approval_mode = args.approval_mode;
    let reloader = reload::Reloader::load(args)?;
    let config = reloader.live().get();
    let drain_deadline = config.hosting.drain_timeout + DRAIN_GRACE;

    skillgate_runner::raise_descriptor_limit();
    let _flush = FlushGuard;
    let log_format = match config.log_format {
        LogFormat::Text => Format::Text,
        LogFormat::Json => Format::Json,
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let _telemetry = Telemetry::start(process_name(service, '-').leak(), log_format)?;
        terminal::remarks(&config);
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut next_signal = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let shutdown = CancellationToken::new();
        let wiring::Started {
            banner,
            mut serving,
        } = wiring::start(service, reloader.live(), approval_mode, &shutdown).await?;
        // The process has callers from here on, and they are not its operator.
        Fault::keep_causes_for(|fault, cause| tracing::warn!(%cause, "{fault}"));
        reloader.watch()?;
        tokio::spawn(return_free_memory());
        show_banner(banner.text, &config)?;

        tokio::select! {
            outcome = &mut serving => return outcome.map(|()| ExitCode::SUCCESS),
            () = next_signal() => shutdown.cancel(),
        }
        tracing::info!("finishing the requests in flight");
        tokio::select! {
            outcome = serving => outcome?,
            () = next_signal() => tracing::warn!("stopping at once, on a second signal"),
            () = tokio::time::sleep(drain_deadline) => {
                tracing::warn!("stopping with connections still open");
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
