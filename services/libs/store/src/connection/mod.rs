//! Redis, standalone or behind Sentinel or as a Cluster. It reconnects by itself and never waits
//! long.
//!
//! The `redis` crate's cluster and sentinel clients are not used: `WAIT` has to follow a write on
//! the very connection that made it, and a write whose connection broke must not be sent again.

mod cluster;
mod contents;
mod greeting;
mod memory;
mod node;
mod route;
mod sentinel;
mod survey;
mod target;
mod topology;

use std::{
    collections::BTreeSet,
    fmt, io,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{FutureExt, Stream, StreamExt, future::try_join_all, stream};
pub use memory::{Expendable, Memory};
use redis::{Cmd, FromRedisValue, RedisResult, ScriptInvocation};
use route::Route;
use skillgate_telemetry::{metrics, propagation};
use target::{Kind, Target};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use topology::Topology;
use tracing::{Instrument, Span};

use crate::{Keys, Quotas, Result, StoreError};

/// Short enough that a caller learns within two seconds that Redis is gone or frozen.
const DEADLINE: Duration = Duration::from_millis(1400);

/// How long replicas have to acknowledge a write. Below [`DEADLINE`], so that the error names the
/// cause.
const REPLICA_DEADLINE: Duration = Duration::from_secs(1);

/// How long a subscription may be silent before Redis is asked whether it is still there.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct RedisOptions {
    /// Replaces the URL's.
    pub password: Option<String>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
    /// How many replicas must acknowledge what [`Redis::run_replicated`] writes.
    pub replicas: u16,
}

/// The connections to Redis. Clones share them.
#[derive(Clone)]
pub struct Redis {
    topology: Arc<Topology>,
    replicas: u16,
    /// Set once Redis has first answered: whether it is a cluster.
    greeted: Arc<OnceLock<bool>>,
    _watcher: Arc<AbortOnDropHandle<()>>,
}

impl Redis {
    /// Connects, and fails unless Redis answers.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_with(url, &RedisOptions::default()).await
    }

    pub async fn connect_with(url: &str, options: &RedisOptions) -> Result<Self> {
        let redis = Self::new(url, options)?;
        redis.greet().await.map(|()| redis)
    }

    /// It is not ready until it has been greeted.
    pub fn new(url: &str, options: &RedisOptions) -> Result<Self> {
        let topology = Arc::new(Topology::new(Target::parse(url, options)?));
        let watcher = AbortOnDropHandle::new(tokio::spawn(topology.clone().watch()));
        Ok(Self {
            topology,
            replicas: options.replicas,
            greeted: Arc::default(),
            _watcher: Arc::new(watcher),
        })
    }

    /// The hosts and ports of the URL, without credentials.
    pub fn address(&self) -> &str {
        self.topology.address()
    }

    pub fn quotas(&self) -> &Quotas {
        &self.topology.quotas
    }

    /// Every TCP port that a master, replica or sentinel has been seen to use. It costs no round
    /// trip.
    pub fn ports(&self) -> BTreeSet<u16> {
        self.topology.ports()
    }

    /// What an operator should hear at start-up about how Redis is set up.
    pub async fn warnings(&self) -> Vec<String> {
        survey::warnings(&self.topology, self.replicas).await
    }

    /// Runs one command. On a cluster, its first argument chooses the shard.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let mut route = Route::shared(&self.topology);
        let outcome = in_time(command.query_async(&mut route)).await;
        route.conclude(outcome)
    }

    /// Runs a script on the shard of its first key, loading it first if that has not seen it.
    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        let mut route = Route::shared(&self.topology);
        let outcome = in_time(script.invoke_async(&mut route)).await;
        route.conclude(outcome)
    }

    /// As [`Self::run`], for a change that must survive a failover. Succeeds only once the
    /// configured replicas have all that the script wrote or read.
    pub async fn run_replicated<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T> {
        let value = if self.replicas == 0 {
            self.run(script).await?
        } else {
            self.run_and_wait(script).await?
        };
        self.topology.wait_for_handover().await;
        Ok(value)
    }

    /// Whether a script is confined to the keys of one tenant. A plain URL may lead to a cluster
    /// too.
    pub fn is_cluster(&self) -> bool {
        self.greeted.get().copied().unwrap_or(true)
    }

    /// Whether [`Self::run_replicated`] does more than [`Self::run`].
    pub fn guards_failovers(&self) -> bool {
        self.replicas > 0 || matches!(self.topology.kind(), Kind::Sentinel(_))
    }

    async fn run_and_wait<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        let mut route = Route::exclusive(&self.topology);
        let wanted = self.replicas;
        let work = async {
            Ok((
                script.invoke_async(&mut route).await?,
                route.wait_for_replicas(wanted).await?,
            ))
        };
        let outcome = in_time(work).await;
        let (value, acknowledged) = route.conclude(outcome)?;
        if acknowledged >= wanted {
            return Ok(value);
        }
        let cause = format!(
            "{acknowledged} of {wanted} replicas (`redis_replicas`) acknowledged within {} ms, \
             so a failover could undo the change; repeat the request",
            REPLICA_DEADLINE.as_millis()
        );
        Err(failed(self.topology.address(), cause))
    }

    /// Fails unless every master accepts writes. `PERSIST` on a missing key changes nothing. A full
    /// Redis accepts it, and must: a service that is not ready could not take rights away.
    pub(crate) async fn probe(&self) -> Result<()> {
        if self.greeted.get().is_none() {
            return Err(StoreError::Waiting);
        }
        let probe = async |key: String| self.query::<()>(redis::cmd("PERSIST").arg(key)).await;
        try_join_all(self.topology.probe_keys().into_iter().map(probe)).await?;
        match self
            .query(redis::cmd("EXISTS").arg(Keys::RESTORING))
            .await?
        {
            true => Err(StoreError::Restoring),
            false => Ok(()),
        }
    }

    /// The messages of one channel, on a connection of their own. The stream ends when that is
    /// lost.
    pub async fn subscribe(&self, channel: &str) -> Result<impl Stream<Item = String> + use<>> {
        let subscribing = async {
            // A cluster broadcasts messages, so any node will do.
            let node = self.topology.any_master()?;
            let (mut sink, messages) = node.client()?.get_async_pubsub().await?.split();
            sink.subscribe(channel)
                .await
                .map(|()| (node, (sink, messages)))
        };
        let (node, halves) = or_failed(
            self.topology.address(),
            timeout(DEADLINE, subscribing).await.ok(),
        )?;
        let messages = stream::unfold(halves, |(mut sink, mut messages)| async {
            loop {
                match timeout(SILENCE, messages.next()).await {
                    Ok(message) => {
                        return Some((
                            message?.get_payload().unwrap_or_default(),
                            (sink, messages),
                        ));
                    }
                    Err(_) => timeout(DEADLINE, sink.ping::<()>()).await.ok()?.ok()?,
                }
            }
        });
        Ok(messages.take_until(self.topology.demotion_of(node)))
    }
}

