//! The error that crosses service boundaries.

use std::{borrow::Cow, fmt::Display, sync::OnceLock};

use prost::Message;
use skillgate_proto::common::v1::{ErrorCode, ErrorDetails, Failure};
use tonic::{Code, Status, metadata::MetadataValue};

const CODE_METADATA: &str = "skillgate-code";
const DETAILS_METADATA: &str = "skillgate-details-bin";

/// A status message travels in a header, and peers refuse large headers.
const MAX_MESSAGE_BYTES: usize = 2000;

/// Takes a fault's message and its cause. Unset in a command, whose only user is the operator.
static OPERATORS_LOG: OnceLock<fn(&str, &dyn Display)> = OnceLock::new();

/// A failure with a stable code, and a message that any tenant may read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub code: ErrorCode,
    pub message: String,
    pub details: Option<Box<ErrorDetails>>,
}

impl Fault {
    /// A message that quotes very long input loses its middle, since the cause usually comes last.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            let kept = MAX_MESSAGE_BYTES / 2 - 4;
            let middle =
                message.floor_char_boundary(kept)..message.ceil_char_boundary(message.len() - kept);
            message.replace_range(middle, " … ");
        }
        Self {
            code,
            message,
            details: None,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    /// From now on, the causes of this process's faults go to `log` and not into their messages.
    pub fn keep_causes_for(log: fn(&str, &dyn Display)) {
        OPERATORS_LOG.get_or_init(|| log);
    }

    /// For a cause that may hold an address, a path on the server or a library's words.
    pub fn because(code: ErrorCode, message: &str, cause: impl Display) -> Self {
        Self::kept_from_tenants(code, message, &cause)
            .unwrap_or_else(|| Self::new(code, format!("{message}: {cause}")))
    }

    fn kept_from_tenants(code: ErrorCode, message: &str, cause: &dyn Display) -> Option<Self> {
        OPERATORS_LOG.get()?(message, cause);
        Some(Self::new(
            code,
            format!("{message}; the operator's log has the cause"),
        ))
    }

    /// A literal is shown to tenants. Text that was made at run time counts as a cause, and is
    /// not: to show it, use [`Self::new`].
    pub fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        let code = ErrorCode::Unavailable;
        match message.into() {
            Cow::Borrowed(literal) => Self::new(code, literal),
            Cow::Owned(cause) => {
                Self::kept_from_tenants(code, "the store or a service is unavailable", &cause)
                    .unwrap_or_else(|| Self::new(code, cause))
            }
        }
    }

    /// A fault in Skillgate itself.
    pub fn internal(cause: impl Display) -> Self {
        let code = ErrorCode::Unspecified;
        Self::kept_from_tenants(code, "Skillgate had an internal fault", &cause)
            .unwrap_or_else(|| Self::new(code, cause.to_string()))
    }

    pub fn session_not_found(id: &str) -> Self {
        let details = || ErrorDetails {
            session_id: id.to_owned(),
            ..ErrorDetails::default()
        };
        Self::new(
            ErrorCode::SessionNotFound,
            format!("no session `{id}`: it is unknown, closed or expired"),
        )
        .with((id.len() <= MAX_MESSAGE_BYTES).then(details))
    }

    pub fn is_session_not_found(&self) -> bool {
        self.code == ErrorCode::SessionNotFound
    }

    /// `scope` is one of those that [`ErrorDetails`] names.
    pub fn too_many_sessions(scope: &str, limit: usize, message: String) -> Self {
        let scope = scope.to_owned();
        let limit = u32::try_from(limit).unwrap_or(u32::MAX);
        Self::new(ErrorCode::SessionLimitExceeded, message).with(Some(ErrorDetails {
            limit,
            scope,
            ..ErrorDetails::default()
        }))
    }

    /// `key` names the limit in the configuration.
    pub fn tenant_limit(key: &str, limit: usize) -> Self {
        let message = format!(
            "the tenant's limit on `{key}` is {limit}; its operator sets that under `limits`"
        );
        Self {
            code: ErrorCode::TenantLimitExceeded,
            ..Self::too_many_sessions(key, limit, message)
        }
    }

    fn with(self, details: Option<ErrorDetails>) -> Self {
        Self {
            details: details.map(Box::new),
            ..self
        }
    }

    pub fn check_limit(things: &str, count: usize, limit: usize) -> Result<(), Self> {
        if count <= limit {
            return Ok(());
        }
        Err(Self::new(
            ErrorCode::LimitExceeded,
            format!("{count} {things} is over the limit of {limit}"),
        ))
    }

    /// The code that a Skillgate service put on a status. Transport failures have none.
    pub fn code_of(status: &Status) -> Option<ErrorCode> {
        ErrorCode::from_str_name(status.metadata().get(CODE_METADATA)?.to_str().ok()?)
    }
}

impl From<Fault> for Status {
    fn from(fault: Fault) -> Self {
        use ErrorCode as E;
        let code = match fault.code {
            E::Unspecified => Code::Internal,
            E::InvalidRequest
            | E::InvalidRule
            | E::InvalidSkill
            | E::LimitExceeded
            | E::CloneFailed => Code::InvalidArgument,
            E::Unauthorized => Code::Unauthenticated,
            E::Forbidden
            | E::SkillNotInvocable
            | E::NestedFork
            | E::ModeNotAllowed
            | E::DeniedByPolicy
            | E::ApprovalRequired => Code::PermissionDenied,
            E::SessionNotFound | E::GrantNotFound | E::SkillNotFound | E::TenantNotFound => {
                Code::NotFound
            }
            E::SessionExists => Code::AlreadyExists,
            E::SessionLimitExceeded | E::TenantLimitExceeded => Code::ResourceExhausted,
            E::RevisionMismatch => Code::Aborted,
            E::Unavailable => Code::Unavailable,
            E::Timeout => Code::DeadlineExceeded,
        };
        let mut status = Self::new(code, fault.message);
        status.metadata_mut().insert(
            CODE_METADATA,
            MetadataValue::from_static(fault.code.as_str_name()),
        );
        if let Some(details) = fault.details {
            status.metadata_mut().insert_bin(
                DETAILS_METADATA,
                MetadataValue::from_bytes(&details.encode_to_vec()),
            );
        }
        status
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let Some(code) = Self::code_of(&status) else {
            return Self::unavailable(status.message().to_owned());
        };
        let details = status
            .metadata()
            .get_bin(DETAILS_METADATA)
            .and_then(|value| value.to_bytes().ok());
        Self::new(code, status.message())
            .with(details.and_then(|bytes| ErrorDetails::decode(bytes).ok()))
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self {
            code: fault.code.into(),
            message: fault.message,
            details: fault.details.map(|details| *details),
        }
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::new(failure.code(), failure.message).with(failure.details)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_survives_the_wire() {
        for fault in [
            Fault::session_not_found("é\n"),
            Fault::too_many_sessions("session", 7, "full".to_owned()),
            Fault::invalid("a"),
        ] {
            assert_eq!(Fault::from(Status::from(fault.clone())), fault);
            assert_eq!(Fault::from(Failure::from(fault.clone())), fault);
        }
    }

    #[test]
    fn a_long_message_keeps_both_ends() {
        let fault = Fault::invalid(format!("rule `{}` is unclosed", "é".repeat(5000)));
        assert!(fault.message.len() <= MAX_MESSAGE_BYTES);
        assert!(fault.message.starts_with("rule `é") && fault.message.ends_with("é` is unclosed"));
    }
}
