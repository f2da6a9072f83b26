//! Whether a credential that was accepted still would be, and the end of what it holds open when it would not.

use std::{fmt, future::pending, io, sync::Arc};

use axum::{
    body::{Body, HttpBody},
    http::header,
    response::Response,
};
use futures::{StreamExt, stream};
use skillgate_wire::{Fault, Principal};
use tokio_util::sync::CancellationToken;

use super::{Authenticated, Credentials, TokenDigest, oidc::Verified, unauthorized};

#[derive(Clone)]
pub(super) struct Standing {
    pub credentials: Arc<Credentials>,
    pub basis: Basis,
}

/// Why a party was let in.
#[derive(Clone)]
pub(super) enum Basis {
    /// The gateway had no credentials.
    Open,
    Token(TokenDigest),
    Jwt(Arc<Verified>),
    Session,
}

impl fmt::Debug for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Standing").finish_non_exhaustive()
    }
}

impl Standing {
    fn holds(&self, who: &Principal) -> bool {
        let accepted = self.credentials.accepted();
        match &self.basis {
            Basis::Open => !accepted.is_required,
            Basis::Token(digest) => accepted.tokens.get(digest).is_some_and(|now| {
                (&*now.tenant, &*now.subject, now.role()) == (who.tenant(), who.subject(), who.role())
            }),
            Basis::Jwt(verified) => accepted.provider.as_ref().is_some_and(|provider| provider.upholds(verified)),
            Basis::Session => accepted.knows(who.tenant(), who.subject()),
        }
    }

    async fn expiry(&self) {
        match &self.basis {
            Basis::Jwt(verified) => tokio::time::sleep(verified.time_left()).await,
            _ => pending().await,
        }
    }
}

impl Authenticated {
    /// Returns once the credential has expired, has been removed, or stands for another identity or role.
    async fn lost(&self) {
        let Some(standing) = &self.standing else { return pending().await };
        let mut changes = standing.credentials.changes.subscribe();
        while standing.holds(self) {
            tokio::select! {
                _ = changes.changed() => {}
                () = standing.expiry() => {}
            }
        }
    }

    /// Drops `work` if the credential is lost first.
    pub(crate) async fn while_valid<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            () = self.lost() => Err(unauthorized("the credential has expired, or was removed or changed")),
            done = work => Ok(done),
        }
    }

    /// For a connection that outlives its request, and cancels `closed` when it ends.
    pub(crate) fn cancel_when_lost(&self, closed: &CancellationToken) {
        let (who, closed) = (self.clone(), closed.clone());
        tokio::spawn(async move {
            closed.run_until_cancelled(who.lost()).await;
            closed.cancel();
        });
    }

    /// An event stream just ends. Any other breaks, so that nobody takes a part for the whole.
    pub(super) fn streaming_while_valid(self, response: Response) -> Response {
        if response.size_hint().exact().is_some() {
            return response;
        }
        let kind = response.headers().get(header::CONTENT_TYPE);
        let is_events = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
        response.map(|body| {
            let chunks = body.into_data_stream().take_until(Box::pin(async move { self.lost().await }));
            Body::from_stream(stream::unfold(chunks, move |mut chunks| async move {
                let next = match chunks.next().await {
                    Some(chunk) => chunk.map_err(io::Error::other),
                    None if !is_events && chunks.take_result().is_some() => Err(io::ErrorKind::PermissionDenied.into()),
                    None => return None,
                };
                Some((next, chunks))
            }))
        })
    }
}
