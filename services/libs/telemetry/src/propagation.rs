//! Carries a trace from one process to the next, as a W3C `traceparent`.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::atomic::{AtomicBool, Ordering},
};

use opentelemetry::{
    Context,
    propagation::{Extractor, Injector, TextMapPropagator},
    trace::{SpanContext, TraceContextExt, TraceFlags, TraceState},
};
use opentelemetry_sdk::{
    propagation::TraceContextPropagator,
    trace::{IdGenerator, RandomIdGenerator},
};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the HTTP header and of the gRPC metadata.
pub const HEADER: &str = "traceparent";

static IS_ON: AtomicBool = AtomicBool::new(false);
static IS_EXPORTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn switch_on(is_exported: bool) {
    IS_ON.store(true, Ordering::Relaxed);
    IS_EXPORTED.store(is_exported, Ordering::Relaxed);
}

/// Whether spans get ids in this process.
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// Whether spans also go to a collector. If not, their ids serve only the log.
pub fn is_exported() -> bool {
    IS_EXPORTED.load(Ordering::Relaxed)
}

/// Whether the running code serves a request whose spans go to a collector.
pub fn is_sampled() -> bool {
    is_exported() && Context::map_current(|current| current.span().span_context().is_sampled())
}

/// What to send with a request that the running code makes.
pub fn current() -> Option<String> {
    let mut header = is_on().then_some(Header(None))?;
    TraceContextPropagator::new().inject(&mut header);
    header.0
}

/// Makes a span that has not been entered a child of the caller's. A missing or malformed header
/// starts a new trace.
pub fn continued(span: Span, traceparent: Option<&str>) -> Span {
    if is_on() && !span.is_disabled() {
        // It fails only for a span that is not traced.
        span.set_parent(parent(traceparent)).ok();
    }
    span
}

fn parent(traceparent: Option<&str>) -> Context {
    TraceContextPropagator::new().extract_with_context(&Context::new(), &Header(traceparent))
}

/// Trace ids for a check's log lines, without a span. An unexported span would add 10% to its cost.
#[derive(Default)]
pub struct Ids(Option<Context>);

impl Ids {
    /// Continues the caller's trace or starts one. Empty if ids are not logged, or spans are
    /// exported.
    pub fn continuing(traceparent: Option<&str>) -> Self {
        if !is_on() || is_exported() {
            return Self(None);
        }
        let random = RandomIdGenerator::default();
        let parent = parent(traceparent);
        let (trace, flags) = match parent.span().span_context() {
            caller if caller.is_valid() => (caller.trace_id(), caller.trace_flags()),
            _ => (random.new_trace_id(), TraceFlags::SAMPLED),
        };
        let own = SpanContext::new(trace, random.new_span_id(), flags, false, TraceState::NONE);
        Self(Some(parent.with_remote_span_context(own)))
    }

    /// The current ids, to pass to a spawned task.
    pub fn current() -> Self {
        Self(is_on().then(Context::current))
    }

    pub fn around<F: Future>(&self, mut work: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |waker| {
            let _attached = self.0.clone().map(Context::attach);
            work.as_mut().poll(waker)
        })
    }
}

/// The value of [`HEADER`], which is the only one that is read or written.
struct Header<T>(Option<T>);

impl Extractor for Header<&str> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.filter(|_| name == HEADER)
    }

    fn keys(&self) -> Vec<&str> {
        vec![HEADER]
    }
}

impl Injector for Header<String> {
    fn set(&mut self, name: &str, value: String) {
        if name == HEADER {
            self.0 = Some(value);
        }
    }
}
