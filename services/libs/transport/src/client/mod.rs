//! Reaches a service's replicas over the network.

mod check_stream;
mod dial;
mod discovery;
mod forward;
mod peer;
mod replica;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use dial::{Dialer, Location, Resolver};
use discovery::Directory;
pub use peer::{Peer, PeerError};
use replica::{BRIEF_PATIENCE, PATIENCE, Replica, root_cause, was_never_sent};
use skillgate_wire::{ErrorCode, Fault, Result};
use tokio::time::{Instant, timeout_at};
use tonic::Status;
use tracing::Instrument;

use crate::{ServiceToken, telemetry};

/// Longer than the store's deadline, so that the store's own error arrives, and under two seconds.
const CHECK_DEADLINE: Duration = Duration::from_millis(1800);

/// For calls that may carry thousands of rules, calls or manifests.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// How long a replica is tried last after it was slow or reported itself unavailable.
const SET_ASIDE: Duration = Duration::from_secs(10);
/// The same after a connection failure within `FAST_FAILURE`.
const BRIEFLY_ASIDE: Duration = Duration::from_secs(1);
const FAST_FAILURE: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("the {0} service's URL must look like http://HOST:PORT; https needs `service_tls`")]
pub struct InvalidEndpoint(&'static str);

/// The replicas of one service. Calls take turns among them and pass over those that cannot be
/// reached.
pub struct Replicas {
    service: &'static str,
    directory: Directory,
    token: ServiceToken,
    turn: AtomicUsize,
}

/// Whether a call whose connection broke may be made again.
#[derive(Clone, Copy, PartialEq)]
enum Retry {
    Always,
    /// It may have been applied, and applying it again could undo a later change.
    IfUnsent,
}

impl Replicas {
    /// Connects on first use, so services may start in any order. `service` names it in errors. A
    /// host name stands for all its addresses, and is looked up again every few seconds.
    pub fn dial(
        service: &'static str,
        urls: &[String],
        dialer: &Dialer,
    ) -> Result<Self, InvalidEndpoint> {
        let locations = urls
            .iter()
            .map(|url| dialer.locate(url))
            .collect::<Option<Vec<_>>>();
        let locations = locations
            .filter(|locations| !locations.is_empty())
            .ok_or(InvalidEndpoint(service))?;
        let directory = Directory::new(dialer, locations);
        Ok(Self {
            service,
            directory,
            token: dialer.token.clone(),
            turn: AtomicUsize::new(0),
        })
    }

    /// Whether any replica reports that it is serving.
    pub async fn ready(&self) -> Result<()> {
        self.call(Retry::Always, CHECK_DEADLINE, |replica| async move {
            replica
                .is_serving()
                .await?
                .then_some(())
                .ok_or_else(|| Status::unavailable("it cannot reach its store"))
        })
        .await
    }

    /// Tries the known replicas, and then those that a new look-up adds.
    async fn call<T, F>(
        &self,
        retry: Retry,
        deadline: Duration,
        attempt: impl Fn(Arc<Replica>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let started = Instant::now();
        let mut replicas = self.directory.replicas();
        let mut failure = None;
        'rounds: for is_last_round in [false, true] {
            for replica in round_robin(&replicas, self.turn.fetch_add(1, Ordering::Relaxed)) {
                let span = telemetry::client_span(self.service);
                let trying = span
                    .in_scope(|| attempt(Arc::clone(replica)))
                    .instrument(span);
                let tried_at = Instant::now();
                let trying = timeout_at(started + deadline, trying);
                let has_spare = || {
                    let is_spare =
                        |it: &Arc<Replica>| !Arc::ptr_eq(it, replica) && !it.is_set_aside();
                    retry == Retry::Always && replicas.len() > 1 && replicas.iter().any(is_spare)
                };
                let outcome = if has_spare() {
                    match replica
                        .unless_silent(tried_at, BRIEF_PATIENCE, trying)
                        .await
                    {
                        Some(outcome) => outcome.ok(),
                        None => Some(Err(Status::unavailable("it gives no answer"))),
                    }
                } else if deadline > CHECK_DEADLINE {
                    let patient = replica.unless_silent(started, PATIENCE, trying);
                    Box::pin(patient).await.and_then(Result::ok)
                } else {
                    trying.await.ok()
                };
                let status = match outcome {
                    Some(Ok(reply)) => return Ok(reply),
                    Some(Err(status)) if Fault::code_of(&status).is_some() => {
                        // It may be the only one that is cut off from the store.
                        if Fault::code_of(&status) == Some(ErrorCode::Unavailable) {
                            replica.set_aside(SET_ASIDE);
                        }
                        return Err(status.into());
                    }
                    Some(Err(status)) => status,
                    None => {
                        replica.set_aside(SET_ASIDE);
                        let service = self.service;
                        let millis = started.elapsed().min(deadline).as_millis();
                        let message =
                            format!("the {service} service gave no answer within {millis} ms");
                        return Err(Fault::new(ErrorCode::Timeout, message));
                    }
                };
                replica.set_aside(if tried_at.elapsed() < FAST_FAILURE {
                    BRIEFLY_ASIDE
                } else {
                    SET_ASIDE
                });
                failure = Some(format!("at {}: {}", replica.address, root_cause(&status)));
                if retry == Retry::IfUnsent && !was_never_sent(&status) {
                    break 'rounds;
                }
            }
            if !is_last_round {
                let looking = timeout_at(
                    started + CHECK_DEADLINE,
                    self.directory.newcomers(&replicas),
                );
                replicas = Box::pin(looking).await.unwrap_or_default();
            }
        }
        let failure = failure.or_else(|| self.directory.failure());
        let failure = failure.unwrap_or_else(|| "its name has not been looked up yet".to_owned());
        let message = format!("cannot use the {} service", self.service);
        Err(Fault::because(ErrorCode::Unavailable, &message, failure))
    }
}

/// Round-robin over the healthy replicas, then the others, those set aside last. The first is tried
/// again at the end, since a restart may have broken a lone replica's connection.
fn round_robin(replicas: &[Arc<Replica>], turn: usize) -> impl Iterator<Item = &Arc<Replica>> {
    let usable = || replicas.iter().filter(|replica| !replica.is_set_aside());
    let first = turn
        .checked_rem(usable().count())
        .and_then(|place| usable().nth(place));
    let first = first.or_else(|| replicas.get(turn.checked_rem(replicas.len())?));
    // Listed only once the first has failed.
    let others = first.into_iter().flat_map(move |first| {
        let mut others: Vec<_> = replicas
            .iter()
            .filter(|other| !Arc::ptr_eq(other, first))
            .collect();
        others.sort_by_cached_key(|other| other.is_set_aside());
        others.push(first);
        others
    });
    first.into_iter().chain(others)
}
