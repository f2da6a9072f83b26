//! JSON-RPC errors of the door itself.

use agent_client_protocol::{Error as RpcError, ErrorCode};

pub fn invalid_params(message: impl Into<String>) -> RpcError {
    RpcError::new(ErrorCode::INVALID_PARAMS, message)
}

pub fn invalid_request(message: &str) -> RpcError {
    RpcError::new(ErrorCode::INVALID_REQUEST, message)
}

pub fn internal(message: impl Into<String>) -> RpcError {
    RpcError::new(ErrorCode::INTERNAL_ERROR, message)
}
