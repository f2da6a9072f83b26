//! Schemas of JSON that is written elsewhere: by the engine, which knows nothing of HTTP, or by another protocol's SDK.
#![expect(dead_code, reason = "these types only describe")]

use serde_json::Value;
use utoipa::ToSchema;

#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

/// How much a session may do without a rule, from least to most.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub enum Mode {
    Plan,
    DontAsk,
    Default,
    AutoEdit,
    Auto,
    Yolo,
}

/// A family of tools that share their rules and input fields.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub enum ToolKind {
    Shell,
    Read,
    Search,
    List,
    Edit,
    Write,
    Fetch,
    WebSearch,
    Agent,
    Skill,
}

#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
enum ActionKind {
    Command,
    Read,
    Write,
    Fetch,
    Tool,
    Undetermined,
}

/// One thing that a call does, and how it was judged.
#[derive(ToSchema)]
pub struct Action {
    #[schema(inline)]
    kind: ActionKind,
    /// A command's shell-quoted words, an absolute path, a URL or a tool's name.
    text: String,
    decision: Decision,
    rule: Option<String>,
    source: Option<Source>,
    /// Why, when no rule says it all.
    note: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
enum SourceType {
    Config,
    Settings,
    Tenant,
    Session,
    CommandLine,
    User,
    Skill,
    Agent,
}

/// Who or what put a rule there.
#[derive(ToSchema)]
pub struct Source {
    #[schema(inline)]
    r#type: SourceType,
    /// Of the user, skill or agent.
    name: Option<String>,
    /// Of the settings.
    file: Option<String>,
}

/// A call that waits for a person. It is also the data of the event `permission_request`.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct ApprovalRequest {
    request_id: String,
    session_id: String,
    subject: String,
    tool: String,
    cwd: Option<String>,
    /// ACP's `ToolCallUpdate`, with the tool's input as `rawInput`.
    #[schema(value_type = Object)]
    tool_call: Value,
    options: Vec<ApprovalOption>,
    decision_id: String,
    reason: String,
    suggestions: Vec<String>,
    wider_suggestions: Vec<String>,
    actions: Vec<Action>,
    #[schema(format = DateTime)]
    created_at: String,
    #[schema(format = DateTime)]
    expires_at: String,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
struct ApprovalOption {
    option_id: String,
    kind: String,
    name: String,
}

/// One event of a stream, by its fields.
#[derive(ToSchema)]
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
    Gateway(super::failures::Failure),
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

/// The answer in the form that the event takes. The empty object is no opinion.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub struct HookAnswer {
    /// Holds `permissionDecision` for `PreToolUse`, and `decision` for `PermissionRequest`.
    #[schema(value_type = Option<Object>)]
    hook_specific_output: Option<Value>,
    /// `block`, for the events that are refused so.
    decision: Option<String>,
    reason: Option<String>,
    system_message: Option<String>,
}
