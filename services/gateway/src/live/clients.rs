//! Client ids. One is bound to a session and to the subject that it was issued to; it is a label,
//! not a secret.

use skillgate_proto::policy::v1::Session;
use skillgate_wire::Fault;
use uuid::Uuid;

use super::{Store, store::SessionKey};
use crate::{
    auth::Authenticated,
    error::{Error, Result},
};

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
        && id
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._:-".contains(&byte))
}

/// An id has no space, so no two pairs give the same text.
fn binding(who: &Authenticated, id: &str) -> String {
    format!("{id} {}", who.subject())
}

#[derive(Clone)]
pub struct Clients(pub Store);

impl Clients {
    /// Returns `offered` if that is the caller's in this session already, and otherwise a new id.
    pub async fn bind(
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
        self.0
            .bind(
                &SessionKey::new(who.tenant(), &session.instance),
                &binding(who, &id),
            )
            .await?;
        Ok(BoundClient(id))
    }

    pub async fn require(
        &self,
        who: &Authenticated,
        session: &Session,
        id: &str,
    ) -> Result<BoundClient> {
        if self.is_bound(who, &session.instance, id).await? {
            return Ok(BoundClient(id.to_owned()));
        }
        Err(Error::UnboundClient {
            session: session.id.clone(),
            client: id.to_owned(),
        })
    }

    /// For the requests that work without a client id, but check one that is sent.
    pub async fn require_if_sent(
        &self,
        who: &Authenticated,
        session: &Session,
        id: Option<&str>,
    ) -> Result<Option<BoundClient>> {
        match id {
            Some(id) => self.require(who, session, id).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn is_bound(
        &self,
        who: &Authenticated,
        instance: &str,
        id: &str,
    ) -> Result<bool, Fault> {
        Ok(is_well_formed(id)
            && self
                .0
                .touch(&SessionKey::new(who.tenant(), instance), &binding(who, id))
                .await?)
    }

    /// Returns whether the id was bound to the caller.
    pub async fn unbind(
        &self,
        who: &Authenticated,
        session: &Session,
        id: &str,
    ) -> Result<bool, Fault> {
        let key = SessionKey::new(who.tenant(), &session.instance);
        Ok(is_well_formed(id) && self.0.unbind(&key, &binding(who, id)).await?)
    }

    pub async fn count(&self, tenant: &str, session: &Session) -> Result<usize, Fault> {
        Ok(self
            .0
            .count_clients(&SessionKey::new(tenant, &session.instance))
            .await?)
    }
}
