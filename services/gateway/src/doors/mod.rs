//! One folder a protocol.

pub mod acp;
pub mod hooks;
mod mcp;
pub mod rest;

use std::sync::Arc;

use axum::Router;

use crate::Gateway;

/// Every route that needs a credential.
pub fn routes() -> Router<Arc<Gateway>> {
    Router::new().merge(rest::routes()).merge(mcp::routes()).merge(acp::routes())
}
