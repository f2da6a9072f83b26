//! What this gateway tells clients that it can do. A feature is listed only if it works as configured.

use crate::Gateway;

const ALWAYS: &[&str] = &[
    "health",
    "capabilities",
    "session_create",
    "session_scope_override",
    "session_id_override",
    "session_close",
    "session_list",
    "session_load",
    "session_status",
    "session_events",
    "session_approval_mode_control",
    "client_identity",
    "client_heartbeat",
    "permission_vote",
    "session_permission_vote",
    "session_check_wait",
    "session_external",
    "session_check",
    "session_check_batch",
    "session_children",
    "session_grants",
    "session_skills",
    "session_tools",
    "session_mcp",
    "decision_log",
    "agent_hooks",
];

impl Gateway {
    pub(crate) fn features(&self) -> Vec<&'static str> {
        let conditional = [
            ("session_shell_command", self.shell_gate().is_ok()),
            ("session_prompt", self.hosts_agents()),
            ("non_blocking_prompt", self.hosts_agents()),
            ("session_cancel", self.hosts_agents()),
            ("allow_origin", !self.config().allow_origin.is_empty()),
        ];
        let enabled = conditional.into_iter().filter_map(|(feature, enabled)| enabled.then_some(feature));
        ALWAYS.iter().copied().chain(enabled).collect()
    }
}
