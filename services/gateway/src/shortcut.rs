//! Takes a plain check past the router, whose layers and extractors cost twice what the decision does.
//!
//! The same functions guard and answer it as on its route. Any check with something unusual about it takes that route.

use std::{pin::pin, sync::Arc};

use axum::{
    http::{Method, Request, header},
    response::{IntoResponse, Response},
};
use hyper::body::Incoming;

use crate::{
    Gateway,
    doors::rest::{checks, extract},
    observe::{self, Observed},
};

/// A check that needs no CORS, for a session whose id needs no decoding.
pub fn takes(request: &Request<Incoming>) -> bool {
    let is_plain = |id: &str| !id.is_empty() && !id.bytes().any(|byte| matches!(byte, b'/' | b'%'));
    request.method() == Method::POST
        && session_of(request.uri().path()).is_some_and(is_plain)
        && !request.headers().contains_key(header::ORIGIN)
}

/// The id as the path spells it, if that is the path of a check.
pub fn session_of(path: &str) -> Option<&str> {
    path.strip_prefix("/session/")?.strip_suffix("/check")
}

pub async fn check(gateway: Arc<Gateway>, request: Request<Incoming>) -> Response {
    let observed = Observed::start(&request, observe::CHECK);
    let (head, body) = request.into_parts();
    let answering = pin!(async {
        gateway.guards.admit(&head.headers, &head.uri)?;
        let admitted = gateway.admit(&head, &observed.span).await?;
        let call = extract::parse(&extract::Bytes::up_to(extract::MAX_BODY_BYTES, body).await?.0)?;
        // The other checks that have arrived are read first. One step for many keeps its code in the processor's cache.
        tokio::task::yield_now().await;
        checks::answer(&gateway, &admitted.who, session_of(head.uri.path()).unwrap_or_default(), call).await
    });
    let response = observed.around(answering).await.into_response();
    observed.finish(response.status());
    response
}
