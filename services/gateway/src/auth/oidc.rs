//! Verifies an identity provider's JWTs, and caches the results.

use std::{sync::Arc, time::Duration};

use jsonwebtoken::{
    AlgorithmFamily, Header, Validation,
    errors::{Error as JwtError, ErrorKind},
};
use quick_cache::sync::Cache;
use serde_json::Value;
use skillgate_config::{Oidc, TENANT_ID};
use skillgate_proto::common::v1::Caller;
use skillgate_wire::{Fault, Result, clock::since_epoch};
use tokio::sync::watch;

use super::{
    TokenDigest, claims,
    jwks::{Key, Source},
    keys::Keys,
    unauthorized,
};

const MAX_TOKEN_BYTES: usize = 32 << 10;
const CACHED_TOKENS: usize = 50_000;

/// How far the provider's clock may differ from ours.
const LEEWAY: Duration = Duration::from_secs(5);

pub struct Provider {
    settings: Arc<Oidc>,
    keys: Arc<Keys>,
    verified: Cache<TokenDigest, Arc<Verified>>,
}

pub struct Verified {
    pub caller: Caller,
    /// Since the epoch, with the leeway.
    expires: Duration,
    key: Arc<Key>,
    settings: Arc<Oidc>,
}

impl Verified {
    pub fn time_left(&self) -> Duration {
        self.expires.saturating_sub(since_epoch())
    }
}

impl Provider {
    /// Reuses what `settings` leave unchanged in `previous`, so that a reload works while the
    /// provider is down.
    pub fn new(
        previous: Option<&Arc<Self>>,
        settings: &Oidc,
        changes: &watch::Sender<()>,
    ) -> Result<Arc<Self>, &'static str> {
        if let Some(unchanged) = previous.filter(|previous| *previous.settings == *settings) {
            return Ok(Arc::clone(unchanged));
        }
        let source = Source::of(settings)?;
        let known = previous
            .map(|previous| &previous.keys)
            .filter(|keys| keys.source == source);
        let keys = known
            .cloned()
            .unwrap_or_else(|| Arc::new(Keys::follow(source, changes.clone())));
        Ok(Arc::new(Self {
            settings: Arc::new(settings.clone()),
            keys,
            verified: Cache::new(CACHED_TOKENS),
        }))
    }

    pub fn covers_tenant(&self, tenant: &str) -> bool {
        claims::may_name(&self.settings, tenant)
    }

    pub fn still_accepts(&self, verified: &Verified) -> bool {
        Arc::ptr_eq(&self.settings, &verified.settings)
            && !verified.key.is_withdrawn()
            && !verified.time_left().is_zero()
    }

    pub async fn verify(&self, token: &str, digest: TokenDigest) -> Result<Arc<Verified>> {
        if let Some(known) = self
            .verified
            .get(&digest)
            .filter(|known| self.still_accepts(known))
        {
            return Ok(known);
        }
        // Boxed, so that this rare path does not enlarge every request's future.
        let verified = Arc::new(Box::pin(self.verify_uncached(token)).await?);
        self.verified.insert(digest, verified.clone());
        Ok(verified)
    }

    async fn verify_uncached(&self, token: &str) -> Result<Verified> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(unauthorized(&format!(
                "the JWT is over the limit of {} KiB",
                MAX_TOKEN_BYTES >> 10
            )));
        }
        let header = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac)
            .ok_or_else(|| {
                unauthorized("the token is not a JWT signed with RSA, ECDSA or EdDSA")
            })?;
        if let Some(outcome) = self.try_known_keys(token, &header) {
            return outcome;
        }
        let is_current = self.keys.refresh().await;
        if let Some(outcome) = self.try_known_keys(token, &header) {
            return outcome;
        }
        let names_known_key =
            header.kid.is_some() && self.keys.known().iter().any(|key| key.id == header.kid);
        if is_current || names_known_key {
            return Err(unauthorized("none of the issuer's keys signed the JWT"));
        }
        Err(Fault::unavailable(
            "the JWT's key is not known, and the identity provider's keys cannot be fetched",
        ))
    }

    /// `None` if none of them made the signature.
    fn try_known_keys(&self, token: &str, header: &Header) -> Option<Result<Verified>> {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        if self.settings.issuer_template().is_none() {
            validation.set_issuer(&[&self.settings.issuer]);
        }
        validation.set_audience(&self.settings.audience);
        validation.leeway = LEEWAY.as_secs();
        validation.validate_nbf = true;
        self.keys
            .known()
            .iter()
            .filter(|key| key.suits(header))
            .find_map(
                |key| match jsonwebtoken::decode::<Value>(token, &key.public, &validation) {
                    Ok(decoded) => Some(self.accept_claims(&decoded.claims, key)),
                    Err(error) if *error.kind() == ErrorKind::InvalidSignature => None,
                    Err(error) => Some(Err(refusal(&error))),
                },
            )
    }

    fn accept_claims(&self, claims: &Value, key: &Arc<Key>) -> Result<Verified> {
        // One set of keys serves all organisations, and each key says for which it may sign.
        if let Some(template) = self.settings.issuer_template() {
            let text = |name| claims.get(name).and_then(Value::as_str);
            let of_tenant = |issuer: &String| text("tid").map(|id| issuer.replace(TENANT_ID, id));
            let is_its_issuer =
                |issuer| of_tenant(issuer).is_some_and(|it| Some(&*it) == text("iss"));
            if !is_its_issuer(&template) || !key.issuer.iter().all(is_its_issuer) {
                return Err(refusal(&ErrorKind::InvalidIssuer.into()));
            }
        }
        let seconds = claims
            .get("exp")
            .and_then(Value::as_f64)
            .unwrap_or_default();
        let verified = Verified {
            caller: claims::identity(&self.settings, claims)
                .map_err(|reason| unauthorized(&reason))?,
            expires: Duration::try_from_secs_f64(seconds)
                .unwrap_or_default()
                .saturating_add(LEEWAY),
            key: Arc::clone(key),
            settings: self.settings.clone(),
        };
        // The library counts whole seconds.
        if verified.time_left().is_zero() {
            Err(refusal(&ErrorKind::ExpiredSignature.into()))
        } else {
            Ok(verified)
        }
    }
}

fn refusal(error: &JwtError) -> Fault {
    match error.kind() {
        ErrorKind::ExpiredSignature => unauthorized("the JWT has expired"),
        ErrorKind::ImmatureSignature => unauthorized("the JWT is not valid yet"),
        ErrorKind::InvalidIssuer => unauthorized("the JWT is from another issuer"),
        ErrorKind::InvalidAudience => unauthorized("the JWT is for another audience"),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            unauthorized(&format!("the JWT has no usable `{name}` claim"))
        }
        _ => unauthorized("the JWT is malformed"),
    }
}
