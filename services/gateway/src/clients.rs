//! Client ids. One is bound to a session and to the subject that it was issued to; it is a label, not a secret.

use skillgate_proto::policy::v1::Session;
use skillgate_wire::Fault;
use uuid::Uuid;

use crate::{Gateway, auth::Authenticated, error::Error, hub};

pub const MAX_CLIENT_ID_BYTES: usize = 128;

/// Proof that a client id is bound to a session and to its caller. Only this module can make one.
#[derive(Clone, Debug)]
pub struct BoundClient(String);

impl BoundClient {
    pub fn id(&self) -> &str {
        &self.0
    }
}

pub fn is_well_formed(id: &str) -> bool {
    (1..=MAX_CLIENT_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
}

/// An id has no space, so no two pairs give the same text.
fn binding(who: &Authenticated, id: &str) -> String {
    format!("{id} {}", who.subject())
}

impl Gateway {
    /// Returns `offered` if that is the caller's in this session already, and otherwise a new id.
    pub(crate) async fn bind_client(
        &self,
        who: &Authenticated,
        session: &Session,
        offered: Option<&str>,
    ) -> Result<BoundClient, Fault> {
        if let Some(id) = offered
            && self.is_bound(who, &session.instance, id).await?
        {
            return Ok(BoundClient(id.to_owned()));
        }
        let id = format!("client_{}", Uuid::new_v4());
        self.hub.store.bind(&hub::key(who.tenant(), &session.instance), &binding(who, &id)).await?;
        Ok(BoundClient(id))
    }

    pub(crate) async fn bound_client(
        &self,
        who: &Authenticated,
        session: &Session,
        id: &str,
    ) -> Result<BoundClient, Error> {
        if self.is_bound(who, &session.instance, id).await? {
            return Ok(BoundClient(id.to_owned()));
        }
        Err(Error::UnboundClient { session: session.id.clone(), client: id.to_owned() })
    }

    /// For the requests that work without a client id, but check one that is sent.
    pub(crate) async fn client_if_sent(
        &self,
        who: &Authenticated,
        session: &Session,
        id: Option<&str>,
    ) -> Result<Option<BoundClient>, Error> {
        match id {
            Some(id) => self.bound_client(who, session, id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) async fn is_bound(&self, who: &Authenticated, instance: &str, id: &str) -> Result<bool, Fault> {
        Ok(is_well_formed(id) && self.hub.store.touch(&hub::key(who.tenant(), instance), &binding(who, id)).await?)
    }

    /// Unbinds the id, if it is the caller's. The last client to leave an idle session that nobody watches closes it.
    pub(crate) async fn detach(&self, who: &Authenticated, session: &Session, id: &str) -> Result<(), Fault> {
        let key = hub::key(who.tenant(), &session.instance);
        let was_last = is_well_formed(id)
            && self.hub.store.unbind(&key, &binding(who, id)).await?
            && self.hub.store.count_clients(&key).await? == 0;
        // A child belongs to whoever made it, and that one holds no client id.
        if was_last && session.parent_id.is_empty() && !self.is_in_use(who, session).await? {
            self.close_session_because(who, &session.id, "last_client_detached").await?;
        }
        Ok(())
    }

    pub(crate) async fn count_clients(&self, tenant: &str, session: &Session) -> Result<usize, Fault> {
        Ok(self.hub.store.count_clients(&hub::key(tenant, &session.instance)).await?)
    }

    async fn is_in_use(&self, who: &Authenticated, session: &Session) -> Result<bool, Fault> {
        let key = hub::key(who.tenant(), &session.instance);
        Ok(self.has_active_prompt(who.tenant(), session).await?
            || self.hub.has_readers(&key).await?
            || self.hub.has_open_approvals(&key).await?)
    }
}
