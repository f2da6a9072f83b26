//! Notices that a session has ended, wherever that happened, and cleans up after it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::join_all;
use parking_lot::Mutex;
use skillgate_core::Core;
use skillgate_proto::policy::v1::Session;
use skillgate_wire::Fault;
use tokio::time::{sleep, timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{
    leases::Leases,
    requests::{Answer, Requests},
    store::SessionKey,
};

/// Expiry is not announced, so it is polled four times per session TTL, within these bounds.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

/// How long a closing session waits for the last events of its turn and commands.
const LAST_EVENTS_DEADLINE: Duration = Duration::from_secs(3);

/// The reason in `session_closed` when no client closed the session.
pub const EXPIRED: &str = "expired";

pub struct Lifetimes {
    pub core: Arc<Core>,
    pub requests: Requests,
    pub leases: Arc<Leases>,
    pub stopping: CancellationToken,
    pub watched: Mutex<HashMap<SessionKey, Life>>,
}

#[derive(Clone)]
pub struct Life {
    ended: CancellationToken,
    publishers: TaskTracker,
}

impl Lifetimes {
    /// Cancelled when the session is closed on any gateway, when it expires, or when this gateway
    /// shuts down.
    pub fn ended(self: &Arc<Self>, tenant: &str, session: &Session) -> CancellationToken {
        self.life(tenant, session).ended.child_token()
    }

    /// While the token is held, `session_closed` is briefly delayed, so the last events precede it.
    pub fn hold_events_open(self: &Arc<Self>, tenant: &str, session: &Session) -> TaskTrackerToken {
        self.life(tenant, session).publishers.token()
    }

    /// Ends the processes and streams of the tenant's sessions here. The sessions themselves stay.
    pub fn halt_tenant(&self, tenant: &str) {
        let mut lives = self.watched.lock();
        lives
            .extract_if(|key, _| key.tenant == tenant)
            .for_each(|(_, life)| life.ended.cancel());
    }

    /// Cleans up after sessions that this gateway has closed.
    pub async fn closed(&self, tenant: &str, instances: Vec<String>, reason: &str) {
        let keys = Vec::from_iter(instances.iter().map(|it| SessionKey::new(tenant, it)));
        join_all(keys.iter().map(|key| self.clean_up(key, reason))).await;
    }

    fn life(self: &Arc<Self>, tenant: &str, session: &Session) -> Life {
        let mut lives = self.watched.lock();
        let life = lives
            .entry(SessionKey::new(tenant, &session.instance))
            .or_insert_with_key(|key| {
                let life = Life {
                    ended: self.stopping.child_token(),
                    publishers: TaskTracker::new(),
                };
                tokio::spawn(Arc::clone(self).watch(
                    key.clone(),
                    session.subject.clone(),
                    session.id.clone(),
                    life.ended.clone(),
                ));
                life
            });
        life.clone()
    }

    async fn watch(
        self: Arc<Self>,
        key: SessionKey,
        owner: String,
        id: String,
        ended: CancellationToken,
    ) {
        let mut closings = self.requests.store.listen(&closing_topic(&key));
        let interval =
            (self.core.config().session_ttl / 4).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1);
        let watching = async {
            while !self
                .core
                .has_ended(&key.tenant, &owner, &id, &key.instance)
                .await
            {
                timeout(interval, closings.notified()).await.ok();
            }
        };
        if ended.run_until_cancelled(watching).await.is_some() {
            ended.cancel();
            // If another gateway is closing it, that one's reason should stand.
            sleep(LAST_EVENTS_DEADLINE * 2).await;
            self.clean_up(&key, EXPIRED).await;
        }
    }

    /// Runs once the policy service has dropped the session. If the store fails, its data expires.
    async fn clean_up(&self, key: &SessionKey, reason: &str) {
        let withdrawn = self
            .requests
            .withdraw(key, None, &Answer::SessionClosed)
            .await;
        let life = self.watched.lock().remove(key);
        let last_events = async {
            if let Some(Life { ended, publishers }) = life {
                ended.cancel();
                publishers.close();
                publishers.wait().await;
            }
            self.leases.await_holder(key, &closing_topic(key)).await;
        };
        timeout(LAST_EVENTS_DEADLINE, last_events).await.ok();
        let sealing = async {
            withdrawn?;
            self.requests.store.seal(key, reason).await?;
            Ok::<_, Fault>(self.requests.store.notify(&closing_topic(key)).await?)
        };
        if let Err(fault) = sealing.await {
            tracing::warn!(%fault, "cannot tell a closed session's clients");
        }
    }
}

fn closing_topic(key: &SessionKey) -> String {
    format!("closed:{}", key.instance)
}
