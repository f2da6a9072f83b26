//! One folder a protocol.

pub mod acp;
mod console;
pub mod hooks;
mod mcp;
pub mod rest;

use crate::api::{Gate, Route};

/// Every route of the gateway, by what stands in front of it.
pub fn routes(gate: Gate) -> Vec<Route> {
    let doors = match gate {
        Gate::Public => vec![rest::public_routes(), console::routes()],
        Gate::Credential => vec![rest::routes(), mcp::routes(), acp::routes()],
        Gate::Own => vec![hooks::routes()],
    };
    doors.into_iter().flatten().collect()
}
