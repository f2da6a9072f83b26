use std::{
    fmt,
    io::{self, IsTerminal},
};

use opentelemetry::{Context, trace::TraceContextExt};
use tracing::{Event, Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use crate::{StartError, repeats, repeats::Folded, stderr};

/// Filters that `SKILLGATE_LOG` cannot override.
const MUTED: [&str; 3] = [
    // It logs whole messages, and toolsets' URLs with their keys.
    "rmcp=off",
    // It names connections by ids that no client sees, and traces whole messages.
    "agent_client_protocol=off",
    // It logs the collector's headers.
    "opentelemetry=warn",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// One object a line, with `trace_id` and `span_id` where the line belongs to a request.
    Json,
}

/// Dropping it writes out the lines that still wait.
#[must_use]
pub struct Log(());

impl Log {
    pub(crate) fn start() -> Result<Self, StartError> {
        stderr::start_queue().map_err(StartError::library)?;
        Ok(Self(()))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        repeats::report();
        stderr::flush();
    }
}

pub fn filter(level: LevelFilter) -> Result<EnvFilter, StartError> {
    let filter = EnvFilter::builder()
        .with_env_var("SKILLGATE_LOG")
        .with_default_directive(level.into());
    MUTED
        .iter()
        .try_fold(filter.from_env_lossy(), |filter, directive| {
            Ok(filter.add_directive(directive.parse().map_err(StartError::library)?))
        })
}

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    format: Format,
) -> Box<dyn Layer<S> + Send + Sync> {
    let layer = tracing_subscriber::fmt::layer().with_writer(|| stderr::Queued);
    match format {
        Format::Text => layer
            .with_ansi(io::stderr().is_terminal())
            .map_event_format(Folded)
            .boxed(),
        Format::Json => layer
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .map_event_format(|format| Folded(WithIds(format)))
            .boxed(),
    }
}

/// Adds the current trace's ids to the object that the inner format writes.
struct WithIds<F>(F);

impl<S, N, F> FormatEvent<S, N> for WithIds<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = String::new();
        self.0
            .format_event(context, Writer::new(&mut line), event)?;
        let ids = Context::map_current(|current| current.span().span_context().clone());
        match line.trim_end().strip_suffix('}').filter(|_| ids.is_valid()) {
            Some(open) => writeln!(
                writer,
                r#"{open},"trace_id":"{}","span_id":"{}"}}"#,
                ids.trace_id(),
                ids.span_id()
            ),
            None => writer.write_str(&line),
        }
    }
}
