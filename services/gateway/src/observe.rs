//! Gives each request a span, and counts it.

use axum::{
    extract::{MatchedPath, Request},
    http::{Method, StatusCode},
};
use skillgate_telemetry::{metrics, propagation};
use tracing::{Span, field::Empty};

/// Asked for every few seconds, and not worth a trace.
const PROBES: [&str; 3] = ["/health", "/ready", "/metrics"];

/// A span that only gives log lines their context would add a twentieth to its cost.
const CHECK: &str = "/session/{id}/check";

/// Names the route's pattern, never the URI, which holds callers' text.
pub struct Observed {
    pub span: Span,
    matched: Option<MatchedPath>,
}

impl Observed {
    pub fn start(request: &Request) -> Self {
        let matched = request.extensions().get::<MatchedPath>().cloned();
        let route = route(matched.as_ref());
        let is_spared = PROBES.contains(&route) || (route == CHECK && !propagation::is_on());
        Self { span: if is_spared { Span::none() } else { span(request, route) }, matched }
    }

    pub fn finish(self, status: StatusCode) {
        metrics::answered(route(self.matched.as_ref()), status.as_u16());
        if propagation::is_on() {
            self.span.record("http.response.status_code", i64::from(status.as_u16()));
            if status.is_server_error() {
                self.span.record("otel.status_code", "error");
            }
        }
    }
}

fn route(matched: Option<&MatchedPath>) -> &str {
    matched.map_or("unknown", MatchedPath::as_str)
}

fn span(request: &Request, route: &str) -> Span {
    let usual = [Method::GET, Method::POST, Method::PUT, Method::DELETE, Method::OPTIONS, Method::HEAD];
    let method = if usual.contains(request.method()) { request.method().as_str() } else { "_OTHER" };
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
    propagation::continued(span, request.headers().get(propagation::HEADER).and_then(|value| value.to_str().ok()))
}
