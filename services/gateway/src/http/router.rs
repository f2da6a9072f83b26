//! The one way in: every request is matched against the route table, admitted, and handed to its
//! handler.
//!
//! axum's own router is not used. It can admit a request only in a layer, and its layers cost more
//! than a decision.

use std::{collections::BTreeMap, convert::Infallible, pin::pin};

use axum::{
    extract::Request,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
    routing::MethodRouter,
};
use futures::FutureExt;
use tower::{Layer, Service, ServiceExt, service_fn};
use tracing::Span;
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    admission::{Access, Admission, Needs, end_with_credential},
    extract::Matched,
    observe::Observed,
    openapi::operations,
};
use crate::error::{Error, StartError};

/// A row of the route table. The router and the OpenAPI document are both made from it, so neither
/// can lack a route.
pub type Route<S> = (Access, UtoipaMethodRouter<S>);

pub struct Router {
    paths: matchit::Router<Resource>,
    unknown: Resource,
    admission: Admission,
}

/// The routes of one path.
struct Resource {
    pattern: String,
    access: Vec<(Method, Access)>,
    handlers: MethodRouter,
}

impl Resource {
    /// A method that the path does not take still needs the path's credential.
    fn access(&self, method: &Method) -> Access {
        let listed = self
            .access
            .iter()
            .find(|(listed, _)| listed == method)
            .or(self.access.first());
        listed.map_or(Access::REST, |(_, access)| *access)
    }
}

impl Router {
    pub fn new<S: Clone + Send + Sync + 'static>(
        routes: Vec<Route<S>>,
        state: &S,
        admission: Admission,
    ) -> Result<Self, StartError> {
        let resource = |pattern: &str, refusal: fn() -> Error| Resource {
            pattern: pattern.to_owned(),
            access: Vec::new(),
            handlers: MethodRouter::new()
                .fallback(async move || refusal())
                .with_state(()),
        };
        let mut resources = BTreeMap::new();
        for (access, (_, described, handler)) in routes {
            for (path, mut item) in described.paths {
                let mut known = resources
                    .remove(&path)
                    .unwrap_or_else(|| resource(&path, || Error::WrongMethod));
                known
                    .access
                    .extend(operations(&mut item).map(|(method, _)| (method, access)));
                known.handlers = known
                    .handlers
                    .merge(handler.clone().with_state(state.clone()));
                resources.insert(path, known);
            }
        }
        let mut paths = matchit::Router::new();
        resources
            .into_iter()
            .try_for_each(|(path, resource)| paths.insert(path, resource))?;
        Ok(Self {
            paths,
            unknown: resource("unknown", || Error::UnknownRoute),
            admission,
        })
    }

    /// The span is outermost, so that refusals are traced too. CORS comes before admission, since a
    /// preflight has no token.
    pub async fn answer(&self, request: Request) -> Response {
        let (resource, parameters) = match self.paths.at(request.uri().path()) {
            Ok(found) => (
                found.value,
                found
                    .params
                    .iter()
                    .map(|(_, value)| value.to_owned())
                    .collect(),
            ),
            Err(_) => (&self.unknown, Vec::new()),
        };
        let observed = Observed::start(&request, &resource.pattern);
        let answering = pin!(async {
            let is_from_a_page = request.method() == Method::OPTIONS
                || request.headers().contains_key(header::ORIGIN);
            if is_from_a_page
                && self
                    .admission
                    .guards
                    .check(request.headers(), request.uri())
                    .is_ok()
            {
                return Box::pin(self.with_cors(resource, parameters, request, &observed.span))
                    .await;
            }
            self.enter(resource, parameters, request, &observed.span)
                .await
        });
        let response = observed.around(answering).await;
        observed.finish(response.status());
        response
    }

    async fn with_cors(
        &self,
        resource: &Resource,
        parameters: Vec<String>,
        request: Request,
        span: &Span,
    ) -> Response {
        let is_preflight = request.method() == Method::OPTIONS;
        let route = service_fn(|request| {
            self.enter(resource, parameters.clone(), request, span)
                .map(Ok::<_, Infallible>)
        });
        let Ok(mut response) = self
            .admission
            .guards
            .cors()
            .layer(route)
            .call(request)
            .await;
        if is_preflight && response.status().is_success() {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        response
    }

    async fn enter(
        &self,
        resource: &Resource,
        parameters: Vec<String>,
        request: Request,
        span: &Span,
    ) -> Response {
        let access = resource.access(request.method());
        let (mut head, body) = request.into_parts();
        let (who, _in_flight) = match self.admission.admit(&access, &head).await {
            Ok(admitted) => admitted.unzip(),
            Err(error) => {
                head.extensions.insert(Matched {
                    who: None,
                    parameters,
                });
                return (access.refuse)(error, Request::from_parts(head, body)).await;
            }
        };
        span.record("tenant", who.as_ref().map(|who| who.tenant()));
        let watched = who
            .as_ref()
            .filter(|_| access.credential == Needs::Throughout)
            .cloned();
        head.extensions.insert(Matched { who, parameters });
        let handling = resource
            .handlers
            .clone()
            .call(Request::from_parts(head, body));
        let Some(who) = watched else {
            return handling.await.into_response();
        };
        match Box::pin(who.while_valid(handling)).await {
            Ok(response) => end_with_credential(who, response.into_response()),
            Err(fault) => Error::from(fault).into_response(),
        }
    }
}
