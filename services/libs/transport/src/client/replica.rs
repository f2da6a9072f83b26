//! One address of a service, and what its failures mean.

use std::{
    error::Error,
    future::pending,
    io,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use skillgate_wire::clock::millis;
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::{Code, Status, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{Dialer, check_stream::CheckStream};

/// Measured from a call's start: when a silent replica gets a health check, and when it must have
/// answered that.
pub type Patience = (Duration, Duration);
pub const PATIENCE: Patience = (Duration::from_millis(500), Duration::from_millis(2700));
/// For a call that another replica can take. It leaves that one most of a check's deadline.
pub const BRIEF_PATIENCE: Patience = (Duration::from_millis(200), Duration::from_millis(600));

pub(super) struct Replica {
    pub address: String,
    pub channel: Channel,
    /// A second connection for large messages, so that no small check queues behind their bytes.
    pub bulk: Channel,
    pub checks: CheckStream,
    found_at: Instant,
    /// Milliseconds after `found_at`, or 0.
    set_aside_until: AtomicU64,
}

impl Replica {
    pub fn new(dialer: &Dialer, host: Option<&str>, address: String) -> Option<Self> {
        let channel = dialer.channel(host, &address)?;
        let bulk = dialer.channel(host, &address)?;
        let checks = CheckStream::default();
        Some(Self {
            address,
            channel,
            bulk,
            checks,
            found_at: Instant::now(),
            set_aside_until: AtomicU64::new(0),
        })
    }

    /// For that long, it is tried only after the others.
    pub fn set_aside(&self, duration: Duration) {
        self.set_aside_until
            .fetch_max(self.millis_in(duration), Ordering::Relaxed);
    }

    pub fn is_set_aside(&self) -> bool {
        let until = self.set_aside_until.load(Ordering::Relaxed);
        if until == 0 || self.millis_in(Duration::ZERO) < until {
            return until != 0;
        }
        self.set_aside_until
            .compare_exchange(until, 0, Ordering::Relaxed, Ordering::Relaxed)
            .is_err()
    }

    fn millis_in(&self, duration: Duration) -> u64 {
        millis(self.found_at.elapsed() + duration)
    }

    pub async fn is_serving(&self) -> Result<bool, Status> {
        let health = HealthClient::new(self.channel.clone())
            .check(HealthCheckRequest::default())
            .await?;
        Ok(health.get_ref().status() == ServingStatus::Serving)
    }

    /// Lets `attempt` take long only if the replica is alive. `None` if it is not.
    ///
    /// Pings alone would not do: each frozen replica in turn would cost two seconds, and a
    /// connection that is still being made has none.
    pub async fn unless_silent<T>(
        &self,
        started: Instant,
        (probe_after, deadline): Patience,
        attempt: impl Future<Output = T>,
    ) -> Option<T> {
        let silence = async {
            sleep_until(started + probe_after).await;
            let deadline = (started + deadline).max(Instant::now() + probe_after);
            // Boxed, so that this rare path does not enlarge every check's future.
            if timeout_at(deadline, Box::pin(self.is_serving()))
                .await
                .is_ok()
            {
                pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            outcome = attempt => Some(outcome),
            () = silence => None,
        }
    }
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(status.source(), |&error| error.source())
}

pub fn root_cause(status: &Status) -> String {
    causes(status)
        .last()
        .map_or_else(|| status.message().to_owned(), ToString::to_string)
}

pub fn was_never_sent(status: &Status) -> bool {
    status.code() == Code::Unavailable
        && causes(status).any(|error| error.is::<tonic::ConnectError>())
}

/// Whether nothing listens at the address.
pub fn was_refused(status: &Status) -> bool {
    let is_refusal = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
    causes(status).any(|error| error.downcast_ref().is_some_and(is_refusal))
}
