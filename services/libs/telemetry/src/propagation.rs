//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering},
};

use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the HTTP header and of the gRPC metadata.
pub const HEADER: &str = "traceparent";

static IS_ON: AtomicBool = AtomicBool::new(false);

pub(crate) fn switch_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// Whether spans get ids in this process.
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Whether the running code serves a traced request. Background work should start no trace of its own.
pub fn is_in_trace() -> bool {
    is_on() && Context::map_current(|current| current.has_active_span())
}

/// What to send with a request that the running code makes.
pub fn current() -> Option<String> {
    let mut headers = is_on().then(HashMap::<String, String>::new)?;
    TraceContextPropagator::new().inject(&mut headers);
    headers.remove(HEADER)
}

/// Makes a span that has not been entered a child of the caller's. A missing or malformed header starts a new trace.
pub fn continued(span: Span, traceparent: Option<&str>) -> Span {
    if is_on() {
        let headers: HashMap<_, _> = traceparent.map(|text| (HEADER.to_owned(), text.to_owned())).into_iter().collect();
        // It fails only for a span that is not traced.
        span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)).ok();
    }
    span
}
