//! One multiplexed Redis connection that reconnects by itself and never waits long.

use std::{fmt, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use redis::{
    Client, Cmd, FromRedisValue, RedisResult, ScriptInvocation,
    aio::{ConnectionManager, ConnectionManagerConfig},
};

/// Short enough that a caller learns within two seconds that Redis is gone or frozen.
const DEADLINE: Duration = Duration::from_millis(1400);

/// How long a subscription may be silent before Redis is asked whether it is still there.
const SILENCE: Duration = Duration::from_secs(10);

/// Why a store gave no result. No variant holds a password.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the Redis URL is not valid ({0}); it looks like redis://[:PASSWORD@]HOST[:PORT][/DB]")]
    InvalidUrl(String),
    #[error("cannot use Redis at {address}: {cause}")]
    Unavailable { address: Arc<str>, cause: String },
    #[error("the store holds a value that cannot be read: {0}")]
    Corrupt(String),
}

/// A connection to Redis. Clones share it.
#[derive(Clone)]
pub struct Redis {
    client: Client,
    connection: ConnectionManager,
    address: Arc<str>,
}

impl Redis {
    /// Connects, and fails unless Redis answers.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let client = Client::open(url).map_err(|error| StoreError::InvalidUrl(error.to_string()))?;
        let address: Arc<str> = client.get_connection_info().addr().to_string().into();
        // No retries: a request fails at once while Redis is away, and the next one tries again.
        let settings = ConnectionManagerConfig::new()
            .set_number_of_retries(0)
            .set_connection_timeout(Some(DEADLINE))
            .set_response_timeout(None);
        let connection =
            within_deadline(&address, ConnectionManager::new_with_config(client.clone(), settings)).await?;
        let redis = Self { client, connection, address };
        redis.query::<()>(&redis::cmd("PING")).await?;
        Ok(redis)
    }

    /// Host and port, without credentials.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs one command.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        self.send(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    /// Runs a script, loading it first if Redis has not seen it.
    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.send(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// The messages of one channel, on a connection of their own. The stream ends when that is lost.
    pub async fn subscribe(&self, channel: &str) -> Result<impl Stream<Item = String> + use<>, StoreError> {
        let subscribing = async {
            let (mut sink, messages) = self.client.get_async_pubsub().await?.split();
            sink.subscribe(channel).await.map(|()| (sink, messages))
        };
        let halves = within_deadline(&self.address, subscribing).await?;
        Ok(stream::unfold(halves, |(mut sink, mut messages)| async {
            loop {
                match tokio::time::timeout(SILENCE, messages.next()).await {
                    Ok(message) => return Some((message?.get_payload().unwrap_or_default(), (sink, messages))),
                    Err(_) => tokio::time::timeout(DEADLINE, sink.ping::<()>()).await.ok()?.ok()?,
                }
            }
        }))
    }

    async fn send<T, F>(&self, request: impl Fn(ConnectionManager) -> F) -> Result<T, StoreError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        within_deadline(&self.address, async {
            match request(self.connection.clone()).await {
                // The manager hands out the result of its last attempt, which may be long past. Nothing was sent.
                Err(error) if error.is_connection_refusal() => request(self.connection.clone()).await,
                outcome => outcome,
            }
        })
        .await
    }
}

async fn within_deadline<T>(address: &Arc<str>, work: impl Future<Output = RedisResult<T>>) -> Result<T, StoreError> {
    let cause = match tokio::time::timeout(DEADLINE, work).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer within {} ms", DEADLINE.as_millis()),
    };
    tracing::warn!(%address, %cause, "Redis request failed");
    Err(StoreError::Unavailable { address: Arc::clone(address), cause })
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("address", &self.address).finish_non_exhaustive()
    }
}
