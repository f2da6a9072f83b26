//! The spans at both ends of a call between services, and `/metrics`.

use axum::{
    Router,
    http::{Extensions, HeaderMap, Request, StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use skillgate_telemetry::{metrics, propagation};
use tokio::net::TcpListener;
use tonic::{
    metadata::MetadataMap,
    service::{Interceptor, Routes},
};
use tracing::Span;

use crate::ServiceToken;

/// Health probes and scrapes get no span. Nor does the check stream, whose messages each have their
/// own.
pub fn server_span(request: &Request<()>) -> Span {
    let method = request.uri().path().trim_start_matches('/');
    if !method.starts_with("skillgate.") || method.ends_with("/CheckStream") {
        return Span::none();
    }
    let span = tracing::info_span!(
        "grpc",
        otel.name = method,
        otel.kind = "server",
        rpc.system.name = "grpc"
    );
    propagation::continued(
        span,
        request
            .headers()
            .get(propagation::HEADER)
            .and_then(|value| value.to_str().ok()),
    )
}

pub fn client_span(service: &'static str) -> Span {
    if !propagation::is_sampled() {
        return Span::none();
    }
    tracing::debug_span!(
        "call",
        otel.name = format!("call {service}"),
        otel.kind = "client",
        rpc.system.name = "grpc"
    )
}

pub fn pass_on<T>(request: &mut tonic::Request<T>) {
    if let Some(traceparent) = propagation::current().and_then(|text| text.parse().ok()) {
        request
            .metadata_mut()
            .insert(propagation::HEADER, traceparent);
    }
}

/// `/metrics` beside the contracts, behind the same token.
pub fn routes(token: &ServiceToken) -> Routes {
    let mut token = token.clone();
    let page = async move |headers: HeaderMap| {
        let request =
            tonic::Request::from_parts(MetadataMap::from_headers(headers), Extensions::new(), ());
        token
            .call(request)
            .map(|_| metrics_page())
            .map_err(|_| StatusCode::UNAUTHORIZED)
    };
    Routes::default()
        .into_axum_router()
        .route("/metrics", get(page))
        .into()
}

/// This process's metrics, in Prometheus format.
pub fn metrics_page() -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, metrics::CONTENT_TYPE)],
        metrics::render(),
    )
}

/// Serves `/metrics` to anyone who can reach the listener, for as long as it is polled.
pub async fn serve_metrics(listener: TcpListener) -> std::io::Result<()> {
    axum::serve(
        listener,
        Router::new().route("/metrics", get(async || metrics_page())),
    )
    .await
}
