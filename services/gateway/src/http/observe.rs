//! Gives each request a span, and counts it.

use std::pin::Pin;

use axum::http::{Method, Request, StatusCode};
use skillgate_telemetry::{metrics, propagation, propagation::Ids};
use tracing::{Instrument, Span, field::Empty};

/// Asked for every few seconds, and not worth a trace.
const PROBES: [&str; 3] = ["/health", "/ready", "/metrics"];

/// It has a span only for a collector: one that merely gives log lines their context costs too much
/// here.
pub const CHECK: &str = "/session/{id}/check";

/// Names the route's pattern, never the URI, which holds callers' text.
pub struct Observed<'a> {
    pub span: Span,
    ids: Ids,
    route: &'a str,
}

impl<'a> Observed<'a> {
    pub fn start<B>(request: &Request<B>, route: &'a str) -> Self {
        let (span, ids) = match route {
            CHECK if !propagation::is_exported() => {
                (Span::none(), Ids::continuing(traceparent(request)))
            }
            probe if PROBES.contains(&probe) => (Span::none(), Ids::default()),
            _ => (span(request, route), Ids::default()),
        };
        Self { span, ids, route }
    }

    pub fn around<F: Future>(&self, answering: Pin<&mut F>) -> impl Future<Output = F::Output> {
        self.ids.around(answering).instrument(self.span.clone())
    }

    pub fn finish(&self, status: StatusCode) {
        match self.route {
            CHECK => metrics::answered_often(CHECK, status.as_u16()),
            route => metrics::answered(route, status.as_u16()),
        }
        if propagation::is_on() {
            self.span
                .record("http.response.status_code", i64::from(status.as_u16()));
            if status.is_server_error() {
                self.span.record("otel.status_code", "error");
            }
        }
    }
}

fn traceparent<B>(request: &Request<B>) -> Option<&str> {
    propagation::is_on().then(|| request.headers().get(propagation::HEADER)?.to_str().ok())?
}

fn span<B>(request: &Request<B>, route: &str) -> Span {
    let usual = [
        Method::GET,
        Method::POST,
        Method::PUT,
        Method::DELETE,
        Method::OPTIONS,
        Method::HEAD,
    ];
    let method = if usual.contains(request.method()) {
        request.method().as_str()
    } else {
        "_OTHER"
    };
    if !propagation::is_on() {
        return tracing::info_span!("http", method, route, tenant = Empty);
    }
    let span = tracing::info_span!(
        "http",
        otel.name = format!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
        tenant = Empty,
    );
    propagation::continued(span, traceparent(request))
}
