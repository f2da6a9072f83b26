//! The one way in: every request is matched against the route table, admitted, and handed to its
//! handler.
//!
//! axum's own router is not used. It can admit a request only in a layer, and its layers cost more
//! than a decision.

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc};

use axum::{
    body::Body,
    extract::Request,
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::{MethodRouter, any},
};
use futures::FutureExt;
use tower::{Layer, Service, service_fn};
use tracing::Span;
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    admission::{Access, Admission, Needs, end_with_credential},
    extract::Matched,
    observe::Observed,
    openapi::operations,
};
use crate::{
    auth::Authenticated,
    error::{Error, Result, StartError},
};

/// A row of the route table. The router and the OpenAPI document are both made from it, so neither
/// can lack a route. It is lazy, since all rows' schemas at once would take 3 MiB.
pub type Route<S> = (Access, fn() -> UtoipaMethodRouter<S>);

/// Answers a check without axum's handler and extractors, which would add 8% to its cost.
#[async_trait::async_trait]
pub trait Shortcut: Send + Sync {
    async fn answer(&self, who: &Authenticated, id: &str, body: Body) -> Result<Response>;
}

pub struct Router {
    shortcut: Arc<dyn Shortcut>,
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
    /// The segments of the request's path that stand for the pattern's `{names}`.
    fn parameters<'a>(&self, head: &'a Parts) -> impl Iterator<Item = &'a str> {
        let segments = self.pattern.split('/').zip(head.uri.path().split('/'));
        segments.filter_map(|(pattern, value)| pattern.starts_with('{').then_some(value))
    }

    /// A method that the path does not take still needs the path's credential.
    fn access(&self, method: &Method) -> Access {
        if let Some((_, access)) = self.access.iter().find(|(listed, _)| listed == method) {
            return *access;
        }
        let other = self.access.first().map_or(Access::REST, |first| first.1);
        Access {
            credential: other.credential,
            ..Access::REST
        }
    }
}

impl Router {
    pub fn new<S: Shortcut + 'static>(
        routes: Vec<Route<Arc<S>>>,
        state: &Arc<S>,
        admission: Admission,
    ) -> Result<Self, StartError> {
        let resource = |pattern: &str, handlers| Resource {
            pattern: pattern.to_owned(),
            access: Vec::new(),
            handlers,
        };
        let no_method = || {
            MethodRouter::new()
                .fallback(async || Error::WrongMethod)
                .with_state(())
        };
        let mut resources = BTreeMap::new();
        for (access, route) in routes {
            let (_, described, handler) = route();
            for (path, mut item) in described.paths {
                let mut known = resources
                    .remove(&path)
                    .unwrap_or_else(|| resource(&path, no_method()));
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
            shortcut: state.clone(),
            paths,
            unknown: resource("unknown", any(async || Error::UnknownRoute)),
            admission,
        })
    }

    /// The span is outermost, so that refusals are traced too. CORS comes before admission, since a
    /// preflight has no token.
    pub async fn answer(&self, request: Request) -> Response {
        let resource = self
            .paths
            .at(request.uri().path())
            .map_or(&self.unknown, |found| found.value);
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
                return Box::pin(self.with_cors(resource, request, &observed.span)).await;
            }
            self.enter(resource, request, &observed.span).await
        });
        let response = observed.around(answering).await;
        observed.finish(response.status());
        response
    }

    async fn with_cors(&self, resource: &Resource, request: Request, span: &Span) -> Response {
        let is_preflight = request.method() == Method::OPTIONS;
        let route =
            service_fn(|request| self.enter(resource, request, span).map(Ok::<_, Infallible>));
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

    async fn enter(&self, resource: &Resource, request: Request, span: &Span) -> Response {
        let access = resource.access(request.method());
        let (mut head, body) = request.into_parts();
        let (who, _in_flight) = match self.admission.admit(&access, &head).await {
            Ok(admitted) => admitted.unzip(),
            Err(error) => {
                let parameters = resource.parameters(&head).map(str::to_owned).collect();
                head.extensions.insert(Matched {
                    who: None,
                    parameters,
                });
                return (access.refuse)(error, Request::from_parts(head, body)).await;
            }
        };
        span.record("tenant", who.as_ref().map(|who| who.tenant()));
        if let Some(who) = &who
            && access.has_shortcut
            && let Some(id) = resource
                .parameters(&head)
                .next()
                .filter(|id| !id.contains('%'))
        {
            return self.shortcut.answer(who, id, body).await.into_response();
        }
        let parameters = resource.parameters(&head).map(str::to_owned).collect();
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
