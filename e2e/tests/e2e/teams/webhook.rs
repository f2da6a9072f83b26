//! A receiver of the approval webhook.

use std::sync::{Arc, Mutex};

use aws_lc_rs::hmac;
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use skillgate_e2e::eventually;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub const SECRET: &str = "a secret for a test";

pub struct Receiver {
    pub url: String,
    attempts: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    _server: AbortOnDropHandle<()>,
}

impl Receiver {
    /// It answers its first `failures` requests with 503.
    pub async fn start(failures: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let attempts = Arc::<Mutex<Vec<_>>>::default();
        let seen = attempts.clone();
        let receive = move |headers: HeaderMap, body: String| async move {
            let mut seen = seen.lock().unwrap();
            seen.push((headers, body));
            if seen.len() > failures {
                StatusCode::OK
            } else {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        let routes = Router::new().route("/hook", post(receive));
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            url,
            attempts,
            _server: AbortOnDropHandle::new(server),
        }
    }

    pub fn config(&self) -> String {
        format!(
            "approval_webhook: {{ url: '{}', secret: {SECRET} }}\n",
            self.url
        )
    }

    /// Waits for that attempt, counted from 1, and verifies its signature.
    pub async fn message(&self, number: usize) -> Value {
        eventually("the webhook fires", || async {
            self.attempts.lock().unwrap().len() >= number
        })
        .await;
        let (headers, body) = self.attempts.lock().unwrap()[number - 1].clone();
        let header = |name: &str| headers[name].to_str().unwrap();
        let signed = format!(
            "{}.{}.{body}",
            header("webhook-id"),
            header("webhook-timestamp")
        );
        let signature =
            BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap());
        hmac::verify(
            &hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()),
            signed.as_bytes(),
            &signature.unwrap(),
        )
        .unwrap();
        serde_json::from_str(&body).unwrap()
    }
}
