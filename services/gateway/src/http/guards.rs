//! Keeps web pages from using the gateway through their visitor's browser.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header, uri::Authority};
use tower_http::cors::{AllowOrigin, CorsLayer};
use url::Url;

use crate::error::{Error, Result, StartError};

const REQUEST_HEADERS: [&str; 11] = [
    "authorization",
    "content-type",
    "if-match",
    "x-qwen-client-id",
    "last-event-id",
    "x-qwen-event-epoch",
    "mcp-protocol-version",
    "mcp-method",
    "mcp-name",
    "acp-connection-id",
    "acp-session-id",
];
const RESPONSE_HEADERS: [&str; 7] = [
    "www-authenticate",
    "retry-after",
    "etag",
    "x-qwen-event-epoch",
    "x-qwen-sse-stream-id",
    "acp-connection-id",
    "acp-session-id",
];
const ANY_ORIGIN: &str = "*";

#[derive(Clone)]
pub struct Guards {
    address: SocketAddr,
    /// Differs from `address` if that one uses TLS.
    plain_address: SocketAddr,
    origins: Vec<String>,
    /// A pod's connections come in by a port of that pod.
    pub takes_any_port: bool,
}

impl Guards {
    pub fn new(
        address: SocketAddr,
        plain_address: SocketAddr,
        allowed_origins: &[String],
    ) -> Result<Self, StartError> {
        let origin = |text: &String| match Url::parse(text) {
            _ if text == ANY_ORIGIN => Ok(text.clone()),
            Ok(url) if url.origin().is_tuple() && url.path() == "/" => {
                Ok(url.origin().ascii_serialization())
            }
            // Editors' web views have schemes of their own.
            Ok(url) if url.has_host() && url.path().is_empty() => Ok(text.clone()),
            _ => Err(StartError::InvalidOrigin(text.clone())),
        };
        Ok(Self {
            address,
            plain_address,
            takes_any_port: false,
            origins: allowed_origins
                .iter()
                .map(origin)
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn allows_any_origin(&self) -> bool {
        self.origins.iter().any(|origin| origin == ANY_ORIGIN)
    }

    /// Answers preflights, and lets the allowed origins read replies.
    pub fn cors(&self) -> CorsLayer {
        let guards = self.clone();
        CorsLayer::new()
            .allow_origin(AllowOrigin::predicate(move |origin, _| {
                guards.allows(origin)
            }))
            .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
            .allow_headers(REQUEST_HEADERS.map(HeaderName::from_static))
            .expose_headers(RESPONSE_HEADERS.map(HeaderName::from_static))
    }

    /// Refuses a foreign Host or Origin.
    pub fn check(&self, headers: &HeaderMap, uri: &Uri) -> Result<()> {
        // HTTP/2 has the host in the URI.
        let header = headers
            .get(header::HOST)
            .and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = header.as_ref().or(uri.authority());
        if !self.is_own_host(host) {
            return Err(Error::ForeignHost);
        }
        if let Some(origin) = headers.get(header::ORIGIN) {
            let is_own = origin
                .to_str()
                .ok()
                .and_then(|origin| origin.split_once("://"))
                .zip(host)
                .is_some_and(|((_, authority), host)| host == authority);
            if !is_own && !self.allows(origin) {
                return Err(Error::ForeignOrigin);
            }
        }
        Ok(())
    }

    fn allows(&self, origin: &HeaderValue) -> bool {
        origin != "null"
            && self
                .origins
                .iter()
                .any(|allowed| allowed == ANY_ORIGIN || origin == allowed)
    }

    /// On loopback, any other host name means a DNS rebinding attack.
    fn is_own_host(&self, host: Option<&Authority>) -> bool {
        !self.address.ip().is_loopback()
            || host.is_some_and(|host| {
                let name = host.host().trim_matches(['[', ']']);
                let is_loopback = name.eq_ignore_ascii_case("localhost")
                    || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
                let port = host
                    .port_u16()
                    .unwrap_or(if self.plain_address == self.address {
                        80
                    } else {
                        443
                    });
                let ports = [self.address.port(), self.plain_address.port()];
                is_loopback && (self.takes_any_port || ports.contains(&port))
            })
    }
}
