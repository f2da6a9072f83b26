//! HTTP, from the socket to a route's handler. It knows no route of its own.

pub mod admission;
pub mod extract;
mod failures;
pub mod guards;
pub mod listener;
mod observe;
pub mod openapi;
mod replies;
pub mod router;
mod stalls;
pub mod strangers;
pub mod tls;
mod upload;
