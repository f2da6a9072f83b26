//! Errors, and their conversion to HTTP and JSON-RPC replies.

use std::net::IpAddr;

use agent_client_protocol::{Error as RpcError, ErrorCode as RpcCode};
use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;
use skillgate_api::{ErrorCode as Code, Failure};
use skillgate_runner::WorkspaceError;
use skillgate_text::json::JsonError;
use skillgate_wire::Fault;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("refusing to listen on {0} without a credential: set --token, or listen on 127.0.0.1")]
    OpenToTheNetwork(IpAddr),
    #[error(
        "refusing to allow every origin without a credential: set --token, or name the origins"
    )]
    OpenToEveryPage,
    #[error("the token must be one or more visible ASCII characters, without spaces")]
    UnusableToken,
    #[error("`{0}` is not an origin such as https://app.example.com, or `*`")]
    InvalidOrigin(String),
    #[error("cannot use TLS: {0}")]
    Tls(String),
    #[error("cannot use an agent's profile: {0}")]
    Profile(String),
    #[error("refusing to run sessions on Kubernetes without a credential: set --token")]
    OpenToPods,
    #[error("cannot run sessions on Kubernetes: {0}")]
    Kubernetes(String),
    #[error("two routes overlap: {0}")]
    Routes(#[from] matchit::InsertError),
    #[error("`oidc`: {0}")]
    Oidc(&'static str),
    #[error(transparent)]
    Runner(#[from] skillgate_runner::StartError),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Fault(#[from] Fault),
    /// An error from the gateway that holds the session, passed on unchanged.
    #[error(transparent)]
    Forwarded(Box<Failure>),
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
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("`sessionScope` must be `single` or `thread`")]
    InvalidSessionScope,
    #[error(
        "the session has no agent to prompt; start the gateway with --agent 'COMMAND', \
         or give its agent a `command`"
    )]
    NoAgent,
    #[error("the session has {limit} unfinished prompts already")]
    PromptQueueFull { session_id: String, limit: usize },
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
    #[error(
        "the session shell needs a credential, and this gateway has none; start it with --token"
    )]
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

    pub fn failure(&self) -> Failure {
        let mut failure = Failure {
            error: self.to_string(),
            ..Failure::default()
        };
        failure.code = match self {
            Self::Fault(fault) | Self::Workspace(WorkspaceError::Fault(fault)) => {
                return fault.clone().into();
            }
            Self::Forwarded(failure) => return Failure::clone(failure),
            Self::Workspace(WorkspaceError::Mismatch { bound, requested }) => {
                failure.bound_workspace = Some(bound.clone());
                failure.requested_workspace = Some(requested.clone());
                Code::WorkspaceMismatch
            }
            Self::PromptQueueFull { session_id, limit } => {
                failure.session_id = Some(session_id.clone());
                failure.limit = Some(*limit);
                failure.pending_count = Some(*limit);
                Code::PromptQueueFull
            }
            Self::ShellBusy { scope, limit } => {
                failure.scope = Some((*scope).to_owned());
                failure.limit = Some(*limit);
                Code::ShellLimitExceeded
            }
            Self::UnboundClient { session, client } => {
                failure.session_id = Some(session.clone());
                failure.client_id = Some(client.clone());
                Code::InvalidClientId
            }
            Self::NoOpenRequest(id) => {
                failure.request_id = Some(id.clone());
                Code::RequestNotFound
            }
            Self::InvalidOption(id) => {
                failure.request_id = Some(id.clone());
                Code::InvalidOptionId
            }
            Self::ShellDisabled => *failure.error_kind.insert(Code::SessionShellDisabled),
            Self::ClientIdRequired => *failure.error_kind.insert(Code::ClientIdRequired),
            Self::ForeignHost => Code::HostNotAllowed,
            Self::ForeignOrigin => Code::OriginNotAllowed,
            Self::TooManyConnections { .. } => Code::ConnectionLimitExceeded,
            Self::UnknownRoute => Code::NotFound,
            Self::WrongMethod => Code::MethodNotAllowed,
            Self::BodyTooLarge(_) => Code::BodyTooLarge,
            Self::BodyTooSlow => Code::RequestTimeout,
            Self::Json(JsonError::Syntax(_)) => Code::InvalidJson,
            Self::Json(JsonError::Shape(_)) => Code::InvalidRequest,
            Self::NoAgent => Code::AgentNotConfigured,
            Self::InvalidSessionScope => Code::InvalidSessionScope,
            Self::TokenRequired => Code::TokenRequired,
            Self::NotHosted => Code::SessionNotHosted,
            Self::MalformedClientId => Code::InvalidClientId,
            Self::InvalidMaxQueued => Code::InvalidMaxQueued,
        };
        failure
    }
}

/// `data.errorKind` is the code that REST gives for the same failure.
impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        let Failure { error, code, .. } = error.failure();
        let number = if code.status() >= 500 {
            RpcCode::INTERNAL_ERROR
        } else {
            RpcCode::INVALID_PARAMS
        };
        Self::new(number, error).data(json!({ "errorKind": code }))
    }
}

pub fn to_rpc(error: impl Into<Error>) -> RpcError {
    error.into().into()
}

/// The value of `Retry-After`, in seconds. A tenant's request limits free up within a second, and
/// other limits take longer.
pub fn retry_after(failure: &Failure) -> Option<&'static str> {
    let is_brief = matches!(
        failure.scope.as_deref(),
        Some("requests_per_second" | "in_flight")
    );
    matches!(failure.code.status(), 429 | 503).then_some(if is_brief { "1" } else { "5" })
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let failure = self.failure();
        let status = StatusCode::from_u16(failure.code.status())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry = retry_after(&failure).map(|seconds| [(header::RETRY_AFTER, seconds)]);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, retry, challenge, Json(failure)).into_response()
    }
}
