//! A small client of a gateway's REST API, for the commands that talk to a running server.

use std::time::Duration;

use agent_client_protocol_http::{HttpClient, HttpClientError};
use reqwest::{
    Client, ClientBuilder, Method, StatusCode, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
    redirect,
};
use serde_json::Value;
use skillgate_config::Secret;

const DEFAULT_URL: &str = "http://127.0.0.1:4170";
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// The gateway
    #[arg(long, env = "SKILLGATE_URL", default_value = DEFAULT_URL, hide_env_values = true)]
    url: String,
    /// The bearer token; QWEN_SERVER_TOKEN also gives it
    #[arg(long, env = "SKILLGATE_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
}

impl RemoteArgs {
    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }
}

/// Why a request had no result. No variant holds the token.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("--url must look like http://HOST:PORT or https://HOST")]
    InvalidUrl,
    #[error("the token holds a character that cannot be sent in a header")]
    InvalidToken,
    #[error("cannot reach the gateway at {gateway}: {cause}")]
    Unreachable { gateway: String, cause: String },
    #[error("the gateway refused: {error} ({code})")]
    Refused { error: String, code: String },
    #[error("{gateway} answered {status}, but not as a Skillgate gateway does")]
    Foreign { gateway: String, status: StatusCode },
}

pub struct Remote {
    client: Client,
    base: Url,
    headers: HeaderMap,
}

impl Remote {
    pub fn new(args: &RemoteArgs) -> Result<Self, RemoteError> {
        Self::at(&args.url, args.token.as_ref())
    }

    pub fn at(url: &str, token: Option<&Secret>) -> Result<Self, RemoteError> {
        let base = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or(RemoteError::InvalidUrl)?;
        let token = token.map(|token| token.expose().to_owned());
        let mut tokens = token.into_iter().chain(std::env::var("QWEN_SERVER_TOKEN"));
        let mut headers = HeaderMap::new();
        if let Some(token) = tokens.find(|token| !token.trim().is_empty()) {
            let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let mut value = value.map_err(|_| RemoteError::InvalidToken)?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let client = configured(Client::builder(), &base, &headers).timeout(TIMEOUT).build();
        Ok(Self { client: client.map_err(|error| unreachable(&base, error))?, base, headers })
    }

    /// A WebSocket to the gateway's ACP door, which connects once it is driven.
    pub fn acp(&self) -> Result<HttpClient, HttpClientError> {
        let builder = HttpClient::builder(self.base.as_str().replacen("http", "ws", 1));
        builder.configure_http(|http| configured(http, &self.base, &self.headers).connect_timeout(TIMEOUT)).build()
    }

    /// Sends a request to the path made of `segments`. An answer with no content is `Value::Null`.
    pub async fn send(&self, method: Method, segments: &[&str], body: Option<&Value>) -> Result<Value, RemoteError> {
        self.request(method, self.url(segments)?, body).await
    }

    /// As [`Self::send`], with parameters and no body.
    pub async fn query(&self, method: Method, segments: &[&str], pairs: &[(&str, &str)]) -> Result<Value, RemoteError> {
        let mut url = self.url(segments)?;
        url.query_pairs_mut().extend_pairs(pairs);
        self.request(method, url, None).await
    }

    fn url(&self, segments: &[&str]) -> Result<Url, RemoteError> {
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| RemoteError::InvalidUrl)?.pop_if_empty().extend(segments);
        Ok(url)
    }

    async fn request(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Value, RemoteError> {
        let mut request = self.client.request(method, url);
        if let Some(body) = body {
            request = request.json(body);
        }
        let response = request.send().await.map_err(|error| unreachable(&self.base, error))?;
        let status = response.status();
        if status == StatusCode::NO_CONTENT {
            return Ok(Value::Null);
        }
        let foreign = || RemoteError::Foreign { gateway: self.gateway(), status };
        let content = response.bytes().await.map_err(|error| unreachable(&self.base, error))?;
        let answer: Value = serde_json::from_slice(&content).map_err(|_| foreign())?;
        if status.is_success() {
            return Ok(answer);
        }
        let text = |key: &str| answer.get(key).and_then(Value::as_str).map(str::to_owned).ok_or_else(foreign);
        Err(RemoteError::Refused { error: text("error")?, code: text("code")? })
    }

    /// The address with its path, but without credentials or a query, so that it may be written down.
    pub fn url_unless_default(&self) -> Option<String> {
        Some(format!("{}{}", self.gateway(), self.base.path().trim_end_matches('/'))).filter(|url| url != DEFAULT_URL)
    }

    /// The gateway's address, without any credentials that the URL held.
    pub fn gateway(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

fn configured(builder: ClientBuilder, base: &Url, headers: &HeaderMap) -> ClientBuilder {
    let builder = builder.default_headers(headers.clone()).redirect(redirect::Policy::none());
    // A proxy would read the token. Plain HTTP must also work on a machine that has no root certificates.
    if base.scheme() == "http" { builder.no_proxy().tls_certs_only([]) } else { builder }
}

fn unreachable(base: &Url, error: reqwest::Error) -> RemoteError {
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    RemoteError::Unreachable { gateway: base.origin().ascii_serialization(), cause }
}
