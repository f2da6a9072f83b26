//! The REST door. JSON is camelCase, and a body with an unknown key is refused.

mod approvals;
pub mod checks;
pub mod clients;
mod decisions;
mod events;
mod explain;
pub mod extract;
mod grants;
mod me;
mod prompts;
mod sessions;
mod shell;
mod skills;
mod status;
mod tenant;
mod tools;

use std::{sync::Arc, time::SystemTime};

use axum::extract::State;
use prost_types::Timestamp;

use crate::{
    Gateway,
    api::{Route, document, route},
};

type Shared = State<Arc<Gateway>>;

/// These need no credential.
pub fn public_routes() -> Vec<Route> {
    vec![route!(status::health), route!(status::ready), route!(document::serve)]
}

pub fn routes() -> Vec<Route> {
    vec![
        route!(status::capabilities),
        route!(me::me),
        route!(status::metrics),
        route!(sessions::list),
        route!(sessions::open),
        route!(sessions::close),
        route!(clients::load),
        route!(clients::detach),
        route!(clients::heartbeat),
        route!(clients::status),
        route!(events::stream),
        route!(prompts::prompt),
        route!(prompts::cancel),
        route!(shell::run),
        route!(approvals::vote_in_session),
        route!(approvals::vote),
        route!(approvals::list),
        route!(clients::list_in_workspace),
        route!(sessions::set_mode),
        route!(sessions::open_child),
        route!(checks::check),
        route!(checks::report_answer),
        route!(checks::check_batch),
        route!(explain::explain),
        route!(skills::list),
        route!(skills::invoke),
        route!(tools::list),
        route!(tools::declare),
        route!(grants::list),
        route!(grants::add),
        route!(grants::revoke_skill),
        route!(grants::revoke),
        route!(decisions::list),
        route!(tenant::rules),
        route!(tenant::put_rules),
        route!(skills::put),
        route!(skills::delete),
        route!(tenant::approvals),
        route!(tenant::approve),
        route!(tenant::withdraw),
    ]
}

fn rfc3339(timestamp: Timestamp) -> Option<String> {
    SystemTime::try_from(timestamp).ok().map(|time| humantime::format_rfc3339_millis(time).to_string())
}

/// The contracts say "none" with an empty string; JSON leaves the member out.
fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
