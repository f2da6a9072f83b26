//! The first contact with Redis, and waiting for it.

use std::time::Duration;

use redis::{ErrorKind, RedisError, RedisResult};
use tokio::time::{Instant, sleep};

use super::{Redis, memory, or_failed, survey, target::Kind};
use crate::Result;

const PAUSE: Duration = Duration::from_millis(500);
const REMINDER: Duration = Duration::from_secs(30);

/// Words of the refusals that waiting does not mend. Sentinels' and nodes' come wrapped in text.
const LASTING: [&str; 7] = [
    "NOAUTH",
    "WRONGPASS",
    "NOPERM",
    "AuthenticationFailed",
    "certificate",
    "DB index",
    "cluster support disabled",
];

impl Redis {
    /// Fails unless Redis answers now.
    pub async fn greet(&self) -> Result<()> {
        or_failed(self.topology.address(), Some(self.try_greeting().await))
    }

    /// Whether Redis answers now. It fails if Redis refuses this client, as for a wrong password.
    pub async fn is_there(&self) -> Result<bool> {
        Ok(self.absence().await?.is_none())
    }

    /// Returns once Redis answers, or refuses this client.
    pub async fn wait(&self) -> Result<()> {
        let mut said_at: Option<Instant> = None;
        while let Some(cause) = self.absence().await? {
            if said_at.is_none_or(|at| at.elapsed() > REMINDER) {
                tracing::warn!(address = self.address(), %cause, "waiting for Redis");
                said_at = Some(Instant::now());
            }
            sleep(PAUSE).await;
        }
        tracing::info!(address = self.address(), "Redis is there");
        Ok(())
    }

    async fn absence(&self) -> Result<Option<RedisError>> {
        match self.try_greeting().await {
            Err(error) if !is_lasting(&error) => Ok(Some(error)),
            outcome => or_failed(self.topology.address(), Some(outcome)).map(|()| None),
        }
    }

    async fn try_greeting(&self) -> RedisResult<()> {
        let topology = &self.topology;
        let ping = async || {
            topology.discover().await?;
            topology.any_master()?.ask::<()>(&redis::cmd("PING")).await
        };
        match ping().await {
            // The first TLS connection loads the system's root certificates, which can time out.
            Err(error) if error.is_timeout() => ping().await?,
            outcome => outcome?,
        }
        let is_cluster =
            *topology.kind() == Kind::Cluster || !survey::lets_scripts_span_slots(topology).await;
        survey::note_ports(topology).await;
        memory::measure(topology).await;
        self.greeted.set(is_cluster).ok();
        Ok(())
    }
}

fn is_lasting(error: &RedisError) -> bool {
    let text = format!("{error} {}", error.code().unwrap_or_default());
    matches!(
        error.kind(),
        ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
    ) || LASTING.iter().any(|word| text.contains(word))
}
