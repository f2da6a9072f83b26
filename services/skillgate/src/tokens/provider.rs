//! Talks to an identity provider: OAuth's device flow, refresh and revocation.

use std::{collections::BTreeMap, error::Error, net::IpAddr, time::Duration};

use oauth2::{
    AuthType, ClientId, DeviceAuthorizationUrl, EndpointNotSet, EndpointSet, ErrorResponse,
    ExtraTokenFields, HttpRequest, HttpResponse, RefreshToken, RequestTokenError, Scope,
    StandardDeviceAuthorizationResponse, StandardRevocableToken, StandardTokenResponse, TokenUrl,
    basic::{
        BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
        BasicTokenType,
    },
    url::form_urlencoded,
};
use reqwest::{Url, header, redirect};
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Result};

/// A hook may wait for one refresh and then make its own, within its deadline.
pub const TIMEOUT: Duration = Duration::from_secs(6);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IdToken {
    pub id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

pub type Issued = StandardTokenResponse<IdToken, BasicTokenType>;

type Client = oauth2::Client<
    BasicErrorResponse,
    Issued,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// The parts of an issuer's discovery document that signing in needs.
#[derive(Deserialize)]
pub struct Discovery {
    pub token_endpoint: String,
    pub device_authorization_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Provider {
    pub client_id: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub parameters: BTreeMap<String, String>,
}

/// Why the provider gave no token.
pub enum Refusal {
    /// Only signing in again helps.
    Ended(String),
    Failed(String),
}

pub async fn discover(issuer: &str) -> Result<Discovery> {
    let url = format!(
        "{}/.well-known/openid-configuration",
        issuer.trim_end_matches('/')
    );
    let answer = send(oauth2::http::Request::get(&url).body(Vec::new())?).await;
    let answer = answer
        .map_err(|cause| format!("cannot reach the identity provider at {issuer}: {cause}"))?;
    let unusable = |_| {
        format!(
            "{url} answered {}, and not with an issuer's discovery document",
            answer.status()
        )
    };
    Ok(serde_json::from_slice(answer.body()).map_err(unusable)?)
}

impl Provider {
    /// `show` tells the person where to go. It returns once they have been there.
    pub async fn sign_in(
        &self,
        device_endpoint: String,
        scopes: Vec<String>,
        show: impl FnOnce(&StandardDeviceAuthorizationResponse) -> std::io::Result<()>,
    ) -> Result<Issued> {
        let client = self
            .client()?
            .set_device_authorization_url(DeviceAuthorizationUrl::new(device_endpoint)?);
        let mut asking = client
            .exchange_device_code()
            .add_scopes(scopes.into_iter().map(Scope::new));
        for (name, value) in &self.parameters {
            asking = asking.add_extra_param(name, value);
        }
        let code = asking
            .request_async(&send)
            .await
            .map_err(|error| describe(&error))?;
        show(&code)?;
        let polling = client.exchange_device_access_token(&code);
        let issued = polling.request_async(&send, tokio::time::sleep, None).await;
        Ok(issued.map_err(|error| describe(&error))?)
    }

    pub async fn refresh(&self, refresh_token: &str) -> Result<Issued, Refusal> {
        let client = self
            .client()
            .map_err(|cause| Refusal::Ended(cause.to_string()))?;
        let token = RefreshToken::new(refresh_token.to_owned());
        let issued = client
            .exchange_refresh_token(&token)
            .request_async(&send)
            .await;
        issued.map_err(|error| match &error {
            RequestTokenError::ServerResponse(refusal)
                if refusal.error().as_ref() == "invalid_grant" =>
            {
                Refusal::Ended(describe(&error))
            }
            _ => Refusal::Failed(describe(&error)),
        })
    }

    pub async fn revoke(&self, refresh_token: &str) -> Result<()> {
        let Some(endpoint) = &self.revocation_endpoint else {
            return Ok(());
        };
        let form = [("client_id", &*self.client_id), ("token", refresh_token)];
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(form)
            .finish();
        let request = oauth2::http::Request::post(endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        match send(request.body(body.into_bytes())?).await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}").into()),
        }
    }

    fn client(&self) -> Result<Client> {
        let client = oauth2::Client::new(ClientId::new(self.client_id.clone()));
        let client = client.set_token_uri(TokenUrl::new(self.token_endpoint.clone())?);
        Ok(client.set_auth_type(AuthType::RequestBody))
    }
}

/// It never repeats the body of an answer, which may hold a token.
fn describe<R: ErrorResponse>(error: &RequestTokenError<std::io::Error, R>) -> String {
    match error {
        RequestTokenError::ServerResponse(refusal) => {
            format!("the identity provider refused: {refusal}")
        }
        RequestTokenError::Request(cause) => format!("cannot reach the identity provider: {cause}"),
        _ => "the identity provider's answer is not OAuth's".to_owned(),
    }
}

async fn send(request: HttpRequest) -> std::io::Result<HttpResponse> {
    let root_cause = |failure: Failure| {
        let causes = std::iter::successors(Some(&*failure as &dyn Error), |&it| it.source());
        std::io::Error::other(causes.last().map(ToString::to_string).unwrap_or_default())
    };
    exchange(request).await.map_err(root_cause)
}

async fn exchange(request: HttpRequest) -> Result<HttpResponse> {
    let request = reqwest::Request::try_from(request)?;
    let client = reqwest::Client::builder()
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT);
    let client = match request.url() {
        url if url.scheme() == "https" => client,
        url if is_loopback(url) => client.no_proxy().tls_certs_only([]),
        _ => return Err("its URL is not https://, so tokens would travel in clear".into()),
    };
    let mut answer = client.build()?.execute(request).await?;
    let mut read = HttpResponse::new(Vec::new());
    (*read.status_mut(), *read.headers_mut()) = (answer.status(), answer.headers().clone());
    while let Some(chunk) = answer.chunk().await? {
        read.body_mut().extend_from_slice(&chunk);
        if read.body().len() > MAX_ANSWER_BYTES {
            return Err("its answer is over the limit of 1 MiB".into());
        }
    }
    Ok(read)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
