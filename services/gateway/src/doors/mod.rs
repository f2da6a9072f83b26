//! One module for each protocol, and the table of their routes. A door only translates.

pub mod acp;
pub mod console;
mod hooks;
mod mcp;
mod rest;
mod schemas;

use std::sync::Arc;

use axum::extract::State;
use skillgate_core::Core;
use skillgate_transport::Probe;
use skillgate_wire::Door;
use utoipa_axum::routes;

use self::rest::*;
use crate::{
    auth::Authenticator,
    hosted::{
        relay::Relay, shell::Shell, tenants::Tenants, toolsets::Toolsets, volumes::SessionVolumes,
    },
    http::{
        admission::{Access, Needs},
        router::Route,
    },
    live::Live,
    quotas::{Lane, Quotas},
};

/// The state that handlers share.
pub struct App {
    pub core: Arc<Core>,
    pub live: Arc<Live>,
    pub auth: Authenticator,
    pub quotas: Arc<Quotas>,
    pub relay: Arc<Relay>,
    pub shell: Arc<Shell>,
    pub toolsets: Arc<Toolsets>,
    pub volumes: Arc<SessionVolumes>,
    pub tenants: Arc<Tenants>,
    pub acp: Arc<acp::Registry>,
    pub mcp_calls: mcp::InFlight,
    pub ready: Probe,
    /// Only `skillgate console` has one, and it is empty once used.
    pub ticket: Option<parking_lot::Mutex<Option<console::Ticket>>>,
}

type Shared = State<Arc<App>>;

const REST: Access = Access::REST;
const PUBLIC: Access = Access {
    credential: Needs::Nothing,
    ..REST
};
/// Reads whose answer may be large. Few of them are under way at once, so none may wait for long.
const LISTING: Access = Access {
    is_listing: true,
    ..REST
};
/// Requests that stop something or can take rights away.
const CONTROL: Access = Access {
    lane: Lane::Control,
    ..REST
};
/// A check returns at once unless it waits for a person, and that wait watches the credential
/// itself.
const CHECK: Access = Access {
    has_shortcut: true,
    credential: Needs::AtStart,
    ..REST
};
const MCP: Access = Access {
    door: Door::Mcp,
    refuse: mcp::oauth::refuse,
    ..REST
};
const ACP: Access = Access {
    door: Door::Acp,
    ..REST
};
const ACP_CONTROL: Access = Access {
    lane: Lane::Control,
    ..ACP
};
const HOOK: Access = Access {
    has_shortcut: false,
    door: Door::Hooks,
    refuse: hooks::refuse,
    ..CHECK
};

pub fn routes() -> Vec<Route<Arc<App>>> {
    vec![
        (PUBLIC, || routes!(status::get_health)),
        (PUBLIC, || routes!(status::get_readiness)),
        (PUBLIC, || routes!(status::get_openapi)),
        (REST, || routes!(status::get_capabilities)),
        (REST, || routes!(status::get_caller)),
        (REST, || routes!(status::get_metrics)),
        (PUBLIC, || routes!(console::get_console)),
        (PUBLIC, || routes!(console::get_console_file)),
        (PUBLIC, || routes!(console::get_console_subfile)),
        (LISTING, || routes!(sessions::list_sessions)),
        (REST, || routes!(sessions::open_session)),
        (CONTROL, || routes!(sessions::close_session)),
        (CONTROL, || routes!(sessions::set_mode)),
        (REST, || routes!(sessions::open_child)),
        (REST, || routes!(sessions::get_diff)),
        (REST, || routes!(clients::load_session)),
        (REST, || routes!(clients::detach_client)),
        (REST, || routes!(clients::send_heartbeat)),
        (REST, || routes!(clients::get_session_status)),
        (LISTING, || routes!(clients::list_workspace_sessions)),
        (REST, || routes!(events::follow_events)),
        (REST, || routes!(prompts::send_prompt)),
        (CONTROL, || routes!(prompts::cancel_turn)),
        (REST, || routes!(shell::run_shell)),
        (LISTING, || routes!(approvals::list_approvals)),
        (CONTROL, || routes!(approvals::vote)),
        (CONTROL, || routes!(approvals::vote_in_session)),
        (CHECK, || routes!(checks::check_call)),
        (REST, || routes!(checks::check_batch)),
        (REST, || routes!(checks::explain_call)),
        (REST, || routes!(checks::report_answer)),
        (LISTING, || routes!(skills::list_skills)),
        (REST, || routes!(skills::invoke_skill)),
        (REST, || routes!(skills::put_skill)),
        (CONTROL, || routes!(skills::delete_skill)),
        (REST, || routes!(tools::list_tools)),
        (REST, || routes!(tools::declare_tools)),
        (LISTING, || routes!(grants::list_grants)),
        (REST, || routes!(grants::add_grants)),
        (CONTROL, || routes!(grants::revoke_grant)),
        (CONTROL, || routes!(grants::revoke_skill)),
        (CONTROL, || routes!(refusals::approve_refused)),
        (LISTING, || routes!(decisions::list_decisions)),
        (LISTING, || routes!(decisions::export_decisions)),
        (LISTING, || routes!(summary::summarize_decisions)),
        (LISTING, || routes!(tenant::get_rules)),
        (CONTROL, || routes!(tenant::put_rules)),
        (LISTING, || routes!(tenant::replay_rules)),
        (LISTING, || routes!(tenant::list_approved_skills)),
        (REST, || routes!(tenant::approve_skill)),
        (CONTROL, || routes!(tenant::withdraw_skill)),
        (LISTING, || routes!(blocks::list_blocks)),
        (CONTROL, || routes!(blocks::block_subject)),
        (REST, || routes!(blocks::unblock_subject)),
        (CONTROL, || routes!(blocks::block_skill)),
        (REST, || routes!(blocks::unblock_skill)),
        (LISTING, || routes!(operator::list_tenants)),
        (LISTING, || routes!(operator::get_tenant)),
        (CONTROL, || routes!(operator::put_tenant)),
        (CONTROL, || routes!(operator::delete_tenant)),
        (LISTING, || routes!(operator::list_usage)),
        (MCP, || routes!(mcp::send_mcp)),
        (PUBLIC, || routes!(mcp::oauth::get_protected_resource)),
        (ACP, || routes!(acp::http::follow_acp)),
        (ACP, || routes!(acp::http::send_acp)),
        (ACP_CONTROL, || routes!(acp::http::close_acp)),
        (HOOK, || routes!(hooks::answer_hook)),
    ]
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    /// The OpenAPI document would keep only the last of two.
    #[test]
    fn no_two_schemas_share_a_name() {
        let mut seen = HashMap::new();
        for (name, schema) in super::routes().into_iter().flat_map(|(_, route)| route().0) {
            let schema = serde_json::json!(schema);
            assert_eq!(
                *seen.entry(name.clone()).or_insert(schema.clone()),
                schema,
                "{name}"
            );
        }
        assert!(seen.contains_key("Verdict"));
    }
}
