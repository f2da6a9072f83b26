//! What the door says of itself.

use agent_client_protocol::schema::ProtocolVersion;
use serde_json::{Value, json};

use super::hosts::SessionHost;

pub const HEARTBEAT: &str = "_qwen/session/heartbeat";
pub const SHELL: &str = "_qwen/session/shell";

/// Version 1 is the only one, whichever the client asks for. It may then disconnect.
pub fn answer(connection_id: &str, host: &SessionHost) -> Value {
    let (workspace, has_shell) = match host {
        SessionHost::Here { app, who } => {
            (app.core.runner.root(who.tenant()), app.shell.gate().is_ok())
        }
        SessionHost::Local(_) => (None, false),
    };
    let methods: Vec<_> = [HEARTBEAT]
        .into_iter()
        .chain(has_shell.then_some(SHELL))
        .collect();
    json!({
        "protocolVersion": ProtocolVersion::V1,
        "agentInfo": { "name": "skillgate", "title": "Skillgate", "version": env!("CARGO_PKG_VERSION") },
        "authMethods": [],
        "agentCapabilities": {
            // A local session ends with its editor's connection, so there is never one to load.
            "loadSession": !host.is_local(),
            "promptCapabilities": { "image": true, "audio": true, "embeddedContext": true },
            "mcpCapabilities": { "http": host.is_local(), "sse": false },
            "sessionCapabilities": { "close": {} },
            "_meta": { "qwen": { "connectionId": connection_id, "workspaceCwd": workspace, "methods": methods } },
        },
    })
}
