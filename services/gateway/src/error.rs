//! What can go wrong, and the one place where it becomes an HTTP reply.

use std::{io, net::IpAddr, path::PathBuf};

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use skillgate_wire::{ErrorCode, Fault};

use crate::{api::failures::Failure, hosting::MAX_PENDING_PROMPTS};

/// Why the gateway does not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("refusing to listen on {0} without a credential: set --token, or listen on 127.0.0.1")]
    OpenToTheNetwork(IpAddr),
    #[error("refusing to allow every origin without a credential: set --token, or name the origins")]
    OpenToEveryPage,
    #[error("the token must be one or more visible ASCII characters, without spaces")]
    UnusableToken,
    #[error("cannot use the workspace {}: {cause}", path.display())]
    Workspace { path: PathBuf, cause: io::Error },
    #[error("`{0}` is not an origin such as https://app.example.com, or `*`")]
    InvalidOrigin(String),
    #[error("cannot use TLS: {0}")]
    Tls(String),
    #[error("cannot use an agent's profile: {0}")]
    Profile(String),
    #[error("`oidc`: {0}")]
    Oidc(&'static str),
    #[error(
        "refusing to host agents, shells or toolsets: the sandbox needs Linux 6.12 or later with Landlock on ({0}); \
         `sandbox: off` runs them unconfined, able to read every tenant's files and the gateway's secrets"
    )]
    NoSandbox(io::Error),
}

/// Why a request fails.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error(transparent)]
    Forwarded(Box<crate::leases::Forwarded>),
    #[error("the Host header must name this loopback address and its port")]
    ForeignHost,
    #[error("this Origin may not call the gateway; see --allow-origin")]
    ForeignOrigin,
    #[error("{holder} has {limit} ACP connections already")]
    TooManyConnections { holder: &'static str, limit: usize },
    #[error("no such route")]
    UnknownRoute,
    #[error("this route does not take that method")]
    WrongMethod,
    #[error("the body is over the limit of {} MiB", .0 >> 20)]
    BodyTooLarge(usize),
    #[error("the body did not arrive in time")]
    BodyTooSlow,
    #[error("the body is not valid JSON: {0}")]
    MalformedJson(String),
    #[error("{1}")]
    NotMcp(StatusCode, String),
    #[error("`sessionScope` must be `single` or `thread`")]
    InvalidSessionScope,
    #[error(
        "the session has no agent to prompt; start the gateway with --agent 'COMMAND', or give its agent a `command`"
    )]
    NoAgent,
    #[error("the session has {MAX_PENDING_PROMPTS} unfinished prompts already")]
    PromptQueueFull { session_id: String },
    #[error("`cwd` must be a folder inside the workspace {bound}; for one elsewhere, set `external`")]
    WorkspaceMismatch { bound: String, requested: String },
    #[error("the session shell needs a credential, and this gateway has none; start it with --token")]
    TokenRequired,
    #[error("the session shell is off; start the gateway with --enable-session-shell")]
    ShellDisabled,
    #[error("the session is external, so its files and processes are not on this gateway")]
    NotHosted,
    #[error("the {scope} is running {limit} shell commands already")]
    ShellBusy { scope: &'static str, limit: usize },
    #[error("send the `clientId` that opening the session returned, as X-Qwen-Client-Id")]
    ClientIdRequired,
    #[error("a client id is 1 to 128 letters, digits and `._:-`")]
    MalformedClientId,
    #[error("the client id is not one that this session issued to the caller")]
    UnboundClient { session: String, client: String },
    #[error("`maxQueued` must be a whole number from 16 to 2048")]
    InvalidMaxQueued,
    #[error("no such request for approval is open")]
    NoOpenRequest(String),
    #[error("`optionId` is not one that the request offered")]
    InvalidOption(String),
}

impl From<tonic::Status> for Error {
    fn from(status: tonic::Status) -> Self {
        Self::Fault(status.into())
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Fault::invalid(message).into()
    }

