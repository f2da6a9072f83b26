//! The REST door. JSON is camelCase, and a body with an unknown key is refused.

mod approvals;
mod checks;
pub mod clients;
mod decisions;
mod events;
pub mod extract;
mod grants;
mod prompts;
mod sessions;
mod shell;
mod skills;
mod status;
mod tenant;
mod tools;

use std::{sync::Arc, time::SystemTime};

use axum::{
    Router,
    extract::State,
    routing::{delete, get, post, put},
};
use prost_types::Timestamp;

use crate::Gateway;

type Shared = State<Arc<Gateway>>;

/// For probes, which have no credential.
pub fn public_routes() -> Router<Arc<Gateway>> {
    Router::new().route("/health", get(status::health)).route("/ready", get(status::ready))
}

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route("/capabilities", get(status::capabilities))
        .route("/sessions", get(sessions::list))
        .route("/session", post(sessions::open))
        .route("/session/{id}", delete(sessions::close))
        .route("/session/{id}/load", post(clients::load))
        .route("/session/{id}/detach", post(clients::detach))
        .route("/session/{id}/heartbeat", post(clients::heartbeat))
        .route("/session/{id}/status", get(clients::status))
        .route("/session/{id}/events", get(events::stream))
        .route("/session/{id}/prompt", post(prompts::prompt))
        .route("/session/{id}/cancel", post(prompts::cancel))
        .route("/session/{id}/shell", post(shell::run))
        .route("/session/{id}/permission/{request}", post(approvals::vote_in_session))
        .route("/permission/{request}", post(approvals::vote))
        .route("/approvals", get(approvals::list))
        .route("/workspace/{cwd}/sessions", get(clients::list_in_workspace))
        .route("/session/{id}/approval-mode", post(sessions::set_mode))
        .route("/session/{id}/children", post(sessions::open_child))
        .route("/session/{id}/check", post(checks::check))
        .route("/session/{id}/answers", post(checks::report_answer))
        .route("/session/{id}/check-batch", post(checks::check_batch))
        .route("/session/{id}/skills", get(skills::list))
        .route("/session/{id}/skills/invoke", post(skills::invoke))
        .route("/session/{id}/tools", get(tools::list).put(tools::declare))
        .route("/session/{id}/grants", get(grants::list).post(grants::add).delete(grants::revoke_skill))
        .route("/session/{id}/grants/{grant}", delete(grants::revoke))
        .route("/decisions", get(decisions::list))
        .route("/rules", get(tenant::rules).put(tenant::put_rules))
        .route("/skills/{name}", put(skills::put).delete(skills::delete))
        .route("/skill-approvals", get(tenant::approvals))
        .route("/skill-approvals/{digest}", put(tenant::approve).delete(tenant::withdraw))
}

fn rfc3339(timestamp: Timestamp) -> Option<String> {
    SystemTime::try_from(timestamp).ok().map(|time| humantime::format_rfc3339_millis(time).to_string())
}

/// The contracts say "none" with an empty string; JSON leaves the member out.
fn present(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}
