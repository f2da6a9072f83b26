//! Turns a bearer token into a tenant, a subject and a role. Nothing else in a request chooses
//! them.

mod claims;
mod credentials;
mod expiry;
mod jwks;
mod keys;
mod listed;
mod oidc;

use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

use sha2::{Digest, Sha256};
use skillgate_core::Core;
use skillgate_proto::{common::v1::Caller, policy::v1::Session};
use skillgate_wire::{
    DEFAULT_TENANT, Door, ErrorCode, Fault, Principal, Result, Role, SESSION_TOKEN_PREFIX,
};

pub use self::credentials::Credentials;
use self::expiry::{Credential, Proof};

type TokenDigest = [u8; 32];

fn caller(tenant: &str, subject: &str, role: Role) -> Caller {
    Caller {
        tenant: tenant.to_owned(),
        subject: subject.to_owned(),
        role: role.into(),
        ..Caller::default()
    }
}

fn operator() -> Caller {
    caller(DEFAULT_TENANT, "admin", Role::Admin)
}

fn role_of(configured: skillgate_config::Role) -> Role {
    match configured {
        skillgate_config::Role::Agent => Role::Agent,
        skillgate_config::Role::User => Role::User,
        skillgate_config::Role::Admin => Role::Admin,
    }
}

/// Proof that a request passed authentication. Only this module can make one.
#[derive(Clone, Debug)]
pub struct Authenticated {
    principal: Arc<Principal>,
    /// `None` if there is no credential to watch: for a forwarded caller, or a session's agent.
    credential: Option<Credential>,
}

impl Authenticated {
    /// A caller that another gateway has authenticated. Only `HostService` may use this.
    pub fn forwarded(caller: Option<Caller>) -> Result<Self> {
        Ok(Self {
            principal: Arc::new(Principal::new(caller)?),
            credential: None,
        })
    }

    /// Sets the door that the audit trail records.
    pub fn through(mut self, door: Door) -> Self {
        Arc::make_mut(&mut self.principal).set_door(door);
        self
    }

    /// The same caller, reduced to the rights of the session's own token.
    pub fn as_agent_of(&self, session: &Session) -> Result<Self> {
        if !self.may_use(&session.subject, &session.instance) {
            return Err(Fault::session_not_found(&session.id));
        }
        let principal = Principal::of_session(self.tenant(), self.subject(), &session.instance);
        // No credential, since a hosted agent keeps this for its whole session, which may outlive a
        // JWT.
        Ok(Self {
            principal: Arc::new(principal),
            credential: None,
        }
        .through(self.door()))
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

const REGISTRY_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Authenticator {
    pub credentials: Arc<Credentials>,
    pub core: Arc<Core>,
}

impl Authenticator {
    pub async fn authenticate(&self, token: Option<&str>) -> Result<Authenticated> {
        let (caller, proof) = self.identify(token).await?;
        let credential = Credential {
            credentials: self.credentials.clone(),
            proof,
        };
        Ok(Authenticated {
            principal: Arc::new(Principal::new(Some(caller))?),
            credential: Some(credential),
        })
    }

    async fn identify(&self, token: Option<&str>) -> Result<(Caller, Proof)> {
        let mut accepted = self.credentials.accepted();
        if let Some(token) = token {
            let digest = TokenDigest::from(Sha256::digest(token));
            // The gateway may have started before the policy service, which has the other tenants.
            if accepted.config.registry.revision.is_none() && !accepted.tokens.contains_key(&digest)
            {
                let reading = Box::pin(timeout(REGISTRY_PATIENCE, self.core.refresh_registry()));
                let is_read = matches!(reading.await, Ok(Ok(())));
                // A client would take a 401 as final.
                if !is_read && self.credentials.are_configured() {
                    let message = "the token cannot be checked until the policy service answers";
                    return Err(skillgate_wire::Fault::unavailable(message));
                }
                accepted = self.credentials.accepted();
            }
            if let Some(known) = accepted.tokens.get(&digest) {
                return Ok((known.clone(), Proof::Token(digest)));
            }
            // A session token restricts its bearer even on a gateway that requires no token.
            if token.starts_with(SESSION_TOKEN_PREFIX) {
                let caller = self
                    .core
                    .upstream
                    .verify_token(token)
                    .await?
                    .filter(|owner| accepted.knows(&owner.tenant, &owner.subject));
                let orphaned =
                    || unauthorized("the owner of the token's session no longer has a credential");
                let caller = caller.ok_or_else(orphaned)?;
                accepted.admit_tenant(&caller.tenant).await?;
                return Ok((caller, Proof::Session));
            }
            if let Some(provider) = accepted.provider.as_ref().filter(|_| token.contains('.')) {
                let verified = Box::pin(provider.verify(token, digest)).await?;
                accepted.admit_tenant(&verified.caller.tenant).await?;
                return Ok((verified.caller.clone(), Proof::Jwt(verified)));
            }
        }
        if accepted.is_required {
            Err(unauthorized("the bearer token is missing or wrong"))
        } else {
            Ok((operator(), Proof::Open))
        }
    }
}

fn unauthorized(reason: &str) -> Fault {
    Fault::new(ErrorCode::Unauthorized, format!("Unauthorized: {reason}"))
}
