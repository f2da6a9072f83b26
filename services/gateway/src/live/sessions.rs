//! The changes to a session that its clients must hear of.

use skillgate_api::events::{EventData, ModeChanged};
use skillgate_engine::Mode;
use skillgate_proto::policy::v1::Session;
use skillgate_runner::own_volume;
use skillgate_wire::{Fault, Principal, Result};

use super::{Address, Live, clients::BoundClient, events::Event, store::SessionKey};
use crate::auth::Authenticated;

/// The reason in `session_closed` when a client asked for it.
pub const CLIENT_CLOSE: &str = "client_close";
pub const LAST_CLIENT_DETACHED: &str = "last_client_detached";

#[derive(Clone, Copy)]
pub enum Leaving {
    /// The client has said that it is done with the session.
    Closed,
    Detached,
}

/// A child session stays open for its creator, who has no client id. A workspace of the session's
/// own holds work that nobody may have fetched yet; only a checkout's can be fetched later.
pub fn closes_with_its_clients(session: &Session, leaving: Leaving) -> bool {
    let volume = session.workspace.as_ref().and_then(own_volume);
    session.parent_id.is_empty()
        && volume.is_none_or(|it| matches!(leaving, Leaving::Closed) && it.base_tree.is_empty())
}

impl Live {
    /// `reason` is told to the readers of the session and of its descendants.
    pub async fn close(&self, who: &Principal, id: &str, reason: &'static str) -> Result<()> {
        // Read first, since the session is all that names its volume.
        let session = self.core.upstream.session(who, id, true).await.ok();
        let instances = self.core.close_session(who, id).await?;
        let closed =
            session.filter(|it| it.parent_id.is_empty() && instances.contains(&it.instance));
        let volume = closed.and_then(|it| it.workspace?.volume);
        let (lifetimes, runner) = (self.lifetimes.clone(), self.core.runner.clone());
        let tenant = who.tenant().to_owned();
        // A task of its own, so that it finishes even if the caller leaves, or is itself ended by
        // the close.
        let cleaning = tokio::spawn(async move {
            lifetimes.closed(&tenant, instances, reason).await;
            // If this fails, the sweep finds it.
            if let Some(volume) = volume {
                runner.remove(&tenant, &volume.id).await.ok();
            }
        });
        cleaning.await.map_err(Fault::internal)
    }

    /// Unbinds the client id, if it is the caller's. The last client to leave an idle session
    /// closes it.
    pub async fn detach(&self, who: &Authenticated, session: &Session, client: &str) -> Result<()> {
        let was_last = self.clients.unbind(who, session, client).await?
            && self.clients.count(who.tenant(), session).await? == 0;
        if was_last
            && closes_with_its_clients(session, Leaving::Detached)
            && !self.is_in_use(who.tenant(), session).await?
        {
            self.close(who, &session.id, LAST_CLIENT_DETACHED).await?;
        }
        Ok(())
    }

    async fn is_in_use(&self, tenant: &str, session: &Session) -> Result<bool> {
        let key = SessionKey::new(tenant, &session.instance);
        Ok(self.leases.has_active_prompt(tenant, session).await?
            || self.readers.any(&key).await?
            || self.requests.any_open(&key).await?)
    }

    /// Returns the mode that the session had.
    pub async fn set_mode(
        &self,
        who: &Principal,
        session: &Session,
        mode: Mode,
        client: Option<&BoundClient>,
    ) -> Result<Option<Mode>> {
        let previous = self.core.upstream.set_mode(who, &session.id, mode).await?;
        if previous != Some(mode) {
            let change = ModeChanged {
                session_id: session.id.clone(),
                previous,
                next: mode,
                persisted: false,
            };
            let event = Event::from(EventData::ApprovalModeChanged(change)).caused_by(client);
            self.events
                .announce(who.tenant(), &Address::of(session), event)
                .await;
        }
        Ok(previous)
    }
}