/// `None` if the deadline passed.
fn in_time<T>(request: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    timeout(DEADLINE, request)
        .instrument(span())
        .map(Result::ok)
}

/// Omits keys and arguments, since they hold users' text.
fn span() -> Span {
    if !propagation::is_sampled() {
        return Span::none();
    }
    tracing::debug_span!("redis", otel.kind = "client", db.system.name = "redis")
}

/// `outcome` is `None` if the deadline passed.
fn or_failed<T>(address: &Arc<str>, outcome: Option<RedisResult<T>>) -> Result<T> {
    outcome
        .unwrap_or_else(|| Err(no_answer()))
        .map_err(|error| {
            let quota = error.detail().filter(|_| error.code() == Some("QUOTA"));
            if let Some(mib) = quota.and_then(|mib| mib.parse().ok()) {
                return StoreError::OverQuota { mib };
            }
            // By the text, since Redis 6 wraps a script's errors in `ERR`.
            let cause = error.to_string();
            let is_full = error.code() == Some("OOM") || cause.contains("OOM command");
            let failure = failed(address, cause);
            if is_full { StoreError::Full } else { failure }
        })
}

fn no_answer() -> redis::RedisError {
    io::Error::new(
        io::ErrorKind::TimedOut,
        format!("no answer within {} ms", DEADLINE.as_millis()),
    )
    .into()
}

fn problem(text: impl ToString) -> redis::RedisError {
    io::Error::other(text.to_string()).into()
}

/// Every request to Redis that fails passes through here, once.
fn failed(address: &Arc<str>, cause: String) -> StoreError {
    metrics::store_failed();
    tracing::warn!(%address, %cause, "Redis request failed");
    StoreError::Unavailable {
        address: Arc::clone(address),
        cause,
    }
}

impl fmt::Display for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.topology.kind() {
            Kind::Standalone => write!(f, "Redis at {}", self.address()),
            Kind::Cluster => write!(f, "Redis Cluster at {}", self.address()),
            Kind::Sentinel(name) => {
                write!(f, "Redis `{name}`, by the sentinels at {}", self.address())
            }
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("address", &self.address())
            .finish_non_exhaustive()
    }
}
