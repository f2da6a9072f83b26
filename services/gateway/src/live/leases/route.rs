//! Finds the gateway that runs a session, and takes a call there.

use std::{sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use skillgate_core::is_hosted;
use skillgate_proto::{
    gateway::v1::{
        CallAgentResponse, CancelResponse, PromptResponse, Refusal, ShellResponse, Target,
    },
    policy::v1::Session,
};
use skillgate_transport::{Peer, PeerError};
use skillgate_wire::{ErrorCode, Fault};
use tokio::time::{Instant, sleep};

use super::{
    Leases,
    held::{LeaseGuard, renewal_topic},
    shutting_down,
    work::LOOK_INTERVAL,
};
use crate::{
    auth::Authenticated,
    error::Error,
    live::store::{Holder, Lease, SessionKey},
};

/// A lease may change hands while a call is on its way.
const ATTEMPTS: usize = 4;

/// How long a holder that is not at its address has to show, through the store, that it lives.
const CHALLENGE: Duration = Duration::from_millis(1500);

pub enum Routed<R> {
    /// The call is this gateway's to serve.
    Here(LeaseGuard),
    /// The holder's answer.
    There(R),
}

/// An answer of `HostService`.
pub trait Refusable: Default {
    fn refusal(&mut self) -> &mut Option<Refusal>;
}

macro_rules! refusable {
    ($($response:ty),+) => {$(
        impl Refusable for $response {
            fn refusal(&mut self) -> &mut Option<Refusal> {
                &mut self.refusal
            }
        }
    )+};
}

refusable!(
    PromptResponse,
    CancelResponse,
    ShellResponse,
    CallAgentResponse
);

/// JSON that another gateway has sent.
pub fn read_json<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    serde_json::from_str(text)
        .map_err(|error| Fault::invalid(format!("unreadable JSON between gateways: {error}")))
}

impl Leases {
    /// For a call that needs a process. If no gateway holds the session, this one takes it.
    pub async fn route<R: Refusable, F: Future<Output = Result<R, PeerError>>>(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        send: impl Fn(Arc<Peer>, Target) -> F,
    ) -> Result<Routed<R>, Error> {
        let may_claim = self.require_open().is_ok();
        Ok(self
            .reach_holder(who, session, may_claim, send)
            .await?
            .ok_or_else(shutting_down)?)
    }

    /// `None` if no gateway holds the session, and this one may not claim it.
    pub async fn reach_holder<R: Refusable, F: Future<Output = Result<R, PeerError>>>(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        may_claim: bool,
        send: impl Fn(Arc<Peer>, Target) -> F,
    ) -> Result<Option<Routed<R>>, Error> {
        let key = SessionKey::new(who.tenant(), &session.instance);
        for _ in 0..ATTEMPTS {
            let (holder, _claim) = match self.current_lease(&key).await?.holder {
                Some(holder) => (Some(holder), None),
                None if may_claim => self
                    .claim(&key)
                    .await
                    .map(|(lease, hold)| (lease.holder, Some(hold)))?,
                None => return Ok(None),
            };
            let Some(holder) = holder else { continue };
            if let Some(hold) = self.hold(&holder.id) {
                return Ok(Some(Routed::Here(hold)));
            }
            let target = Target {
                caller: who.caller(),
                session_id: session.id.clone(),
                lease_id: holder.id.clone(),
            };
            let sent = match self.peer(&holder.url) {
                Some(peer) => send(peer, target).await,
                None => Err(PeerError::Absent),
            };
            match sent.map(|mut answer| (answer.refusal().take(), answer)) {
                Ok((None, answer)) => return Ok(Some(Routed::There(answer))),
                Ok((Some(refusal), _)) if !refusal.not_holder => {
                    return Err(Error::Forwarded(read_json(&refusal.body_json)?));
                }
                Ok(_) | Err(PeerError::Absent) => self.challenge(&key, &holder).await?,
                Err(PeerError::Failed(fault)) => return Err(fault.into()),
            }
        }
        Err(Fault::unavailable("the session is moving between gateways; try again").into())
    }

    /// For a session's first turn, which must run beside its parent's.
    pub async fn claim_for_fork(
        self: &Arc<Self>,
        tenant: &str,
        child: &Session,
    ) -> Result<LeaseGuard, Fault> {
        let (lease, _claim) = self
            .claim(&SessionKey::new(tenant, &child.instance))
            .await?;
        let hold = lease.holder.and_then(|holder| self.hold(&holder.id));
        hold.ok_or_else(|| Fault::unavailable("another gateway has taken the fork's session"))
    }

    /// Only the holder knows the turn that a hosted agent's call belongs to, and so the ceiling
    /// over it.
    pub async fn keep_agent_at_holder(
        &self,
        who: &Authenticated,
        session: &Session,
    ) -> Result<(), Fault> {
        if who.only_instance().is_none() || !is_hosted(session) {
            return Ok(());
        }
        let Lease { holder, work, .. } = self
            .store
            .lease(&SessionKey::new(who.tenant(), &session.instance))
            .await?;
        if holder.map_or(work.is_empty(), |holder| self.hold(&holder.id).is_some()) {
            return Ok(());
        }
        Err(Fault::new(
            ErrorCode::Forbidden,
            "a hosted session's own credential works here only on the gateway that runs it",
        ))
    }

    fn peer(&self, url: &str) -> Option<Arc<Peer>> {
        let connect = || {
            Peer::new(url, self.dialer.as_ref().ok_or(())?)
                .map(Arc::new)
                .ok_or(())
        };
        self.peers.get_or_insert_with(url, connect).ok()
    }

    /// Returns once the holder has lost the lease. A dead one's is cut short, so that nobody waits
    /// out its term.
    async fn challenge(&self, key: &SessionKey, holder: &Holder) -> Result<(), Fault> {
        self.store.shorten(key, &holder.id, CHALLENGE).await?;
        self.store.notify(&renewal_topic(key)).await?;
        let over_at = Instant::now() + CHALLENGE + LOOK_INTERVAL;
        loop {
            let is_over = Instant::now() > over_at;
            let lease = self.store.lease(key).await?;
            if lease.holder.as_ref() != Some(holder) {
                return Ok(());
            }
            if is_over || lease.left > CHALLENGE {
                let message = format!(
                    "the gateway that runs this session cannot be reached at `{}`; gateways on several machines each \
                     need a `peer_url`",
                    holder.url
                );
                return Err(Fault::unavailable(message));
            }
            sleep(LOOK_INTERVAL).await;
        }
    }
}
