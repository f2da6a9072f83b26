//! Fetches an identity provider's public keys.

use std::{
    error::Error,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header, jwk::Jwk};
use reqwest::{Client, redirect};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use skillgate_config::Oidc;
use tokio::sync::OnceCell;
use url::Url;

const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 100;
const MAX_REDIRECTS: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(5);

type Failure = Box<dyn Error + Send + Sync>;

/// Where keys come from, and how often.
#[derive(Clone, PartialEq)]
pub struct Source {
    url: Url,
    /// Set if `url` is that of this issuer's discovery document.
    issuer: Option<String>,
    pub refresh: Duration,
}

impl Source {
    pub fn of(settings: &Oidc) -> Result<Self, &'static str> {
        let (url, is_exposed) = settings.key_source()?;
        if is_exposed {
            tracing::warn!(
                "the identity provider's keys are fetched without TLS: \
                 whoever is on the way can forge JWTs"
            );
        }
        let issuer = settings
            .issuer_template()
            .unwrap_or_else(|| settings.issuer.clone());
        let issuer = settings.jwks_url.is_none().then_some(issuer);
        Ok(Self {
            url,
            issuer,
            refresh: settings.jwks_refresh,
        })
    }
}

pub struct Key {
    pub id: Option<String>,
    /// The key's only permitted algorithm, if the provider names one.
    algorithm: Option<Algorithm>,
    pub public: DecodingKey,
    /// The only issuer that it signs for, if the provider names one.
    pub issuer: Option<String>,
    jwk: Jwk,
    withdrawn: AtomicBool,
}

impl Key {
    /// `None` for a key that verifies no signature: a shared secret, one for encryption, or one of
    /// an unknown kind.
    fn read(published: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(published)
            .ok()
            .filter(|_| published.get("use").is_none_or(|usage| usage == "sig"))?;
        let public = DecodingKey::from_jwk(&jwk)
            .ok()
            .filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let algorithm = published
            .get("alg")
            .and_then(Value::as_str)
            .map(str::parse)
            .transpose()
            .ok()?;
        Some(Self {
            id: jwk.common.key_id.clone(),
            algorithm,
            public,
            issuer: published
                .get("issuer")
                .and_then(Value::as_str)
                .map(str::to_owned),
            jwk,
            withdrawn: AtomicBool::new(false),
        })
    }

    pub fn suits(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.id.is_none() || header.kid == self.id)
            && self.public.family() == header.alg.family()
            && self.algorithm.is_none_or(|only| only == header.alg)
    }

    /// Ignores certificates and other metadata, which can be renewed while the key stays the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.id, &self.issuer, self.algorithm, &self.jwk.algorithm)
            == (
                &other.id,
                &other.issuer,
                other.algorithm,
                &other.jwk.algorithm,
            )
    }

    pub fn withdraw(&self) {
        self.withdrawn.store(true, Ordering::Release);
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Acquire)
    }
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

/// A client for each scheme, so that no redirect leaves TLS, and plain HTTP needs no root
/// certificates.
#[derive(Default)]
pub struct Fetcher {
    secure: OnceCell<Client>,
    plain: OnceCell<Client>,
}

impl Fetcher {
    /// The error is for the log.
    pub async fn fetch(&self, source: &Source) -> Result<Vec<Key>, String> {
        tokio::time::timeout(TIMEOUT, self.keys(source))
            .await
            .map_err(|_| format!("no answer within {TIMEOUT:?}"))?
            .map_err(|failure| {
                std::iter::successors(Some(&*failure as &dyn Error), |&cause| cause.source())
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(": ")
            })
    }

    async fn keys(&self, source: &Source) -> Result<Vec<Key>, Failure> {
        let url = match &source.issuer {
            Some(issuer) => self.discover(&source.url, issuer).await?,
            None => source.url.clone(),
        };
        let KeySet { keys } = self.document(&url).await?;
        if keys.len() > MAX_KEYS {
            return Err(format!("the key set is over the limit of {MAX_KEYS} keys").into());
        }
        Ok(keys.iter().filter_map(Key::read).collect())
    }

    async fn discover(&self, url: &Url, issuer: &str) -> Result<Url, Failure> {
        let found: Discovery = self.document(url).await?;
        if found.issuer != issuer {
            return Err(format!(
                "`oidc.issuer` is {issuer:?}, but the provider calls itself {:?}",
                found.issuer
            )
            .into());
        }
        let keys = Url::parse(&found.jwks_uri)?;
        if url.scheme() == "https" && keys.scheme() != "https" {
            return Err("the discovery document's `jwks_uri` is not an https:// URL".into());
        }
        Ok(keys)
    }

    async fn document<T: DeserializeOwned>(&self, url: &Url) -> Result<T, Failure> {
        // The URL is left out of errors, since it may contain a secret.
        let mut response = self
            .client(url)
            .await?
            .get(url.clone())
            .send()
            .await
            .and_then(reqwest::Response::error_for_status)
            .map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(reqwest::Error::without_url)?
        {
            if body.len() + chunk.len() > MAX_DOCUMENT_BYTES {
                return Err(format!(
                    "{} is over the limit of {} MiB",
                    url.path(),
                    MAX_DOCUMENT_BYTES >> 20
                )
                .into());
            }
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&body)
            .map_err(|error| format!("{} is not what was expected: {error}", url.path()).into())
    }

    async fn client(&self, url: &Url) -> Result<&Client, Failure> {
        let builder = Client::builder().redirect(redirect::Policy::limited(MAX_REDIRECTS));
        let (client, builder) = match url.scheme() {
            "https" => (&self.secure, builder.https_only(true)),
            _ => (&self.plain, builder.no_proxy().tls_certs_only([])),
        };
        // Building one reads the system's root certificates from disk.
        client
            .get_or_try_init(|| async {
                Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
            })
            .await
    }
}
