//! The gateway's errors as JSON-RPC errors.

use agent_client_protocol::{Error as RpcError, ErrorCode};
use serde_json::json;
use skillgate_wire::Fault;

use crate::error::Error;

/// `data.errorKind` is the code that REST gives for the same failure.
impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        let (status, kind) = error.status_and_code();
        let kind = if let Error::Forwarded(refusal) = &error { refusal.member("code") } else { kind };
        let code = if status.is_server_error() { ErrorCode::INTERNAL_ERROR } else { ErrorCode::INVALID_PARAMS };
        Self::new(code, error.to_string()).data(json!({ "errorKind": kind }))
    }
}

pub fn from_fault(fault: impl Into<Fault>) -> RpcError {
    Error::from(fault.into()).into()
}

pub fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(ErrorCode::INVALID_PARAMS, message)
}

pub fn invalid_request(message: &str) -> RpcError {
    RpcError::new(ErrorCode::INVALID_REQUEST, message)
}

pub fn internal(message: impl Into<String>) -> RpcError {
    RpcError::new(ErrorCode::INTERNAL_ERROR, message)
}
