//! Admits or refuses each request, as its route's [`Access`] says.

use std::{
    io,
    sync::{Arc, atomic::AtomicUsize},
};

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::{HeaderMap, header, request::Parts},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::{StreamExt, future::BoxFuture, stream};
use skillgate_wire::Door;

use super::{extract::MAX_BODY_BYTES, guards::Guards};
use crate::{
    auth::{Authenticated, Authenticator},
    error::{Error, Result},
    quotas::{Lane, QuotaPermit, Quotas},
};

/// What a route asks of a request before its handler runs.
#[derive(Clone, Copy)]
pub struct Access {
    pub credential: Needs,
    pub lane: Lane,
    /// For the audit trail.
    pub door: Door,
    /// Whether an admitted request may go to the [`Shortcut`](super::router::Shortcut).
    pub has_shortcut: bool,
    /// Whether the answer may be large however small the request is.
    pub is_listing: bool,
    /// Answers a request that is not admitted. It gets only the start of the body.
    pub refuse: fn(Error, Request) -> BoxFuture<'static, Response>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Needs {
    Nothing,
    /// A credential that is valid when the request arrives.
    AtStart,
    /// The request, and any stream that it opens, ends when its credential does.
    Throughout,
}

impl Access {
    pub const REST: Self = Self {
        credential: Needs::Throughout,
        lane: Lane::Work,
        door: Door::Rest,
        has_shortcut: false,
        is_listing: false,
        refuse: |error, _| Box::pin(async { error.into_response() }),
    };

    pub fn max_body_bytes(&self) -> usize {
        match self.door {
            // Room for a project's manifests in Base64.
            Door::Hooks => 48 << 20,
            _ => MAX_BODY_BYTES,
        }
    }

    /// The members of the body that are not built into a whole tree, however many values they have.
    pub fn inputs(&self) -> &'static [&'static str] {
        match self.door {
            Door::Hooks => &["tool_input", "tool_response"],
            _ if self.has_shortcut => &["input"],
            _ => &[],
        }
    }
}

pub struct Admission {
    pub guards: Guards,
    pub auth: Authenticator,
    pub quotas: Arc<Quotas>,
}

/// A request counts against the gateway's and the tenant's limits until this is dropped.
pub type InFlight<'a> = (QuotaPermit<&'a AtomicUsize>, QuotaPermit);

impl Admission {
    /// Applies the Host and Origin guards, the gateway's limit, authentication and the tenant's
    /// limits, in that order. `None` for a public route.
    pub async fn admit(
        &self,
        access: &Access,
        head: &Parts,
    ) -> Result<Option<(Authenticated, InFlight<'_>)>> {
        self.guards.check(&head.headers, &head.uri)?;
        if access.credential == Needs::Nothing {
            return Ok(None);
        }
        let gateway_permit = self.quotas.enter(access.lane)?;
        let offered = (access.door == Door::Acp)
            .then(|| subprotocol_bearer(&head.headers))
            .flatten();
        let who = self
            .auth
            .authenticate(bearer(&head.headers).or(offered.as_deref()))
            .await?;
        let lane = access.lane.for_role(who.role());
        let tenant_permit = self.quotas.request(who.tenant(), lane)?;
        Ok(Some((
            who.through(access.door),
            (gateway_permit, tenant_permit),
        )))
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A browser cannot set headers on a WebSocket, so it sends the token as a subprotocol.
fn subprotocol_bearer(headers: &HeaderMap) -> Option<String> {
    let lists = headers
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    let encoded = lists
        .flat_map(|list| list.split(','))
        .find_map(|name| name.trim().strip_prefix("qwen-bearer."))?;
    let decoded = BASE64_URL_SAFE_NO_PAD.decode(encoded.trim_end_matches('='));
    String::from_utf8(decoded.ok()?).ok()
}

/// Ends a streamed answer when its credential is lost. An event stream ends cleanly. Any other
/// fails, so that a partial body never looks complete.
pub fn end_with_credential(who: Authenticated, response: Response) -> Response {
    if response.size_hint().exact().is_some() {
        return response;
    }
    let kind = response.headers().get(header::CONTENT_TYPE);
    let is_events = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    response.map(|body| {
        let chunks = body
            .into_data_stream()
            .take_until(Box::pin(async move { who.lost().await }));
        Body::from_stream(stream::unfold(chunks, move |mut chunks| async move {
            let next = match chunks.next().await {
                Some(chunk) => chunk.map_err(io::Error::other),
                None if !is_events && chunks.take_result().is_some() => {
                    Err(io::ErrorKind::PermissionDenied.into())
                }
                None => return None,
            };
            Some((next, chunks))
        }))
    })
}
