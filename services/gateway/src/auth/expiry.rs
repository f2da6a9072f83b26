//! Ends the requests and connections of a credential that has expired or been removed.

use std::{fmt, future::pending, sync::Arc};

use skillgate_wire::{Fault, Principal};
use tokio_util::sync::CancellationToken;

use super::{Authenticated, Credentials, TokenDigest, oidc::Verified, unauthorized};

#[derive(Clone)]
pub struct Credential {
    pub credentials: Arc<Credentials>,
    pub proof: Proof,
}

/// How the caller was authenticated.
#[derive(Clone)]
pub enum Proof {
    /// The gateway had no credentials.
    Open,
    Token(TokenDigest),
    Jwt(Arc<Verified>),
    Session,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").finish_non_exhaustive()
    }
}

impl Credential {
    fn is_valid(&self, who: &Principal) -> bool {
        let accepted = self.credentials.accepted();
        match &self.proof {
            Proof::Open => !accepted.is_required,
            Proof::Token(digest) => accepted.tokens.get(digest).is_some_and(|now| {
                (&*now.tenant, &*now.subject, now.role(), &*now.groups)
                    == (who.tenant(), who.subject(), who.role(), who.groups())
            }),
            Proof::Jwt(verified) => {
                let provider = accepted.provider.as_ref();
                provider.is_some_and(|provider| provider.still_accepts(verified))
                    && !accepted.has_shut_out(who.tenant())
            }
            Proof::Session => accepted.knows(who.tenant(), who.subject()),
        }
    }

    async fn expiry(&self) {
        match &self.proof {
            Proof::Jwt(verified) => tokio::time::sleep(verified.time_left()).await,
            _ => pending().await,
        }
    }
}

impl Authenticated {
    /// Returns once the credential has expired, has been removed, or stands for another identity or
    /// role.
    pub async fn lost(&self) {
        let Some(credential) = &self.credential else {
            return pending().await;
        };
        let mut changes = credential.credentials.changes.subscribe();
        while credential.is_valid(self) {
            tokio::select! {
                _ = changes.changed() => {}
                () = credential.expiry() => {}
            }
        }
    }

    /// The same caller, for a wait that may be longer than a JWT's life. The bearer has no way to
    /// hand in a new one meanwhile.
    pub fn outlasting_expiry(mut self) -> Self {
        if let Some(Credential {
            proof: proof @ Proof::Jwt(_),
            ..
        }) = &mut self.credential
        {
            *proof = Proof::Session;
        }
        self
    }

    /// Drops `work` if the credential is lost first.
    pub async fn while_valid<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.lost() => {
                Err(unauthorized("the credential has expired, or was removed or changed"))
            }
            done = work => Ok(done),
        }
    }

    /// Cancels `closed` when the credential is lost. For connections that outlive their request.
    pub fn cancel_when_lost(&self, closed: &CancellationToken) {
        let who = self.clone();
        let closed = closed.clone();
        tokio::spawn(async move {
            closed.run_until_cancelled(who.lost()).await;
            closed.cancel();
        });
    }
}
