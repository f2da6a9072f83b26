//! Schemas of the JSON that other protocols define: ACP, MCP and the agents' hooks.
#![expect(dead_code, reason = "only for the OpenAPI document")]

use serde_json::Value;
use utoipa::ToSchema;

/// Clients read the stream as text. Validators check it event by event.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum EventStream {
    Text(String),
    Event(ServerSentEvent),
}

/// A server-sent event.
#[derive(serde::Serialize, ToSchema)]
pub struct ServerSentEvent {
    /// One JSON object.
    data: Option<String>,
    event: Option<String>,
    id: Option<String>,
}

/// One JSON-RPC 2.0 request, notification or response.
#[derive(ToSchema)]
pub struct RpcMessage {
    #[schema(pattern = r"^2\.0$")]
    jsonrpc: String,
    id: Option<Value>,
    method: Option<String>,
    params: Option<Value>,
    result: Option<Value>,
    error: Option<RpcError>,
}

#[derive(ToSchema)]
struct RpcError {
    code: i64,
    message: String,
}

/// The gateway's own refusal, or the protocol's.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
pub enum RpcRefusal {
    Gateway(skillgate_api::Failure),
    #[schema(value_type = RpcMessage)]
    Protocol(Value),
}

/// An event of the agent's hook protocol. Unknown members are ignored.
#[derive(ToSchema)]
pub struct HookEvent {
    #[schema(examples("PreToolUse", "PermissionRequest", "SessionStart"))]
    hook_event_name: String,
    session_id: String,
    cwd: Option<String>,
    permission_mode: Option<String>,
    /// Set inside a sub-agent.
    agent_id: Option<String>,
    tool_name: Option<String>,
    tool_use_id: Option<String>,
    tool_input: Option<Value>,
}

/// The answer, whose members depend on the event. An empty object leaves the decision to the agent.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct HookAnswer {
    /// Holds `permissionDecision` for `PreToolUse`, and `decision` for `PermissionRequest`.
    #[schema(value_type = Option<Object>)]
    hook_specific_output: Option<Value>,
    /// `block`, to refuse an event that has no permission decision.
    decision: Option<String>,
    reason: Option<String>,
    system_message: Option<String>,
}
