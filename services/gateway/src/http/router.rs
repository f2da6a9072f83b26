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
use futures::{FutureExt, future::BoxFuture};
use skillgate_wire::{Door, load::Held};
use tower::{Layer, Service, service_fn};
use tracing::Span;
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    admission::{Access, Admission, Needs, end_with_credential},
    extract::Matched,
    observe::Observed,
    openapi::operations,
    replies,
    strangers::Link,
    upload::Upload,
};
use crate::{
    auth::Authenticated,
    error::{Error, Result, StartError},
    quotas::large::{LISTINGS, SLOW_BYTES, aside},
};

/// A row of the route table. The router and the OpenAPI document are both made from it, so neither
/// can lack a route. It is lazy, since all rows' schemas at once would take 3 MiB.
pub type Route<S> = (Access, fn() -> UtoipaMethodRouter<S>);

/// Answers a check without axum's handler and extractors, which would add 8% to its cost.
#[async_trait::async_trait]
pub trait Shortcut: Send + Sync {
    async fn answer(&self, who: &Authenticated, id: &str, body: Vec<u8>) -> Result<Response>;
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
    pub async fn answer(&self, request: Request, link: &Arc<Link>) -> Response {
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
                return Box::pin(self.with_cors(resource, request, link, &observed.span)).await;
            }
            self.enter(resource, request, link, &observed.span).await
        });
        let response = observed.around(answering).await;
        observed.finish(response.status());
        response
    }

    async fn with_cors(
        &self,
        resource: &Resource,
        request: Request,
        link: &Arc<Link>,
        span: &Span,
    ) -> Response {
        let is_preflight = request.method() == Method::OPTIONS;
        let route = service_fn(|request| {
            self.enter(resource, request, link, span)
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
        request: Request,
        link: &Arc<Link>,
        span: &Span,
    ) -> Response {
        let access = resource.access(request.method());
        let (head, body) = request.into_parts();
        let admitted = self.admission.admit(&access, &head).await;
        let mut visit = Visit {
            resource,
            access,
            head,
            link,
        };
        let (who, _in_flight) = match admitted {
            Ok(Some(admitted)) => admitted,
            Ok(None) => return visit.handle(None, None, Body::empty()).await,
            Err(error) => {
                // A door may tell the caller where to get a credential.
                let config = self.admission.auth.core.config();
                visit.head.extensions.insert(config);
                return visit.refuse(error, Upload::default(), body).await;
            }
        };
        link.make_known(|| self.admission.quotas.connection(who.tenant()));
        span.record("tenant", who.tenant());
        if access.credential != Needs::Throughout {
            return self.serve(visit, &who, body).await;
        }
        match Box::pin(who.while_valid(self.serve(visit, &who, body))).await {
            Ok(response) => end_with_credential(who, response),
            Err(fault) => Error::from(fault).into_response(),
        }
    }

    /// Reads the body, and keeps a request that may be much work out of the others' way.
    async fn serve(&self, visit: Visit<'_>, who: &Authenticated, mut body: Body) -> Response {
        let tenant = who.tenant();
        let is_listing = visit.access.is_listing;
        let mut upload = Upload::default();
        if let Err(error) = upload.receive(who, &visit.access, &mut body).await {
            return visit.refuse(error, upload, body).await;
        }
        let is_slow = is_listing || upload.bytes.len() > SLOW_BYTES;
        let answering = pin!(self.dispatch(visit, who, upload));
        if !is_slow {
            return answering.await;
        }
        let in_turn = async {
            let _turn = match is_listing {
                true => Some(LISTINGS.take(tenant).await?),
                false => None,
            };
            Result::<_>::Ok(aside(tenant, answering).await)
        };
        Box::pin(in_turn).await.into_response()
    }

    async fn dispatch(
        &self,
        visit: Visit<'_>,
        who: &Authenticated,
        mut upload: Upload,
    ) -> Response {
        let Visit { access, .. } = visit;
        if let Err(error) = upload.count_values(access.inputs()) {
            return visit.refuse(error, upload, Body::empty()).await;
        }
        let held = upload.held.map(Arc::new);
        let response = if access.has_shortcut
            && let Some(id) = visit.plain_id()
        {
            let answering = self.shortcut.answer(who, id, upload.bytes);
            answering.await.into_response()
        } else {
            let body = upload.bytes.into();
            visit.handle(Some(who.clone()), held.clone(), body).await
        };
        match replies::is_large(&response) {
            Some(true) => Box::pin(replies::count(who.tenant(), access.is_listing, response)).await,
            // The other doors count their streams themselves.
            None if access.door == Door::Mcp => replies::count_stream(who.tenant(), held, response),
            _ => response,
        }
    }
}

/// A request on its way to its route.
struct Visit<'a> {
    resource: &'a Resource,
    access: Access,
    head: Parts,
    link: &'a Arc<Link>,
}

impl Visit<'_> {
    /// The first parameter, if it needs no decoding.
    fn plain_id(&self) -> Option<&str> {
        let first = self.resource.parameters(&self.head).next();
        first.filter(|id| !id.contains('%'))
    }

    fn handle(
        self,
        who: Option<Authenticated>,
        held: Option<Arc<Held>>,
        body: Body,
    ) -> impl Future<Output = Response> + use<> {
        let mut handlers = self.resource.handlers.clone();
        let handling = handlers.call(self.into_request(who, held, body));
        handling.map(IntoResponse::into_response)
    }

    fn refuse(self, error: Error, upload: Upload, rest: Body) -> BoxFuture<'static, Response> {
        let start = upload.discard(rest, self.link);
        (self.access.refuse)(error, self.into_request(None, None, start))
    }

    fn into_request(
        mut self,
        who: Option<Authenticated>,
        held: Option<Arc<Held>>,
        body: Body,
    ) -> Request {
        let parameters = self.resource.parameters(&self.head).map(str::to_owned);
        let matched = Matched {
            who,
            parameters: parameters.collect(),
            link: self.link.clone(),
            held,
        };
        self.head.extensions.insert(matched);
        Request::from_parts(self.head, body)
    }
}
