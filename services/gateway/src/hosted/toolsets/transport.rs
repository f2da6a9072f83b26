//! Connects to a toolset's server, as a child process or over HTTP.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reqwest::{
    StatusCode,
    header::{HeaderName, HeaderValue},
    redirect,
};
use rmcp::{
    ClientHandler, RoleClient,
    model::{ClientCapabilities, ClientConfig, ErrorCode, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use skillgate_config::{Secret, Toolset, Transport};
use skillgate_proto::policy::v1::Workspace;
use skillgate_runner::{Launch, Process, Reader};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tracing::Instrument;

use super::{Failure, limits};
use crate::{hosted::Context, quotas::QuotaPermit};

const STDERR_LINE_BYTES: u64 = 4_096;
const REDIRECTS: usize = 5;
/// How long a process that has closed its output has to give its exit status.
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// How a server of 2026-07-28 refuses `initialize`, if it looks at the method first.
const NO_INITIALIZE: [ErrorCode; 2] = [
    ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
    ErrorCode::METHOD_NOT_FOUND,
];
/// And if it looks first for the `_meta` and the headers that each of its requests must have.
const MISSING_METADATA: [ErrorCode; 4] = [
    ErrorCode::INVALID_PARAMS,
    ErrorCode::INVALID_REQUEST,
    ErrorCode::HEADER_MISMATCH,
    ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY,
];

pub struct Connector {
    pub toolset: Toolset,
    pub tenant: String,
    /// Where a process runs. Without one, it gets an empty folder of its own.
    pub workspace: Option<Workspace>,
    pub context: Context,
}

/// A server that has answered the handshake.
pub struct RunningServer {
    pub service: RunningService<RoleClient, Handler>,
    pub process: Option<Box<dyn Process>>,
    pub permit: Option<QuotaPermit>,
}

/// Declares no capabilities: roots, sampling and elicitation could bypass the checks.
#[derive(Clone, Default)]
pub struct Handler {
    tools_changed: Arc<AtomicBool>,
}

impl Handler {
    pub fn note_change(&self) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }

    /// Whether the server has announced new tools since this was last asked.
    pub fn take_change(&self) -> bool {
        self.tools_changed.swap(false, Ordering::Relaxed)
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), super::implementation())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.note_change();
    }
}

impl Connector {
    /// Tries `initialize` first, since older servers exit or hang on any other first message.
    pub async fn open(&self) -> Result<RunningServer, Failure> {
        let first = self.open_with(ClientLifecycleMode::Initialize).await;
        let is_sure = match &first {
            Err(Failure::Refused { code, .. }) if NO_INITIALIZE.contains(code) => true,
            Err(Failure::Refused { code, .. }) if MISSING_METADATA.contains(code) => false,
            _ => return first,
        };
        let preferred_versions = vec![ProtocolVersion::LATEST];
        let second = self.open_with(ClientLifecycleMode::Discover { preferred_versions });
        match second.await {
            // It may be an older server, which has said what it dislikes.
            Err(_) if !is_sure => first,
            second => second,
        }
    }

    async fn open_with(&self, lifecycle: ClientLifecycleMode) -> Result<RunningServer, Failure> {
        let failed = |error| Failure::of_start(error, &self.toolset.transport);
        match &self.toolset.transport {
            Transport::Http { url, headers } => {
                let transport = StreamableHttpClientTransport::with_client(
                    client(url).await?,
                    endpoint(url, headers)?,
                );
                let service = Handler::default()
                    .serve_with_lifecycle(transport, lifecycle)
                    .await
                    .map_err(failed)?;
                Ok(RunningServer {
                    service,
                    process: None,
                    permit: None,
                })
            }
            Transport::Stdio { command, args, env } => {
                let permit = self
                    .context
                    .quotas
                    .process(&self.tenant)
                    .map_err(|fault| Failure::Launch(fault.message))?;
                let launch = Launch {
                    tenant: &self.tenant,
                    workspace: self.workspace.as_ref(),
                    program: command,
                    args,
                    env,
                    ..Launch::default()
                };
                let (mut process, pipes) = self
                    .context
                    .usage
                    .start(&launch)
                    .await
                    .map_err(Failure::of_launch)?;
                tokio::spawn(drain(pipes.errors).in_current_span());
                let transport = AsyncRwTransport::new(pipes.output, pipes.input)
                    .with_max_line_length(limits::MESSAGE_BYTES);
                match Handler::default()
                    .serve_with_lifecycle(transport, lifecycle)
                    .await
                    .map_err(failed)
                {
                    Ok(service) => Ok(RunningServer {
                        service,
                        process: Some(process),
                        permit: Some(permit),
                    }),
                    Err(Failure::Closed) => {
                        match tokio::time::timeout(EXIT_WAIT, process.wait()).await {
                            Ok(Ok(status)) => Err(Failure::Exited(status)),
                            _ => Err(Failure::Closed),
                        }
                    }
                    Err(failure) => Err(failure),
                }
            }
        }
    }
}

/// A server may print its keys, so its stderr is logged only at debug level.
async fn drain(errors: Reader) {
    let mut errors = BufReader::new(errors);
    let mut line = Vec::new();
    while (&mut errors)
        .take(STDERR_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .await
        .is_ok_and(|read| read > 0)
    {
        tracing::debug!(
            target: "toolset_stderr",
            line = ?String::from_utf8_lossy(line.trim_ascii_end())
        );
        line.clear();
    }
}

async fn client(url: &str) -> Result<reqwest::Client, Failure> {
    // Another origin must not get the headers, and other redirects turn a POST into a GET.
    let redirects = redirect::Policy::custom(|attempt| {
        let keeps_body = matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        let stays = attempt
            .previous()
            .iter()
            .all(|earlier| earlier.origin() == attempt.url().origin());
        if keeps_body && stays && attempt.previous().len() <= REDIRECTS {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    // A call is never repeated, so it must not meet a pooled connection that the server has just
    // closed.
    let mut builder = reqwest::Client::builder()
        .redirect(redirects)
        .referer(false)
        .pool_max_idle_per_host(0);
    if url.starts_with("http:") {
        builder = builder.tls_certs_only([]);
    }
    // Building reads the system's certificates from disk.
    let built = tokio::task::spawn_blocking(|| builder.build())
        .await
        .map_err(|_| Failure::Closed)?;
    built.map_err(|error| Failure::of_http_client(&error))
}

fn endpoint(
    url: &str,
    headers: &BTreeMap<String, Secret>,
) -> Result<StreamableHttpClientTransportConfig, Failure> {
    let mut config = StreamableHttpClientTransportConfig::with_uri(url);
    config.max_sse_event_size = limits::MESSAGE_BYTES;
    config.max_json_response_size = limits::MESSAGE_BYTES;
    config.max_concurrent_requests = limits::CALLS_IN_FLIGHT;
    for (name, value) in headers {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value.expose()).ok());
        let (name, mut value) =
            header.ok_or_else(|| Failure::Http(format!("its header `{name}` cannot be sent")))?;
        value.set_sensitive(true);
        config.custom_headers.insert(name, value);
    }
    Ok(config)
}
