//! The answer to `initialize`.

use agent_client_protocol::schema::ProtocolVersion;
use serde_json::{Value, json};

use super::hosts::SessionHost;

pub const HEARTBEAT: &str = "_qwen/session/heartbeat";
pub const SHELL: &str = "_qwen/session/shell";

/// Always offers protocol version 1. A client that needs another may disconnect.
pub fn answer(connection_id: &str, host: &SessionHost) -> Value {
    let remote = host.remote();
    let workspace = remote.and_then(|login| login.app.core.runner.root(login.who.tenant()));
    let has_shell = remote.is_some_and(|login| login.app.shell.gate().is_ok());
    let methods: Vec<_> = [HEARTBEAT]
        .into_iter()
        .chain(has_shell.then_some(SHELL))
        .collect();
    json!({
        "protocolVersion": ProtocolVersion::V1,
        "agentInfo": {
            "name": "skillgate",
            "title": "Skillgate",
            "version": env!("CARGO_PKG_VERSION"),
        },
        "authMethods": [],
        "agentCapabilities": {
            // A local session ends with its editor's connection, so there is never one to load.
            "loadSession": !host.is_local(),
            "promptCapabilities": host.prompt_capabilities(),
            "mcpCapabilities": { "http": host.is_local(), "sse": false },
            "sessionCapabilities": { "close": {} },
            "_meta": { "qwen": {
                "connectionId": connection_id,
                "workspaceCwd": workspace,
                "methods": methods,
            } },
        },
    })
}
