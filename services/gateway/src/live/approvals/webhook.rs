//! Announces a request to a policy's approvers. The message has Slack's `text`, and is signed as the
//! Standard Webhooks specification says.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use reqwest::{Client, StatusCode, header, redirect};
use serde_json::{Value, json};
use skillgate_api::ApprovalRequest;
use skillgate_config::{Config, Webhook};
use skillgate_wire::{approvers, clock};
use tokio::sync::OnceCell;

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Announcement {
    webhook: Webhook,
    id: String,
    body: String,
    /// Why the last attempt failed. It does not name the receiver, since tenants read it.
    failure: Mutex<Option<String>>,
}

struct Failure {
    cause: String,
    /// `None` if another attempt would fail too.
    pause: Option<Duration>,
}

impl Announcement {
    /// `request` must be masked already. `None` if it needs no announcing, or there is no webhook.
    pub fn of(config: &Config, tenant: &str, request: &ApprovalRequest) -> Option<Self> {
        let webhook = config.tenant(tenant).approval_webhook.as_ref();
        let webhook = webhook.or(config.approval_webhook.as_ref());
        let webhook = webhook.filter(|_| !request.approvers.is_empty())?.clone();
        let body = json!({
            "type": "approval.requested",
            "text": text(request),
            "mrkdwn": false,
            "unfurl_links": false,
            "tenant": tenant,
            "request": request,
        });
        Some(Self {
            webhook,
            id: request.request_id.clone(),
            body: body.to_string(),
            failure: Mutex::default(),
        })
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// Tries until it succeeds or is dropped.
    pub async fn deliver(&self) {
        let mut backoff = FIRST_PAUSE;
        while let Err(Failure { cause, pause }) = self.attempt().await {
            tracing::warn!(
                cause,
                "cannot announce a request for approval by the webhook"
            );
            skillgate_telemetry::metrics::webhook_failed();
            *self.failure.lock() = Some(cause);
            let Some(pause) = pause else { return };
            tokio::time::sleep(pause.max(backoff).min(LONGEST_PAUSE)).await;
            backoff = LONGEST_PAUSE.min(2 * backoff);
        }
        *self.failure.lock() = None;
    }

    async fn attempt(&self) -> Result<(), Failure> {
        let again = |cause: String| Failure {
            cause,
            pause: Some(Duration::ZERO),
        };
        let url = self.webhook.url.expose();
        let timestamp = clock::since_epoch().as_secs();
        let signed = format!("{}.{timestamp}.{}", self.id, self.body);
        let request = (client(url).await.map_err(again)?.post(url))
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", &self.id)
            .header("webhook-timestamp", timestamp)
            .header(
                "webhook-signature",
                signature(self.webhook.secret.expose(), &signed),
            );
        let response = request
            .body(self.body.clone())
            .send()
            .await
            .map_err(|error| {
                again(match error.is_timeout() {
                    true => format!("its receiver did not answer within {TIMEOUT:?}"),
                    false => {
                        "its receiver cannot be reached, or has a certificate that is not trusted"
                            .to_owned()
                    }
                })
            })?;
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let may_pass = status.is_server_error()
            || matches!(
                status,
                StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
            );
        let asked = response.headers().get(header::RETRY_AFTER);
        let asked = asked.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("its receiver answered {status}"),
            pause: may_pass.then(|| Duration::from_secs(asked.unwrap_or(0))),
        })
    }
}

/// Plain HTTP must work on a machine that has no root certificates.
async fn client(url: &str) -> Result<&'static Client, String> {
    static SECURE: OnceCell<Client> = OnceCell::const_new();
    static PLAIN: OnceCell<Client> = OnceCell::const_new();
    let builder = Client::builder()
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    let (client, builder) = match url.to_ascii_lowercase().starts_with("https:") {
        true => (&SECURE, builder),
        false => (&PLAIN, builder.no_proxy().tls_certs_only([])),
    };
    // Building one reads the system's root certificates from disk.
    let build = async || {
        let built = tokio::task::spawn_blocking(|| builder.build().ok()).await;
        built
            .ok()
            .flatten()
            .ok_or("the gateway has no root certificates".to_owned())
    };
    client.get_or_try_init(build).await
}

/// A secret in the specification's own form is `whsec_` and Base64. Any other is the key itself.
fn signature(secret: &str, signed: &str) -> String {
    let encoded = secret.strip_prefix("whsec_");
    let decoded = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let key = hmac::Key::new(
        hmac::HMAC_SHA256,
        decoded.as_deref().unwrap_or(secret.as_bytes()),
    );
    format!(
        "v1,{}",
        BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes()))
    )
}

fn text(request: &ApprovalRequest) -> String {
    let call = request.tool_call.pointer("/rawInput/command");
    let call = call
        .or(request.tool_call.get("title"))
        .and_then(Value::as_str);
    let place = request.remote.as_ref().or(request.cwd.as_ref());
    let needed: Vec<_> = request.approvers.iter().cloned().map(Into::into).collect();
    // The agent wrote the call, so it is quoted on one line, where it cannot pass for our words.
    let text = format!(
        "{} asks, in {:?}: {:?}\nAnother {} must answer by {}: skillgate approve {}",
        request.subject,
        place.map_or("", String::as_str),
        call.unwrap_or(&request.tool),
        approvers::describe(&needed),
        request.expires_at,
        request.request_id,
    );
    // With these, a text could mention everybody or forge a link.
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_forms_of_a_secret_give_the_hmac_of_rfc_4231() {
        for secret in ["Jefe", "whsec_SmVmZQ=="] {
            assert_eq!(
                super::signature(secret, "what do ya want for nothing?"),
                "v1,W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM="
            );
        }
    }
}
