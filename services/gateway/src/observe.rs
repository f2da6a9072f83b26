//! Gives each request a span, and counts it.

use axum::{
    extract::{MatchedPath, Request},
    http::Method,
    middleware::Next,
    response::Response,
};
use skillgate_telemetry::{metrics, propagation};
use tracing::{Instrument, Span, field::Empty};

/// Asked for every few seconds, and not worth a trace.
const PROBES: [&str; 3] = ["/health", "/ready", "/metrics"];

/// Names the route's pattern, never the URI, which holds callers' text.
pub async fn request(request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let route = matched.as_ref().map_or("unknown", MatchedPath::as_str);
    let span = if PROBES.contains(&route) { Span::none() } else { span(&request, route) };
    let response = next.run(request).instrument(span.clone()).await;
    metrics::answered(route, response.status().as_u16());
    if propagation::is_on() {
        span.record("http.response.status_code", i64::from(response.status().as_u16()));
        if response.status().is_server_error() {
            span.record("otel.status_code", "error");
        }
    }
    response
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
