//! An OpenID Connect provider on loopback, as far as publishing keys and signing tokens go.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

#[derive(Clone)]
pub struct SigningKey {
    pub header: Header,
    /// The public half, as it is published.
    pub jwk: Value,
    private: EncodingKey,
}

impl SigningKey {
    pub fn ec(id: &str) -> Self {
        let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key");
        Self::new(
            id,
            Algorithm::ES256,
            EncodingKey::from_ec_der(&pair.serialize_der()),
        )
    }

    pub fn rsa(id: &str) -> Self {
        let pair = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).expect("a key");
        Self::new(
            id,
            Algorithm::RS256,
            EncodingKey::from_rsa_pem(pair.serialize_pem().as_bytes()).expect("PEM"),
        )
    }

    pub fn secret(id: &str, secret: &[u8]) -> Self {
        Self::new(
            id,
            Algorithm::HS256,
            EncodingKey::from_secret(secret).expect("a secret"),
        )
    }

    fn new(id: &str, algorithm: Algorithm, private: EncodingKey) -> Self {
        let mut jwk = json!(Jwk::from_encoding_key(&private, algorithm).expect("a JWK"));
        jwk["kid"] = json!(id);
        Self {
            header: Header {
                kid: Some(id.to_owned()),
                ..Header::new(algorithm)
            },
            jwk,
            private,
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(&self.header, claims, &self.private).expect("a token")
    }
}

#[derive(Default)]
struct Published {
    /// `None` while the provider is down.
    key_set: Option<Value>,
    fetches: usize,
}

pub struct Issuer {
    pub url: String,
    /// The one key that is published at first.
    pub key: SigningKey,
    published: Arc<Mutex<Published>>,
    server: JoinHandle<()>,
}

impl Issuer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let discovery = Json(json!({ "issuer": url, "jwks_uri": format!("{url}/keys") }));
        let template = format!("{url}/{{tenantid}}/v2.0");
        let as_entra_id = Json(json!({ "issuer": template, "jwks_uri": format!("{url}/keys") }));
        let keys = async |State(published): State<Arc<Mutex<Published>>>| {
            let mut published = published.lock().expect("the lock");
            published.fetches += 1;
            published
                .key_set
                .clone()
                .map(Json)
                .ok_or(StatusCode::BAD_GATEWAY)
        };
        let published = Arc::default();
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(discovery))
            .route(
                "/{tenant}/v2.0/.well-known/openid-configuration",
                get(as_entra_id),
            )
            .route("/keys", get(keys))
            .with_state(Arc::clone(&published));
        let server =
            tokio::spawn(async move { axum::serve(listener, routes).await.expect("serving") });
        let issuer = Self {
            url,
            key: SigningKey::ec("first"),
            published,
            server,
        };
        issuer.publish(&[&issuer.key]);
        issuer
    }

    pub fn publish(&self, keys: &[&SigningKey]) {
        self.serve(Some(
            json!({ "keys": keys.iter().map(|key| &key.jwk).collect::<Vec<_>>() }),
        ));
    }

    /// Any document in the key set's place, or an error.
    pub fn serve(&self, key_set: Option<Value>) {
        self.published.lock().expect("the lock").key_set = key_set;
    }

    pub fn fetches(&self) -> usize {
        self.published.lock().expect("the lock").fetches
    }

    /// The `oidc` line of a configuration, with `more` keys inside its braces.
    pub fn config(&self, more: &str) -> String {
        format!(
            "oidc: {{ issuer: '{}', audience: skillgate, {more} }}\n",
            self.url
        )
    }

    /// Good for an hour.
    pub fn claims(&self, tenant: &str, subject: &str, role: &str) -> Value {
        let expiry = get_current_timestamp() + 3600;
        json!({ "iss": self.url, "aud": "skillgate", "exp": expiry, "tenant": tenant, "sub": subject, "role": role })
    }

    pub fn token(&self, tenant: &str, subject: &str, role: &str) -> String {
        self.key.sign(&self.claims(tenant, subject, role))
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.server.abort();
    }
}
