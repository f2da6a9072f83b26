//! Why a toolset gave no answer, in words that are safe to show. Library messages quote URLs.

use std::{error::Error, io, process::ExitStatus, time::Duration};

use humantime::format_duration;
use rmcp::{
    ErrorData, ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use skillgate_config::Transport;
use skillgate_wire::{ErrorCode as Code, Fault};
use url::Url;

use super::limits;

/// Anything shorter is a word such as `mcp` or `Bearer`, and no key.
const SHORTEST_SECRET: usize = 8;
const QUOTED_CHARACTERS: usize = 2_000;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("its command cannot be run: {0}")]
    Launch(String),
    #[error("it ended with {0}")]
    Exited(ExitStatus),
    #[error("it closed the connection")]
    Closed,
    #[error("{0}")]
    Http(String),
    #[error("it gave no answer within {}", format_duration(*.0))]
    TimedOut(Duration),
    #[error("it answered with error {}: {message}", code.0)]
    Refused { code: ErrorCode, message: String },
    #[error("its answer is not one that MCP allows here")]
    Unreadable,
    #[error("its answer is over the limit of {} MiB", limits::MESSAGE_BYTES >> 20)]
    TooLarge,
    #[error("the limit of {limit} {things} is reached")]
    Limit { limit: usize, things: &'static str },
    #[error("its session has ended")]
    SessionEnded,
}

impl Failure {
    pub fn of_launch(error: io::Error) -> Self {
        Self::Launch(
            error
                .get_ref()
                .map_or_else(|| error.kind().to_string(), ToString::to_string),
        )
    }

    pub fn of_start(error: ClientInitializeError, transport: &Transport) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::refused(error, transport),
            ClientInitializeError::TransportError { error, .. } => Self::of_transport(&error),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed,
            ClientInitializeError::ResponseTooLarge { .. } => Self::TooLarge,
            _ => Self::Unreadable,
        }
    }

    pub fn of_request(error: ServiceError, transport: &Transport) -> Self {
        match error {
            ServiceError::McpError(error) => Self::refused(error, transport),
            ServiceError::TransportSend(error) => Self::of_transport(&error),
            ServiceError::TransportClosed | ServiceError::Cancelled { .. } => Self::Closed,
            ServiceError::ResponseTooLarge { .. } => Self::TooLarge,
            _ => Self::Unreadable,
        }
    }

    fn of_transport(error: &DynamicTransportError) -> Self {
        match error
            .error
            .downcast_ref::<StreamableHttpError<reqwest::Error>>()
        {
            Some(StreamableHttpError::AuthRequired(_)) => Self::status(401),
            Some(StreamableHttpError::InsufficientScope(_)) => Self::status(403),
            Some(StreamableHttpError::SessionExpired) => Self::status(404),
            Some(StreamableHttpError::HttpStatus(error)) => Self::status(error.status),
            Some(StreamableHttpError::Client(error)) => Self::of_http_client(error),
            Some(StreamableHttpError::ResponseBodyTooLarge { .. }) => Self::TooLarge,
            Some(StreamableHttpError::ReservedHeaderConflict(name)) => {
                Self::Http(format!("its header `{name}` is one that MCP sets itself"))
            }
            Some(
                StreamableHttpError::UnexpectedServerResponse(_)
                | StreamableHttpError::UnexpectedContentType(_),
            ) => Self::Http("its URL does not answer as a Streamable HTTP server".to_owned()),
            _ => Self::Closed,
        }
    }

    /// Reports the root cause, since the outermost error holds the URL.
    pub fn of_http_client(error: &reqwest::Error) -> Self {
        match (
            error.status(),
            std::iter::successors(error.source(), |&cause| cause.source()).last(),
        ) {
            (Some(status), _) => Self::status(status.as_u16()),
            (None, Some(cause)) => {
                Self::Http(Fault::because(Code::Unavailable, "it cannot be reached", cause).message)
            }
            (None, None) => Self::Closed,
        }
    }

    fn status(status: u16) -> Self {
        Self::Http(format!("it answered with HTTP status {status}"))
    }

    /// A server may quote the key that it refuses.
    fn refused(error: ErrorData, transport: &Transport) -> Self {
        let hidden = secrets(transport)
            .iter()
            .fold(error.message.into_owned(), |text, key| {
                text.replace(key, "…")
            });
        Self::Refused {
            code: error.code,
            message: hidden.chars().take(QUOTED_CHARACTERS).collect(),
        }
    }

    /// Whether the next use must reconnect.
    pub fn breaks_the_connection(&self) -> bool {
        matches!(self, Self::Closed | Self::Http(_))
    }
}

fn secrets(transport: &Transport) -> Vec<String> {
    let Transport::Http { url, headers } = transport else {
        return Vec::new();
    };
    let written = url
        .split(['/', '?', '&', '=', ':', '@', '#'])
        .map(str::to_owned);
    let parsed = Url::parse(url).ok();
    let decoded = parsed
        .iter()
        .flat_map(Url::query_pairs)
        .map(|(_, value)| value.into_owned());
    let sent = headers
        .values()
        .flat_map(|value| value.expose().split([' ', ';']))
        .map(str::to_owned);
    sent.chain(decoded)
        .chain(written)
        .filter(|part| part.len() >= SHORTEST_SECRET)
        .collect()
}
