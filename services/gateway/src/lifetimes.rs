//! Notices that a session has ended, wherever that happened, and winds up what hangs on it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::{GetSessionRequest, Session},
};
use skillgate_wire::{ErrorCode, Fault, Role};
use tokio::time::{sleep, timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};
use tonic::Request;

use crate::{
    Gateway,
    hub::{self, Address, Hub},
    store::SessionKey,
};

/// Nobody announces an expiry, so it is looked for: four times in a session's time to live, within these bounds.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(30));

/// How long a closing session waits for the last events of its turn and commands.
const LAST_EVENTS_DEADLINE: Duration = Duration::from_secs(3);

/// The reason in `session_closed` when no client closed the session.
pub const EXPIRED: &str = "expired";

#[derive(Default)]
pub struct Lifetimes(Mutex<HashMap<SessionKey, Life>>);

#[derive(Clone)]
struct Life {
    ended: CancellationToken,
    publishers: TaskTracker,
}

impl Gateway {
    /// Cancelled when the session is closed on any gateway, when it expires, or when this gateway shuts down.
    pub(crate) fn session_ended(&self, tenant: &str, session: &Session) -> CancellationToken {
        self.hub.life(tenant, session).ended.child_token()
    }

    /// While this is held, closing the session waits a little before `session_closed`, so that its holder's last
    /// events come first.
    pub(crate) fn hold_events_open(&self, tenant: &str, session: &Session) -> TaskTrackerToken {
        self.hub.life(tenant, session).publishers.token()
    }
}

impl Hub {
    fn life(self: &Arc<Self>, tenant: &str, session: &Session) -> Life {
        let mut lives = self.lifetimes.0.lock();
        let life = lives.entry(hub::key(tenant, &session.instance)).or_insert_with_key(|key| {
            let life = Life { ended: self.stopping.child_token(), publishers: TaskTracker::new() };
            tokio::spawn(Arc::clone(self).watch(
                key.clone(),
                session.subject.clone(),
                Address::of(session),
                life.ended.clone(),
            ));
            life
        });
        life.clone()
    }

    async fn watch(self: Arc<Self>, key: SessionKey, owner: String, session: Address, ended: CancellationToken) {
        let mut closings = self.store.listen(&closing_topic(&key));
        let interval = (self.config().session_ttl / 4).clamp(POLL_INTERVALS.0, POLL_INTERVALS.1);
        let watching = async {
            while !self.has_ended(&key.tenant, &owner, &session).await {
                timeout(interval, closings.rung()).await.ok();
            }
        };
        if ended.run_until_cancelled(watching).await.is_some() {
            ended.cancel();
            // If another gateway is closing it, that one's reason should stand.
            sleep(LAST_EVENTS_DEADLINE * 2).await;
            self.wind_up(&key, EXPIRED).await;
        }
    }

    /// Asks without renewing the session. False if the policy service cannot say.
    pub async fn has_ended(&self, tenant: &str, owner: &str, session: &Address) -> bool {
        let caller = Caller {
            tenant: tenant.to_owned(),
            subject: owner.to_owned(),
            role: Role::Agent.into(),
            only_instance: session.instance.clone(),
            ..Caller::default()
        };
        let request = GetSessionRequest { caller: Some(caller), session_id: session.id.clone(), passive: true };
        let found = self.policy.sessions.get_session(Request::new(request)).await;
        found.is_err_and(|status| Fault::from(status).code == ErrorCode::SessionNotFound)
    }

    /// For a session that the policy service no longer has. If the store fails, what it holds still expires.
    pub async fn wind_up(&self, key: &SessionKey, reason: &str) {
        let withdrawn = self.withdraw_approvals(key).await;
        let life = self.lifetimes.0.lock().remove(key);
        let last_events = async {
            if let Some(Life { ended, publishers }) = life {
                ended.cancel();
                publishers.close();
                publishers.wait().await;
            }
            self.await_holder(key, &closing_topic(key)).await;
        };
        timeout(LAST_EVENTS_DEADLINE, last_events).await.ok();
        let sealing = async {
            withdrawn?;
            self.store.seal(key, reason).await?;
            Ok::<_, Fault>(self.store.ring(&closing_topic(key)).await?)
        };
        if let Err(fault) = sealing.await {
            tracing::warn!(%fault, "cannot tell a closed session's clients");
        }
    }
}

fn closing_topic(key: &SessionKey) -> String {
    format!("closed:{}", key.instance)
}
