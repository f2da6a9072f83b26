//! Finds the gateway that runs a session, and forwards a call to it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use skillgate_core::is_hosted;
use skillgate_proto::{gateway::v1::*, policy::v1::Session};
use skillgate_transport::{Peer, PeerError};
use skillgate_wire::{ErrorCode, Fault};
use tokio::time::{Instant, sleep};

use super::{
    Leases,
    held::{LeaseGuard, renewal_topic},
    shutting_down,
    work::LEASE_POLL,
};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
    live::store::{Holder, Lease, SessionKey},
};

/// A lease may change hands while a call is on its way.
const ATTEMPTS: usize = 4;

/// How long an unreachable holder has to prove that it is alive, by renewing its lease.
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

/// A request of `HostService`.
#[async_trait]
pub trait HostCall: Send {
    type Response: Refusable;
    async fn send(self, peer: &Peer) -> Result<Self::Response, PeerError>;
}

macro_rules! host_call {
    ($method:ident, $request:ty, $response:ty) => {
        #[async_trait]
        impl HostCall for $request {
            type Response = $response;
            async fn send(self, peer: &Peer) -> Result<$response, PeerError> {
                peer.call(self, |mut host, request| async move {
                    host.$method(request).await
                })
                .await
            }
        }

        impl Refusable for $response {
            fn refusal(&mut self) -> &mut Option<Refusal> {
                &mut self.refusal
            }
        }
    };
}

host_call!(prompt, PromptRequest, PromptResponse);
host_call!(cancel, CancelRequest, CancelResponse);
host_call!(shell, ShellRequest, ShellResponse);
host_call!(call_agent, CallAgentRequest, CallAgentResponse);

/// JSON that another gateway has sent.
pub fn read_json<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    serde_json::from_str(text)
        .map_err(|error| Fault::invalid(format!("unreadable JSON between gateways: {error}")))
}

impl Leases {
    /// For a call that needs a process. If no gateway holds the session, this one takes it.
    pub async fn route<C: HostCall>(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        request: impl Fn(Target) -> C,
    ) -> Result<Routed<C::Response>> {
        let may_claim = self.require_open().is_ok();
        Ok(self
            .reach_holder(who, session, may_claim, request)
            .await?
            .ok_or_else(shutting_down)?)
    }

    /// `None` if no gateway holds the session, and this one may not claim it.
    pub async fn reach_holder<C: HostCall>(
        self: &Arc<Self>,
        who: &Authenticated,
        session: &Session,
        may_claim: bool,
        request: impl Fn(Target) -> C,
    ) -> Result<Option<Routed<C::Response>>> {
        let key = SessionKey::new(who.tenant(), &session.instance);
        for _ in 0..ATTEMPTS {
            let (holder, _claim) = match self.current_lease(&key).await?.holder {
                Some(holder) => (Some(holder), None),
                None if may_claim => self
                    .claim(&key)
                    .await
                    .map(|(lease, guard)| (lease.holder, Some(guard)))?,
                None => return Ok(None),
            };
            let Some(holder) = holder else { continue };
            if let Some(guard) = self.guard(&holder.id) {
                return Ok(Some(Routed::Here(guard)));
            }
            let target = Target {
                caller: who.caller(),
                session_id: session.id.clone(),
                lease_id: holder.id.clone(),
            };
            let sent = match self.peer(&holder.url) {
                Some(peer) => request(target).send(&peer).await,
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

    /// Claims a fork's new session, which must run on its parent's gateway.
    pub async fn claim_for_fork(
        self: &Arc<Self>,
        tenant: &str,
        child: &Session,
    ) -> Result<LeaseGuard, Fault> {
        let (lease, _claim) = self
            .claim(&SessionKey::new(tenant, &child.instance))
            .await?;
        let guard = lease.holder.and_then(|holder| self.guard(&holder.id));
        guard.ok_or_else(|| Fault::unavailable("another gateway has taken the fork's session"))
    }

    /// Refuses a hosted agent's call on other gateways: only the holder knows its turn, and so
    /// which fork skill limits it.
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
        if holder.map_or(work.is_empty(), |holder| self.guard(&holder.id).is_some()) {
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

    /// Shortens an unreachable holder's lease and waits for it to lapse, so that a dead gateway
    /// does not block the session for a whole term. Fails if the holder renews.
    async fn challenge(&self, key: &SessionKey, holder: &Holder) -> Result<(), Fault> {
        self.store.shorten(key, &holder.id, CHALLENGE).await?;
        self.store.notify(&renewal_topic(key)).await?;
        let over_at = Instant::now() + CHALLENGE + LEASE_POLL;
        loop {
            let is_over = Instant::now() > over_at;
            let lease = self.store.lease(key).await?;
            if lease.holder.as_ref() != Some(holder) {
                return Ok(());
            }
            if is_over || lease.left > CHALLENGE {
                let cause = format!(
                    "it is at `{}`; gateways on several machines each need a `peer_url`",
                    holder.url
                );
                let message = "the gateway that runs this session cannot be reached";
                return Err(Fault::because(ErrorCode::Unavailable, message, cause));
            }
            sleep(LEASE_POLL).await;
        }
    }
}
