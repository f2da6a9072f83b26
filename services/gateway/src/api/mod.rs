//! The table of routes. The router and the OpenAPI document are both made from it, so neither can lack a route.

pub mod document;
pub mod failures;
pub mod record;
pub mod schemas;

use std::sync::Arc;

use axum::{Router, handler::Handler, routing::MethodRouter};
use utoipa_axum::{PathItemExt, router::UtoipaMethodRouter};

use crate::{Gateway, doors};

type State = Arc<Gateway>;

/// What stands between a request and its route.
#[derive(Clone, Copy, PartialEq)]
pub enum Gate {
    /// The Host and Origin guards.
    Public,
    /// The guards, then authentication.
    Credential,
    /// Nothing: the handler applies both, and refuses in its own protocol.
    Own,
}

/// One operation. [`route!`] makes it.
pub struct Route {
    path: String,
    service: MethodRouter<State>,
    /// Called only for the document, so that starting up builds no schema.
    describe: fn() -> UtoipaMethodRouter<State>,
}

/// The [`Route`] of a handler that has `#[utoipa::path]`. The attribute names only the handler's own answers: the
/// document adds the path's parameters and the common failures.
macro_rules! route {
    ($handler:ident $(:: $rest:ident)*) => { $crate::api::route!(@in [] $handler $($rest)*) };
    (@in [$($module:ident)*] $handler:ident) => {
        pastey::paste! {
            $crate::api::Route::new::<$($module::)* [<__path_ $handler>], _>(
                $($module::)* $handler,
                || utoipa_axum::routes!($($module::)* $handler),
            )
        }
    };
    (@in [$($module:ident)*] $next:ident $($rest:ident)+) => { $crate::api::route!(@in [$($module)* $next] $($rest)+) };
}
pub(crate) use route;

impl Route {
    pub fn new<P: utoipa::Path, T: 'static>(
        handler: impl Handler<T, State>,
        describe: fn() -> UtoipaMethodRouter<State>,
    ) -> Self {
        let methods = P::methods().into_iter().map(|method| method.to_method_filter());
        let service = methods.fold(MethodRouter::new(), |service, method| service.on(method, handler.clone()));
        Self { path: P::path(), service, describe }
    }

    /// Puts layers around this route alone.
    pub fn wrapped(self, wrap: impl FnOnce(MethodRouter<State>) -> MethodRouter<State>) -> Self {
        Self { service: wrap(self.service), ..self }
    }
}

/// The routes that belong behind `gate`. The caller puts them there.
#[expect(clippy::disallowed_methods, reason = "this is where the table becomes a router")]
pub fn router(gate: Gate) -> Router<State> {
    doors::routes(gate).into_iter().fold(Router::new(), |router, route| router.route(&route.path, route.service))
}