    pub fn status_and_code(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Fault(fault) => status_and_code(fault.code),
            Self::Forwarded(refusal) => (refusal.status, "forwarded"),
            Self::ForeignHost => (StatusCode::FORBIDDEN, "host_not_allowed"),
            Self::ForeignOrigin => (StatusCode::FORBIDDEN, "origin_not_allowed"),
            Self::TooManyConnections { .. } => (StatusCode::SERVICE_UNAVAILABLE, "connection_limit_exceeded"),
            Self::UnknownRoute => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::BodyTooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            Self::BodyTooSlow => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::MalformedJson(_) => (StatusCode::BAD_REQUEST, "invalid_json"),
            Self::NotMcp(status, _) => (*status, "invalid_request"),
            Self::NoAgent => (StatusCode::BAD_REQUEST, "agent_not_configured"),
            Self::PromptQueueFull { .. } => (StatusCode::SERVICE_UNAVAILABLE, "prompt_queue_full"),
            Self::InvalidSessionScope => (StatusCode::BAD_REQUEST, "invalid_session_scope"),
            Self::WorkspaceMismatch { .. } => (StatusCode::BAD_REQUEST, "workspace_mismatch"),
            Self::TokenRequired => (StatusCode::UNAUTHORIZED, "token_required"),
            Self::ShellDisabled => (StatusCode::FORBIDDEN, "session_shell_disabled"),
            Self::NotHosted => (StatusCode::BAD_REQUEST, "session_not_hosted"),
            Self::ShellBusy { .. } => (StatusCode::SERVICE_UNAVAILABLE, "shell_limit_exceeded"),
            Self::ClientIdRequired => (StatusCode::FORBIDDEN, "client_id_required"),
            Self::MalformedClientId | Self::UnboundClient { .. } => (StatusCode::BAD_REQUEST, "invalid_client_id"),
            Self::InvalidMaxQueued => (StatusCode::BAD_REQUEST, "invalid_max_queued"),
            Self::NoOpenRequest(_) => (StatusCode::NOT_FOUND, "request_not_found"),
            Self::InvalidOption(_) => (StatusCode::BAD_REQUEST, "invalid_option_id"),
        }
    }

    /// Members that the reply has beside `error` and `code`.
    fn details(&self) -> Value {
        match self {
            Self::WorkspaceMismatch { bound, requested } => {
                json!({ "boundWorkspace": bound, "requestedWorkspace": requested })
            }
            Self::Fault(Fault { code: ErrorCode::SessionNotFound, details: Some(details), .. }) => {
                json!({ "sessionId": details.session_id })
            }
            Self::Fault(Fault {
                code: ErrorCode::SessionLimitExceeded | ErrorCode::TenantLimitExceeded,
                details: Some(details),
                ..
            }) => {
                json!({ "limit": details.limit, "scope": details.scope })
            }
            Self::ShellDisabled | Self::ClientIdRequired => json!({ "errorKind": self.status_and_code().1 }),
            Self::ShellBusy { scope, limit } => json!({ "scope": scope, "limit": limit }),
            Self::UnboundClient { session, client } => json!({ "sessionId": session, "clientId": client }),
            Self::NoOpenRequest(id) | Self::InvalidOption(id) => json!({ "requestId": id }),
            Self::PromptQueueFull { session_id } => {
                json!({ "sessionId": session_id, "limit": MAX_PENDING_PROMPTS, "pendingCount": MAX_PENDING_PROMPTS })
            }
            _ => Value::Null,
        }
    }
}

fn status_and_code(code: ErrorCode) -> (StatusCode, &'static str) {
    match code {
        ErrorCode::Unspecified => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        ErrorCode::InvalidRequest => (StatusCode::BAD_REQUEST, "invalid_request"),
        ErrorCode::InvalidRule => (StatusCode::BAD_REQUEST, "invalid_rule"),
        ErrorCode::InvalidSkill => (StatusCode::BAD_REQUEST, "invalid_skill"),
        ErrorCode::LimitExceeded => (StatusCode::BAD_REQUEST, "limit_exceeded"),
        ErrorCode::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
        ErrorCode::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
        ErrorCode::SkillNotInvocable => (StatusCode::FORBIDDEN, "skill_not_invocable"),
        ErrorCode::NestedFork => (StatusCode::FORBIDDEN, "nested_fork"),
        ErrorCode::DeniedByPolicy => (StatusCode::FORBIDDEN, "denied_by_policy"),
        ErrorCode::ApprovalRequired => (StatusCode::FORBIDDEN, "approval_required"),
        ErrorCode::ModeNotAllowed => (StatusCode::FORBIDDEN, "mode_not_allowed"),
        ErrorCode::SessionNotFound => (StatusCode::NOT_FOUND, "session_not_found"),
        ErrorCode::GrantNotFound => (StatusCode::NOT_FOUND, "grant_not_found"),
        ErrorCode::SkillNotFound => (StatusCode::NOT_FOUND, "skill_not_found"),
        ErrorCode::SessionExists => (StatusCode::CONFLICT, "session_exists"),
        ErrorCode::RevisionMismatch => (StatusCode::PRECONDITION_FAILED, "revision_mismatch"),
        ErrorCode::SessionLimitExceeded => (StatusCode::SERVICE_UNAVAILABLE, "session_limit_exceeded"),
        ErrorCode::TenantLimitExceeded => (StatusCode::TOO_MANY_REQUESTS, "tenant_limit_exceeded"),
        ErrorCode::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        ErrorCode::Timeout => (StatusCode::GATEWAY_TIMEOUT, "timeout"),
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if let Self::Forwarded(refusal) = &self {
            return refusal.reply();
        }
        let (status, code) = self.status_and_code();
        let details = match self.details() {
            Value::Object(details) => details,
            _ => serde_json::Map::new(),
        };
        let body = Failure { error: self.to_string(), code, details };
        let mut response = (status, Json(body)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("5"))),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, crate::quotas::retry_after(&self))),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}
