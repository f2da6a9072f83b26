//! The body of every failure, and its codes.

use std::fmt;

use serde::{Deserialize, Serialize};
use skillgate_wire::Fault;
use utoipa::ToSchema;

use crate::present;

macro_rules! error_codes {
    ($($status:literal: $($code:ident)+,)+) => {
        /// A stable tag for what went wrong.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum ErrorCode {
            $($($code,)+)+
            // Unknown codes, from a later release, are read as this one.
            #[default]
            #[serde(other)]
            Internal,
        }

        impl ErrorCode {
            /// The HTTP status that comes with it.
            pub fn status(self) -> u16 {
                match self {
                    $($(Self::$code)|+ => $status,)+
                    Self::Internal => 500,
                }
            }
        }
    };
}

error_codes! {
    400: InvalidRequest InvalidJson InvalidRule InvalidSkill InvalidClientId InvalidMaxQueued
        InvalidOptionId InvalidSessionScope LimitExceeded AgentNotConfigured SessionNotHosted
        WorkspaceMismatch CloneFailed,
    401: Unauthorized TokenRequired,
    403: Forbidden HostNotAllowed OriginNotAllowed ModeNotAllowed DeniedByPolicy ApprovalRequired
        SkillNotInvocable NestedFork SessionShellDisabled ClientIdRequired,
    404: NotFound SessionNotFound GrantNotFound SkillNotFound RequestNotFound TenantNotFound,
    405: MethodNotAllowed,
    408: RequestTimeout,
    409: SessionExists,
    412: RevisionMismatch,
    413: BodyTooLarge,
    429: TenantLimitExceeded,
    503: Unavailable SessionLimitExceeded ConnectionLimitExceeded ShellLimitExceeded
        PromptQueueFull,
    504: Timeout,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The body of every failure. Which members it has beside `error` and `code` depends on the code.
#[apply(model!)]
#[derive(Default, thiserror::Error)]
#[error("{error}")]
#[schema(as = Error)]
pub struct Failure {
    /// What went wrong, for a person.
    pub error: String,
    pub code: ErrorCode,
    /// The code again, for Qwen Code's clients.
    pub error_kind: Option<ErrorCode>,
    pub session_id: Option<String>,
    pub client_id: Option<String>,
    pub request_id: Option<String>,
    /// What `limit` applies to.
    pub scope: Option<String>,
    pub limit: Option<usize>,
    pub pending_count: Option<usize>,
    pub bound_workspace: Option<String>,
    pub requested_workspace: Option<String>,
}

/// The gRPC contracts have the same codes, in upper case with this prefix.
const CONTRACT_PREFIX: &str = "ERROR_CODE_";

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        let name = fault
            .code
            .as_str_name()
            .trim_start_matches(CONTRACT_PREFIX)
            .to_ascii_lowercase();
        let details = fault.details.unwrap_or_default();
        let scope = present(details.scope);
        Self {
            error: fault.message,
            code: serde_json::from_value(name.into()).unwrap_or_default(),
            session_id: present(details.session_id),
            limit: scope.is_some().then_some(details.limit as usize),
            scope,
            ..Self::default()
        }
    }
}

impl ErrorCode {
    pub fn in_contracts(self) -> Option<skillgate_wire::ErrorCode> {
        skillgate_wire::ErrorCode::from_str_name(
            &format!("{CONTRACT_PREFIX}{self}").to_ascii_uppercase(),
        )
    }
}
