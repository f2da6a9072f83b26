//! Traces, metrics and logs of Skillgate's services, set up by the standard `OTEL_*` variables.
//!
//! Code elsewhere uses `tracing` for spans and events, and [`metrics`] for figures. Spans at the
//! debug level cost nothing unless traces are exported, so the path of a check uses those.

mod export;
mod log;
pub mod metrics;
pub mod propagation;
mod repeats;
pub mod stderr;

use std::{sync::mpsc, time::Duration};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::{metrics::SdkMeterProvider, trace::SdkTracerProvider};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

pub use crate::log::{Format, Log};

/// How long the final flush may delay exit.
const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up telemetry: {0}")]
pub struct StartError(String);

impl StartError {
    fn library(error: impl ToString) -> Self {
        Self(error.to_string())
    }
}

/// Dropping it sends what is still queued.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    meters: SdkMeterProvider,
    _log: Log,
}

impl Telemetry {
    /// Call it once, inside a Tokio runtime. `service` is the name to use if the environment gives
    /// none.
    pub fn start(service: &'static str, format: Format) -> Result<Self, StartError> {
        let resource = export::resource(service);
        let mut meters = SdkMeterProvider::builder()
            .with_resource(resource.clone())
            .with_reader(metrics::reader()?);
        let mut problems = Vec::new();
        if let Some(exporter) = export::metrics()
            .map_err(|problem| problems.push(problem))
            .unwrap_or_default()
        {
            meters = meters.with_periodic_exporter(exporter);
        }
        let meters = meters.build();
        opentelemetry::global::set_meter_provider(meters.clone());
        metrics::announce();

        let traces = SdkTracerProvider::builder().with_resource(resource);
        let exporter = export::spans()
            .map_err(|problem| problems.push(problem))
            .unwrap_or_default();
        let is_exported = exporter.is_some();
        let traces = match (exporter, format) {
            (Some(exporter), _) => Some(traces.with_batch_exporter(exporter).build()),
            // With no collector, trace ids still tie the services' lines together.
            (None, Format::Json) => Some(traces.build()),
            (None, Format::Text) => None,
        };
        let log = match &traces {
            Some(traces) => trace_and_log(traces, is_exported, format)?,
            None => start_log(LevelFilter::INFO)?,
        };
        // The variables may be meant for another program, so they never keep a service from
        // starting.
        problems
            .iter()
            .for_each(|problem| tracing::warn!(problem, "some telemetry is not exported"));
        Ok(Self {
            traces,
            meters,
            _log: log,
        })
    }
}

/// Sends the log to standard error as text, from `level` up unless `SKILLGATE_LOG` says otherwise.
/// It starts a thread, so it is for commands that run long.
pub fn start_log(level: LevelFilter) -> Result<Log, StartError> {
    let log = tracing_subscriber::registry()
        .with(log::filter(level)?)
        .with(log::layer(Format::Text));
    log.try_init().map_err(StartError::library)?;
    Log::start()
}

fn trace_and_log(
    traces: &SdkTracerProvider,
    is_exported: bool,
    format: Format,
) -> Result<Log, StartError> {
    let finest = if is_exported {
        LevelFilter::DEBUG
    } else {
        LevelFilter::INFO
    };
    // Libraries' spans and all events stay out of traces, since they may hold users' text.
    let own_spans = filter_fn(move |callsite| {
        callsite.is_span()
            && callsite.target().starts_with("skillgate")
            && *callsite.level() <= finest
    });
    let spans = tracing_opentelemetry::layer()
        .with_tracer(traces.tracer("skillgate"))
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_tracked_inactivity(false)
        .with_filter(own_spans.with_max_level_hint(finest));
    let lines = log::layer(format).with_filter(log::filter(LevelFilter::INFO)?);
    propagation::switch_on(is_exported);
    tracing_subscriber::registry()
        .with(spans)
        .with(lines)
        .try_init()
        .map_err(StartError::library)?;
    Log::start()
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // The metrics SDK ignores a time limit, so the wait is bounded here.
        let (done, finished) = mpsc::channel::<()>();
        let traces = self.traces.take();
        let meters = self.meters.clone();
        let also_done = done.clone();
        std::thread::spawn(move || (traces.map(|traces| traces.shutdown()), drop(done)));
        std::thread::spawn(move || (meters.shutdown(), drop(also_done)));
        finished.recv_timeout(FLUSH_DEADLINE).ok();
    }
}
