//! One connection to a toolset's server, from the handshake until it crashes or is stopped.

use std::{collections::HashSet, pin::pin, sync::Arc, time::Duration};

use futures::future::maybe_done;
use parking_lot::Mutex;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ErrorCode, JsonObject,
        PaginatedRequestParams, Tool,
    },
    service::ClientCacheConfig,
};
use skillgate_config::Toolset;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{
    Failure, changes, limits,
    transport::{Connector, Handler, RunningServer},
};

/// How long a server has to flush its last answers, or to end its HTTP session.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub type Tools = Arc<[Tool]>;

/// Permits in the tenant's and the gateway's limits on running toolsets.
pub type Permits = [OwnedSemaphorePermit; 2];

/// The server stops when its session ends, when it has been idle for long, or when this is dropped.
pub struct McpClient {
    peer: Peer<RoleClient>,
    handler: Handler,
    toolset: Toolset,
    listed: tokio::sync::Mutex<Option<(Tools, Instant)>>,
    usage: Arc<Usage>,
    _stop: DropGuard,
}

struct Usage {
    calls: Semaphore,
    last: Mutex<Instant>,
    /// Cancelled once it should take no more calls. Those in flight may still finish.
    retired: CancellationToken,
}

impl McpClient {
    pub async fn open(
        connector: &Connector,
        permits: Permits,
        session_ended: &CancellationToken,
    ) -> Result<Self, Failure> {
        let server = connector.open().await?;
        let peer = server.service.peer().clone();
        // The list is kept here. The SDK would keep it too, for as long as the server likes.
        peer.set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        let handler = server.service.service().clone();
        let usage = Arc::new(Usage {
            calls: Semaphore::new(limits::CALLS_IN_FLIGHT),
            last: Mutex::new(Instant::now()),
            retired: CancellationToken::new(),
        });
        let stop = session_ended.child_token();
        tokio::spawn(supervise(server, usage.clone(), stop.clone(), permits).in_current_span());
        Ok(Self {
            peer,
            handler,
            toolset: connector.toolset.clone(),
            listed: tokio::sync::Mutex::default(),
            usage,
            _stop: stop.drop_guard(),
        })
    }

    pub fn is_usable(&self) -> bool {
        !self.usage.retired.is_cancelled() && !self.peer.is_transport_closed()
    }

    /// The server's tools, asked for again if it has said that they changed or the list is old.
    pub async fn tools(&self) -> Result<Tools, Failure> {
        self.usage.touch();
        let mut listed = self.listed.lock().await;
        if self.handler.take_change() {
            *listed = None;
        }
        if let Some((tools, _)) = listed
            .as_ref()
            .filter(|(_, at)| at.elapsed() < limits::LIST_AGE)
        {
            return Ok(Arc::clone(tools));
        }
        if !self.is_usable() {
            return Err(Failure::Closed);
        }
        let time_limit = self.toolset.start_timeout.unwrap_or(limits::START_TIMEOUT);
        let tools = timeout(time_limit, self.all_pages())
            .await
            .unwrap_or(Err(Failure::TimedOut(time_limit)))
            .inspect_err(|_| self.usage.retired.cancel())?;
        *listed = Some((tools.clone(), Instant::now()));
        Ok(tools)
    }

    async fn all_pages(&self) -> Result<Tools, Failure> {
        let mut tools = Vec::new();
        let mut cursor = None;
        let mut bytes = 0;
        for _ in 0..=limits::TOOLS {
            let page = match self
                .peer
                .list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor)))
                .await
            {
                // It has only resources or prompts.
                Err(ServiceError::McpError(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                    Default::default()
                }
                page => {
                    page.map_err(|error| Failure::of_request(error, &self.toolset.transport))?
                }
            };
            bytes += serde_json::to_vec(&page.tools)
                .map_err(|_| Failure::Unreadable)?
                .len();
            if bytes > limits::MESSAGE_BYTES {
                return Err(Failure::TooLarge);
            }
            tools.extend(page.tools);
            if tools.len() > limits::TOOLS {
                break;
            }
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                return Ok(usable(tools));
            }
        }
        Err(Failure::Limit {
            limit: limits::TOOLS,
            things: "tools in one toolset",
        })
    }

    /// Never retries, since a failed call may have run. Dropping the future cancels the call.
    pub async fn call(
        &self,
        tool: &Tool,
        arguments: JsonObject,
    ) -> Result<CallToolResult, Failure> {
        let busy = |_| Failure::Limit {
            limit: limits::CALLS_IN_FLIGHT,
            things: "calls at once to one toolset",
        };
        let _permit = self.usage.calls.try_acquire().map_err(busy)?;
        let mut request = CallToolRequestParams::new(tool.name.clone());
        request.arguments = Some(arguments);
        let time_limit = self.toolset.call_timeout.unwrap_or(limits::CALL_TIMEOUT);
        let answer = timeout(time_limit, self.peer.call_tool_once(request)).await;
        self.usage.touch();
        let failure = match answer {
            Ok(Ok(CallToolResponse::Complete(result))) => return Ok(result),
            Ok(Ok(_)) => Failure::Unreadable,
            Ok(Err(error)) => Failure::of_request(error, &self.toolset.transport),
            Err(_) => Failure::TimedOut(time_limit),
        };
        if failure.breaks_the_connection() {
            self.usage.retired.cancel();
        }
        Err(failure)
    }
}

fn usable(mut tools: Vec<Tool>) -> Tools {
    let listed = tools.len();
    let mut names = HashSet::new();
    tools.retain(|Tool { name, .. }| {
        let fits =
            (1..=limits::TOOL_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        fits && names.insert(name.clone())
    });
    if tools.len() < listed {
        tracing::warn!(
            count = listed - tools.len(),
            "left out tools whose names are repeated or unusable"
        );
    }
    tools.into()
}

impl Usage {
    fn touch(&self) {
        *self.last.lock() = Instant::now();
    }

    async fn idle(&self) {
        loop {
            let last = *self.last.lock();
            tokio::time::sleep_until(last + limits::IDLE_TIMEOUT).await;
            if self.calls.available_permits() < limits::CALLS_IN_FLIGHT {
                self.touch();
            } else if *self.last.lock() == last {
                return;
            }
        }
    }
}

async fn supervise(
    server: RunningServer,
    usage: Arc<Usage>,
    stop: CancellationToken,
    _permits: Permits,
) {
    let RunningServer {
        service,
        mut process,
        permit: _permit,
    } = server;
    let changes = changes::follow(service.peer().clone(), service.service().clone());
    let hang_up = service.cancellation_token();
    let mut serving = pin!(maybe_done(service.waiting()));
    // A child of the server may keep the pipe open, so the process is watched too.
    let exit = async {
        match &mut process {
            Some(process) => process.wait().await,
            None => std::future::pending().await,
        }
    };
    let crashed = tokio::select! {
        () = stop.cancelled() => false,
        () = usage.idle() => false,
        () = &mut serving => true,
        _ = exit => true,
        never = changes => match never {},
    };
    usage.retired.cancel();
    if crashed {
        tracing::warn!("the toolset ended by itself, and starts again when it is next needed");
        timeout(CLOSE_TIMEOUT, &mut serving).await.ok();
    }
    hang_up.cancel();
    timeout(CLOSE_TIMEOUT, serving).await.ok();
    if let Some(process) = &mut process {
        process.stop().await.ok();
    }
}
