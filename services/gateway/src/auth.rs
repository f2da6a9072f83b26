//! Turns a bearer token into a tenant, a subject and a role. Nothing else in a request chooses them.

mod claims;
mod credentials;
mod jwks;
mod keys;
mod oidc;
mod standing;

use std::sync::{Arc, atomic::AtomicUsize};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, header, request::Parts},
    middleware::Next,
    response::Response,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::{Session, VerifySessionTokenRequest},
};
use skillgate_wire::{DEFAULT_TENANT, Door, ErrorCode, Fault, Principal, Role, SESSION_TOKEN_PREFIX};
use tracing::Span;

pub use self::credentials::Credentials;
use self::standing::{Basis, Standing};
use crate::{
    Gateway,
    doors::acp,
    error::Error,
    quotas::{Lane, Share},
    shortcut,
};

const OPERATOR: &str = "admin";

type TokenDigest = [u8; 32];

fn caller(tenant: &str, subject: &str, role: Role) -> Caller {
    Caller { tenant: tenant.to_owned(), subject: subject.to_owned(), role: role.into(), ..Caller::default() }
}

fn operator() -> Caller {
    caller(DEFAULT_TENANT, OPERATOR, Role::Admin)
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
    /// `None` for a party that showed this gateway no credential of its own to lose.
    standing: Option<Standing>,
}

impl Authenticated {
    /// A party that another gateway has authenticated. Only `HostService` may take its word.
    pub(crate) fn forwarded(caller: Option<Caller>) -> Result<Self, Fault> {
        Ok(Self { principal: Arc::new(Principal::new(caller)?), standing: None })
    }

    /// The same party, as the audit trail is to name its door.
    pub(crate) fn through(mut self, door: Door) -> Self {
        Arc::make_mut(&mut self.principal).set_door(door);
        self
    }

    /// The same party with the rights of that session's own credential, which are never more than it has.
    pub(crate) fn as_agent_of(&self, session: &Session) -> Result<Self, Fault> {
        if !self.may_use(&session.subject, &session.instance) {
            return Err(Fault::session_not_found(&session.id));
        }
        let agent = caller(self.tenant(), self.subject(), Role::Agent);
        let principal = Principal::new(Some(Caller { only_instance: session.instance.clone(), ..agent }))?;
        // A hosted agent keeps this for the life of its session, which may be longer than that of a JWT.
        Ok(Self { principal: Arc::new(principal), standing: None }.through(self.door()))
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        parts.extensions.get::<Self>().cloned().ok_or_else(unknown_token)
    }
}

impl Gateway {
    pub(crate) async fn admit(&self, head: &Parts, span: &Span) -> Result<Admitted<'_>, Error> {
        let (method, path) = (&head.method, head.uri.path());
        let of_gateway = self.quotas.enter(Lane::of_route(method, path))?;
        let offered = (path == acp::PATH).then(|| subprotocol_bearer(&head.headers)).flatten();
        let who = self.authenticate(bearer(&head.headers).or(offered.as_deref())).await?;
        span.record("tenant", who.tenant());
        let of_tenant = self.quotas.request(who.tenant(), Lane::of(&who, method, path))?;
        let who = who.through(if path == acp::PATH { Door::Acp } else { Door::Rest });
        Ok(Admitted { who, _shares: (of_gateway, of_tenant) })
    }

    pub(crate) async fn authenticate(&self, token: Option<&str>) -> Result<Authenticated, Error> {
        let (caller, basis) = self.identify(token).await?;
        let standing = Standing { credentials: Arc::clone(&self.credentials), basis };
        Ok(Authenticated { principal: Arc::new(Principal::new(Some(caller))?), standing: Some(standing) })
    }

    async fn identify(&self, token: Option<&str>) -> Result<(Caller, Basis), Error> {
        let accepted = self.credentials.accepted();
        if let Some(token) = token {
            let digest = TokenDigest::from(Sha256::digest(token));
            if let Some(known) = accepted.tokens.get(&digest) {
                return Ok((known.clone(), Basis::Token(digest)));
            }
            // A session's own token confines its bearer even where no token is needed.
            if token.starts_with(SESSION_TOKEN_PREFIX) {
                let request = tonic::Request::new(VerifySessionTokenRequest { token: token.to_owned() });
                let verified = self.upstream.policy.sessions.verify_session_token(request).await?.into_inner();
                let caller = verified.caller.filter(|owner| accepted.knows(&owner.tenant, &owner.subject));
                let orphaned = || unauthorized("the owner of the token's session no longer has a credential");
                return Ok((caller.ok_or_else(orphaned)?, Basis::Session));
            }
            if let Some(provider) = accepted.provider.as_ref().filter(|_| token.contains('.')) {
                let verified = Box::pin(provider.verify(token, digest)).await?;
                return Ok((verified.caller.clone(), Basis::Jwt(verified)));
            }
        }
        if accepted.is_required { Err(unknown_token()) } else { Ok((operator(), Basis::Open)) }
    }
}

/// A request that passed authentication. It counts against the limits until this is dropped.
pub struct Admitted<'a> {
    pub who: Authenticated,
    _shares: (Share<&'a AtomicUsize>, Share),
}

/// The layer in front of every route that is not public. A request, and a streamed answer, end with their credential.
pub async fn require(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Result<Response, Error> {
    let (mut head, body) = request.into_parts();
    let Admitted { who, _shares } = gateway.admit(&head, &Span::current()).await?;
    head.extensions.insert(who.clone());
    let request = Request::from_parts(head, body);
    // A check is spared the watch. It is over at once unless it asks a person, and that wait keeps its own.
    if shortcut::session_of(request.uri().path()).is_some() {
        return Ok(next.run(request).await);
    }
    let response = who.while_valid(next.run(request)).await?;
    Ok(who.streaming_while_valid(response))
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// A browser cannot give a WebSocket headers, only subprotocols.
fn subprotocol_bearer(headers: &HeaderMap) -> Option<String> {
    let lists = headers.get_all(header::SEC_WEBSOCKET_PROTOCOL).into_iter().filter_map(|list| list.to_str().ok());
    let encoded = lists.flat_map(|list| list.split(',')).find_map(|name| name.trim().strip_prefix("qwen-bearer."))?;
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded.trim_end_matches('=')).ok()?).ok()
}

fn unauthorized(reason: &str) -> Fault {
    Fault::new(ErrorCode::Unauthorized, format!("Unauthorized: {reason}"))
}

fn unknown_token() -> Error {
    unauthorized("the bearer token is missing or wrong").into()
}
