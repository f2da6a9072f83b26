//! One toolset of one session, across its starts and failures.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Failure,
    client::{McpClient, Permits, Tools},
    limits,
    transport::Connector,
};

type Started = Result<Arc<McpClient>, Failure>;

pub struct Instance {
    pub name: String,
    pub connector: Connector,
    pub capacity: Capacity,
    pub session_ended: CancellationToken,
    pub span: tracing::Span,
    pub state: Mutex<State>,
}

/// How many more toolsets may run.
#[derive(Clone)]
pub struct Capacity {
    pub in_tenant: Arc<Semaphore>,
    pub in_gateway: Arc<Semaphore>,
}

#[derive(Default)]
pub struct State {
    /// The latest start, which holds `None` while it is under way.
    attempt: Option<watch::Receiver<Option<Started>>>,
    /// The tools that it had when it last answered.
    known: Tools,
    outage: Option<Outage>,
}

/// Consecutive failed starts.
struct Outage {
    latest: Failure,
    reported: bool,
}

/// A toolset's current tools and connection.
pub struct Offer {
    pub instance: Arc<Instance>,
    /// If it is down, its last known tools, so that no other toolset takes over their names.
    pub tools: Tools,
    pub connection: Started,
}

impl Instance {
    /// Starts the toolset unless it runs, or joins the start that is under way.
    pub async fn offer(self: &Arc<Self>) -> Offer {
        let mut attempt = self.attempt();
        let started = attempt
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|started| started.clone());
        let connection = match started.unwrap_or(Err(Failure::Closed)) {
            Ok(connection) => {
                let listed = connection.tools().await;
                self.record(listed.clone());
                listed.map(|_| connection)
            }
            failed => failed,
        };
        Offer {
            instance: Arc::clone(self),
            tools: Arc::clone(&self.state.lock().known),
            connection,
        }
    }

    /// The offer of a toolset whose last start failed, without another try.
    pub fn offer_if_down(self: &Arc<Self>) -> Option<Offer> {
        let state = self.state.lock();
        let connection = Err(state.outage.as_ref()?.latest.clone());
        Some(Offer {
            instance: Arc::clone(self),
            tools: state.known.clone(),
            connection,
        })
    }

    /// True once per outage.
    pub fn take_new_outage(&self) -> bool {
        self.state
            .lock()
            .outage
            .as_mut()
            .is_some_and(|outage| !std::mem::replace(&mut outage.reported, true))
    }

    fn attempt(self: &Arc<Self>) -> watch::Receiver<Option<Started>> {
        let mut state = self.state.lock();
        let is_current = |attempt: &&watch::Receiver<Option<Started>>| match &*attempt.borrow() {
            None => attempt.has_changed().is_ok(),
            Some(started) => started
                .as_ref()
                .is_ok_and(|connection| connection.is_usable()),
        };
        if let Some(attempt) = state.attempt.as_ref().filter(is_current) {
            return attempt.clone();
        }
        let (report, attempt) = watch::channel(None);
        let instance = Arc::clone(self);
        // A task of its own, so that the start goes on if the caller that began it goes away.
        let starting = async move {
            let started = instance.start().await;
            if !matches!(started, Err(Failure::SessionEnded)) {
                instance.record(started.clone().map(|(_, tools)| tools));
            }
            report.send_replace(Some(started.map(|(connection, _)| connection)));
        };
        tokio::spawn(starting.instrument(self.span.clone()));
        state.attempt.insert(attempt).clone()
    }

    async fn start(&self) -> Result<(Arc<McpClient>, Tools), Failure> {
        let starting = async {
            let connection =
                McpClient::open(&self.connector, self.capacity.take()?, &self.session_ended)
                    .await?;
            let tools = connection.tools().await?;
            tracing::info!(tools = tools.len(), "started the toolset");
            Ok((Arc::new(connection), tools))
        };
        let time_limit = self
            .connector
            .toolset
            .start_timeout
            .unwrap_or(limits::START_TIMEOUT);
        let in_time = self
            .session_ended
            .run_until_cancelled(tokio::time::timeout(time_limit, starting))
            .await;
        in_time
            .ok_or(Failure::SessionEnded)?
            .unwrap_or(Err(Failure::TimedOut(time_limit)))
    }

    fn record(&self, outcome: Result<Tools, Failure>) {
        let mut state = self.state.lock();
        match (outcome, &mut state.outage) {
            (Ok(tools), _) => (state.known, state.outage) = (tools, None),
            (Err(failure), Some(outage)) => outage.latest = failure,
            (Err(failure), None) => {
                let reason = failure.to_string();
                tracing::warn!(parent: &self.span, reason, "the toolset is unavailable");
                state.outage = Some(Outage {
                    latest: failure,
                    reported: false,
                });
            }
        }
    }
}

impl Capacity {
    fn take(&self) -> Result<Permits, Failure> {
        let take = |capacity: &Arc<Semaphore>, limit, things| {
            Arc::clone(capacity)
                .try_acquire_owned()
                .map_err(|_| Failure::Limit { limit, things })
        };
        Ok([
            take(
                &self.in_tenant,
                limits::RUNNING_PER_TENANT,
                "running toolsets of one tenant",
            )?,
            take(
                &self.in_gateway,
                limits::RUNNING,
                "running toolsets on one gateway",
            )?,
        ])
    }
}
