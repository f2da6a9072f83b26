//! Turns a bearer token into a tenant, a subject and a role. Nothing else in a request chooses them.

use std::{collections::HashMap, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, header, request::Parts},
    middleware::Next,
    response::Response,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use skillgate_config::Config;
use skillgate_proto::{
    common::v1::Caller,
    policy::v1::{Session, VerifySessionTokenRequest},
};
use skillgate_wire::{DEFAULT_TENANT, Door, ErrorCode, Fault, Principal, Role, SESSION_TOKEN_PREFIX};

use crate::{
    Gateway,
    doors::acp,
    error::{Error, StartError},
};

const OPERATOR: &str = "admin";

/// The configured tokens, by SHA-256. The time that a look-up takes can tell of a digest, but not of a token.
pub struct Credentials(HashMap<[u8; 32], Caller>);

impl Credentials {
    pub fn new(config: &Config) -> Result<Self, StartError> {
        let mut callers = HashMap::new();
        for (tenant, settings) in &config.tenants {
            for token in &settings.tokens {
                let role = match token.role {
                    skillgate_config::Role::Agent => Role::Agent,
                    skillgate_config::Role::User => Role::User,
                    skillgate_config::Role::Admin => Role::Admin,
                };
                callers.insert(token.sha256, caller(tenant, &token.subject, role));
            }
        }
        if let Some(token) = &config.token {
            // A token read from a file or a secret often ends in a newline, which no header could carry.
            let token = token.expose().trim();
            if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(StartError::UnusableToken);
            }
            callers.insert(Sha256::digest(token).into(), operator());
        }
        Ok(Self(callers))
    }

    pub fn are_configured(&self) -> bool {
        !self.0.is_empty()
    }
}

fn caller(tenant: &str, subject: &str, role: Role) -> Caller {
    Caller { tenant: tenant.to_owned(), subject: subject.to_owned(), role: role.into(), ..Caller::default() }
}

fn operator() -> Caller {
    caller(DEFAULT_TENANT, OPERATOR, Role::Admin)
}

/// Proof that a request passed authentication. Only this module can make one.
#[derive(Clone, Debug)]
pub struct Authenticated(Arc<Principal>);

impl Authenticated {
    /// A party that another gateway has authenticated. Only `HostService` may take its word.
    pub(crate) fn forwarded(caller: Option<Caller>) -> Result<Self, Fault> {
        Ok(Self(Arc::new(Principal::new(caller)?)))
    }

    /// The same party, as the audit trail is to name its door.
    pub(crate) fn through(mut self, door: Door) -> Self {
        Arc::make_mut(&mut self.0).set_door(door);
        self
    }

    /// The same party with the rights of that session's own credential, which are never more than it has.
    pub(crate) fn as_agent_of(&self, session: &Session) -> Result<Self, Fault> {
        if !self.may_use(&session.subject, &session.instance) {
            return Err(Fault::session_not_found(&session.id));
        }
        let agent = caller(self.tenant(), self.subject(), Role::Agent);
        Ok(Self(Arc::new(Principal::new(Some(Caller { only_instance: session.instance.clone(), ..agent }))?))
            .through(self.door()))
    }
}

impl std::ops::Deref for Authenticated {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.0
    }
}

impl<S: Sync> FromRequestParts<S> for Authenticated {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        parts.extensions.get::<Self>().cloned().ok_or_else(unauthorized)
    }
}

impl Gateway {
    pub(crate) async fn authenticate(&self, token: Option<&str>) -> Result<Authenticated, Error> {
        let known = token.and_then(|token| self.credentials.0.get(&<[u8; 32]>::from(Sha256::digest(token))));
        let caller = match (known, token) {
            (Some(known), _) => Some(known.clone()),
            // A session's own token confines its bearer even where no token is needed.
            (None, Some(token)) if token.starts_with(SESSION_TOKEN_PREFIX) => {
                let request = tonic::Request::new(VerifySessionTokenRequest { token: token.to_owned() });
                self.upstream.policy.sessions.verify_session_token(request).await?.into_inner().caller
            }
            _ if self.credentials.are_configured() => return Err(unauthorized()),
            _ => Some(operator()),
        };
        Ok(Authenticated(Arc::new(Principal::new(caller)?)))
    }
}

/// The layer in front of every route that is not public.
pub async fn require(State(gateway): State<Arc<Gateway>>, mut request: Request, next: Next) -> Result<Response, Error> {
    let offered = (request.uri().path() == acp::PATH).then(|| subprotocol_bearer(request.headers())).flatten();
    let who = gateway.authenticate(bearer(request.headers()).or(offered.as_deref())).await?;
    tracing::Span::current().record("tenant", who.tenant());
    let door = if request.uri().path() == acp::PATH { Door::Acp } else { Door::Rest };
    request.extensions_mut().insert(who.through(door));
    Ok(next.run(request).await)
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

fn unauthorized() -> Error {
    Fault::new(ErrorCode::Unauthorized, "Unauthorized: the bearer token is missing or wrong").into()
}
