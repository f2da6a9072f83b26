//! Reaches a service's replicas over the network.

mod check_stream;
mod forward;

use std::{
    error::Error,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use check_stream::CheckStream;
use parking_lot::Mutex;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint, Uri},
};
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::{ErrorCode, Fault, ServiceToken};

const CONNECT_DEADLINE: Duration = Duration::from_millis(800);

/// Longer than the store's deadline, so that the store's own error arrives, and under two seconds.
const CHECK_DEADLINE: Duration = Duration::from_millis(1800);

/// For calls that may carry thousands of rules, calls or manifests.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// A connection whose peer does not answer a ping within this is dropped, which fails its calls.
const PING_DEADLINE: Duration = Duration::from_secs(1);

/// How long a replica that gave no answer is passed over, if there is another.
const SET_ASIDE: Duration = Duration::from_secs(10);

/// A service's URL that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the {0} service's URL must look like http://HOST:PORT")]
pub struct InvalidEndpoint(&'static str);

/// The replicas of one service. Calls take turns among them and pass over those that cannot be reached.
pub struct Replicas {
    service: &'static str,
    replicas: Vec<Replica>,
    token: ServiceToken,
    turn: AtomicUsize,
}

struct Replica {
    address: String,
    channel: Channel,
    checks: CheckStream,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Replicas {
    /// Connects on first use, so services may start in any order. `service` names it in errors.
    pub fn new(service: &'static str, urls: &[String], token: ServiceToken) -> Result<Self, InvalidEndpoint> {
        let replicas = urls.iter().map(|url| Replica::new(url)).collect::<Option<Vec<_>>>();
        let replicas = replicas.filter(|replicas| !replicas.is_empty()).ok_or(InvalidEndpoint(service))?;
        Ok(Self { service, replicas, token, turn: AtomicUsize::new(0) })
    }

    /// Whether any replica reports that it is serving.
    pub async fn ready(&self) -> Result<(), Fault> {
        self.call(Repeat::Harmless, CHECK_DEADLINE, |replica| async {
            let health = HealthClient::new(replica.channel.clone()).check(HealthCheckRequest::default()).await?;
            match health.get_ref().status() {
                ServingStatus::Serving => Ok(()),
                _ => Err(Status::unavailable("it cannot reach its store")),
            }
        })
        .await
    }

    async fn call<'a, T, F>(
        &'a self,
        repeat: Repeat,
        deadline: Duration,
        attempt: impl Fn(&'a Replica) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let turn = self.turn.fetch_add(1, Ordering::Relaxed) % self.replicas.len();
        let mut in_turn = self.replicas.iter().cycle().skip(turn).take(self.replicas.len());
        let first = turn + in_turn.position(|replica| !replica.is_set_aside()).unwrap_or(0);
        let mut awaited = None;
        let attempts = async {
            let mut failure = String::new();
            // One attempt more than there are replicas: a lone replica's connection may be one that a restart broke.
            for replica in self.replicas.iter().cycle().skip(first).take(self.replicas.len() + 1) {
                awaited = Some(replica);
                let status = match attempt(replica).await {
                    Ok(reply) => return Ok(reply),
                    Err(status) if Fault::code_of(&status).is_some() => return Err(status.into()),
                    Err(status) => status,
                };
                failure = format!("at {}: {}", replica.address, root_cause(&status));
                if repeat == Repeat::OnlyIfUnsent && !was_never_sent(&status) {
                    break;
                }
            }
            tracing::warn!(service = self.service, failure, "service call failed");
            Err(Fault::new(ErrorCode::Unavailable, format!("cannot use the {} service {failure}", self.service)))
        };
        let outcome = tokio::time::timeout(deadline, attempts).await;
        outcome.unwrap_or_else(|_| {
            if let Some(replica) = awaited {
                *replica.timed_out_at.lock() = Some(Instant::now());
            }
            let message = format!("the {} service gave no answer within {} ms", self.service, deadline.as_millis());
            Err(Fault::new(ErrorCode::Timeout, message))
        })
    }
}

/// Whether a call whose connection broke may be made again.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    Harmless,
    /// It may have been applied, and applying it again could undo a later change.
    OnlyIfUnsent,
}

impl Replica {
    fn new(url: &str) -> Option<Self> {
        let uri: Uri = url.trim().parse().ok()?;
        let address = uri.authority().filter(|authority| !authority.as_str().contains('@'))?.to_string();
        let channel = Endpoint::from(Some(uri).filter(|uri| uri.scheme_str() == Some("http"))?)
            .connect_timeout(CONNECT_DEADLINE)
            .http2_keep_alive_interval(PING_DEADLINE)
            .keep_alive_timeout(PING_DEADLINE)
            .connect_lazy();
        Some(Self { address, channel, checks: CheckStream::default(), timed_out_at: Mutex::default() })
    }

    fn is_set_aside(&self) -> bool {
        self.timed_out_at.lock().is_some_and(|timed_out_at| timed_out_at.elapsed() < SET_ASIDE)
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&error| error.source())
}

fn root_cause(status: &Status) -> String {
    causes(status).last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

fn was_never_sent(status: &Status) -> bool {
    status.code() == Code::Unavailable && causes(status).any(|error| error.is::<tonic::ConnectError>())
}
