//! A session's events, as its stream carries them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillgate_engine::Mode;
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{AllOf, Object, OneOf, Ref, RefOr, Schema, Type},
};

use crate::approvals::{ApprovalRequest, Outcome};

macro_rules! events {
    ($($name:literal => $variant:ident($data:ty),)+) => {
        /// What happened: an event's `type` and `data`.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(tag = "type", content = "data")]
        #[allow(clippy::large_enum_variant, reason = "an event is one only on its way to JSON")]
        pub enum EventData {
            $(#[serde(rename = $name)] $variant($data),)+
        }

        impl EventData {
            pub fn kind(&self) -> &'static str {
                match self { $(Self::$variant(_) => $name,)+ }
            }
        }

        impl PartialSchema for Event {
            fn schema() -> RefOr<Schema> {
                OneOf::builder()
                    $(.item(Ref::from_schema_name(concat!(stringify!($variant), "Event"))))+
                    .into()
            }
        }

        impl ToSchema for Event {
            fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
                describe::<EventHeader>(schemas);
                $(describe_event::<$data>(schemas, $name, concat!(stringify!($variant), "Event"));)+
            }
        }
    };
}

events! {
    "permission_request" => PermissionRequest(ApprovalRequest),
    "permission_resolved" => PermissionResolved(Resolution),
    "permission_already_resolved" => PermissionAlreadyResolved(Resolution),
    "approval_mode_changed" => ApprovalModeChanged(ModeChanged),
    "user_shell_command" => UserShellCommand(ShellStart),
    "user_shell_result" => UserShellResult(ShellEnd),
    "session_update" => SessionUpdate(Update),
    "session_closed" => SessionClosed(Closure),
    "pending_prompt_added" => PendingPromptAdded(PendingPrompt),
    "pending_prompt_started" => PendingPromptStarted(PendingPrompt),
    "pending_prompt_completed" => PendingPromptCompleted(PendingPrompt),
    "prompt_cancelled" => PromptCancelled(Cancellation),
    "turn_complete" => TurnComplete(TurnResult),
    "turn_error" => TurnError(TurnFailure),
    "agent_exited" => AgentExited(AgentExit),
    "conversation_lost" => ConversationLost(LostConversation),
    "tool_unchecked" => ToolUnchecked(UncheckedCall),
    "replay_complete" => ReplayComplete(Replay),
    "state_resync_required" => StateResyncRequired(Resync),
    "client_evicted" => ClientEvicted(Eviction),
    "stream_error" => StreamError(StreamFailure),
}

/// The JSON in the `data` field of a server-sent event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    #[serde(flatten)]
    pub header: EventHeader,
    #[serde(flatten)]
    pub data: EventData,
}

/// A server-sent event with its `data` parsed. Use it to parse events in a generated client, since
/// generators make no class for a `oneOf`.
#[derive(Deserialize, ToSchema)]
pub struct ParsedEvent {
    pub data: Event,
}

fn describe<T: ToSchema>(schemas: &mut Vec<(String, RefOr<Schema>)>) {
    schemas.push((T::name().into(), T::schema()));
    T::schemas(schemas);
}

/// Each type of event gets a schema with a name, so that a generated client has a class for it.
fn describe_event<T: ToSchema>(schemas: &mut Vec<(String, RefOr<Schema>)>, kind: &str, name: &str) {
    describe::<T>(schemas);
    let own = Object::builder()
        .property(
            "type",
            Object::builder()
                .schema_type(Type::String)
                .enum_values(Some([kind])),
        )
        .property("data", Ref::from_schema_name(T::name()))
        .required("type")
        .required("data");
    let whole = AllOf::builder()
        .item(Ref::from_schema_name(EventHeader::name()))
        .item(own);
    schemas.push((name.to_owned(), whole.into()));
}

#[apply(model!)]
pub struct EventHeader {
    /// Absent in an event that is meant for this reader alone.
    pub id: Option<u64>,
    pub v: u8,
    pub prompt_id: Option<String>,
    pub originator_client_id: Option<String>,
    #[serde(rename = "_meta")]
    pub meta: EventMeta,
}

#[apply(model!)]
pub struct EventMeta {
    /// Milliseconds since 1970.
    pub server_timestamp: u64,
}

/// It has either a `voter` or a `reason`.
#[apply(model!)]
pub struct Resolution {
    pub request_id: String,
    pub session_id: String,
    pub outcome: Outcome,
    pub voter: Option<String>,
    pub voter_client_id: Option<String>,
    pub reason: Option<String>,
}

#[apply(model!)]
pub struct ModeChanged {
    pub session_id: String,
    pub previous: Option<Mode>,
    pub next: Mode,
    pub persisted: bool,
}

#[apply(model!)]
pub struct ShellStart {
    pub session_id: String,
    pub command: String,
    pub cwd: String,
}

#[apply(model!)]
pub struct ShellEnd {
    pub session_id: String,
    #[serialize_always]
    pub exit_code: Option<i32>,
    #[serialize_always]
    pub signal: Option<i32>,
    pub aborted: bool,
}

/// The parameters of ACP's `session/update`.
#[apply(model!)]
pub struct Update {
    pub session_id: String,
    #[schema(value_type = Object)]
    pub update: Value,
    #[serde(rename = "_meta")]
    pub meta: Option<Value>,
}

#[apply(model!)]
pub struct Closure {
    pub session_id: String,
    pub reason: String,
}

#[apply(model!)]
pub struct PendingPrompt {
    pub session_id: String,
    pub prompt_id: String,
}

#[apply(model!)]
pub struct Cancellation {
    pub session_id: String,
}

#[apply(model!)]
pub struct TurnResult {
    pub session_id: String,
    pub prompt_id: String,
    pub stop_reason: String,
    /// The other members of the agent's answer.
    #[serde(flatten)]
    #[schema(ignore)]
    pub rest: Map<String, Value>,
}

#[apply(model!)]
pub struct TurnFailure {
    pub session_id: String,
    pub prompt_id: String,
    pub message: String,
    /// The JSON-RPC code, as text.
    pub code: String,
    #[serialize_always]
    pub error_kind: Option<String>,
    #[serialize_always]
    pub data: Option<Value>,
}

/// A new agent could not load what was said before. The session and its files are as they were.
#[apply(model!)]
pub struct LostConversation {
    pub session_id: String,
    pub message: String,
}

#[apply(model!)]
pub struct AgentExit {
    pub session_id: String,
    pub reason: String,
    #[serialize_always]
    pub exit_code: Option<i32>,
    #[serialize_always]
    pub signal_code: Option<i32>,
}

#[apply(model!)]
pub struct UncheckedCall {
    pub session_id: String,
    pub tool: String,
    #[serialize_always]
    pub tool_call_id: Option<Value>,
    #[serialize_always]
    pub decision_id: Option<String>,
}

#[apply(model!)]
pub struct Replay {
    pub replayed_count: u64,
    pub last_replayed_event_id: Option<u64>,
    pub last_event_id: Option<u64>,
}

#[apply(model!)]
pub struct Resync {
    pub reason: String,
    pub last_delivered_id: u64,
    pub earliest_available_id: u64,
    pub detail: Option<String>,
}

#[apply(model!)]
pub struct Eviction {
    pub reason: String,
    pub dropped_after: u64,
}

#[apply(model!)]
pub struct StreamFailure {
    pub error: String,
    pub code: String,
}
