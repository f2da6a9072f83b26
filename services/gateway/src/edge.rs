//! What a request passes on the way to its route. It is one layer, because axum clones and boxes every layer for each
//! request: four of them cost more than the decision.

use std::{convert::Infallible, pin::pin, sync::Arc};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tower::{Layer, ServiceExt, service_fn};

use crate::{Gateway, api::Gate, auth, observe::Observed};

/// From the outside in: the span, so that refusals are traced too; the Host and Origin guards; CORS, since a preflight
/// has no token; then authentication. The hook route refuses in its own way.
pub async fn pass(State((gateway, gate)): State<(Arc<Gateway>, Gate)>, request: Request, next: Next) -> Response {
    let matched = request.extensions().get::<MatchedPath>().cloned();
    let observed = Observed::start(&request, matched.as_ref().map_or("unknown", MatchedPath::as_str));
    let answering = pin!(async {
        if gate == Gate::Own {
            return next.run(request).await;
        }
        if let Err(refusal) = gateway.guards.admit(request.headers(), request.uri()) {
            return refusal.into_response();
        }
        if request.method() == Method::OPTIONS || request.headers().contains_key(header::ORIGIN) {
            return Box::pin(with_cors(gateway, gate, request, next)).await;
        }
        enter(gateway, gate, request, next).await
    });
    let response = observed.around(answering).await;
    observed.finish(response.status());
    response
}

async fn with_cors(gateway: Arc<Gateway>, gate: Gate, request: Request, next: Next) -> Response {
    let (is_preflight, cors) = (request.method() == Method::OPTIONS, gateway.guards.cors());
    let route = service_fn(move |request: Request| {
        let entering = enter(Arc::clone(&gateway), gate, request, next.clone());
        async move { Ok::<_, Infallible>(entering.await) }
    });
    let Ok(mut response) = cors.layer(route).oneshot(request).await;
    if is_preflight && response.status().is_success() {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}

async fn enter(gateway: Arc<Gateway>, gate: Gate, request: Request, next: Next) -> Response {
    match gate {
        Gate::Credential => auth::require(State(gateway), request, next).await.into_response(),
        Gate::Public | Gate::Own => next.run(request).await,
    }
}
