//! Tells an MCP client where to get a token: OAuth's protected-resource metadata, of RFC 9728.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, request::Parts, uri::Authority},
    response::{IntoResponse, Response},
};
use futures::future::BoxFuture;
use skillgate_api::{LoginSettings, ProtectedResource};
use skillgate_config::Config;

use crate::{
    doors::Shared,
    error::{Error, Result},
};

const PATH: &str = "/.well-known/oauth-protected-resource";

/// Where an MCP client, `skillgate login` or the console gets a token.
///
/// Without `oidc` there is no such document.
#[utoipa::path(get, path = "/.well-known/oauth-protected-resource", tag = "doors",
    responses((status = 200, description = "The metadata of RFC 9728", body = ProtectedResource),
        (status = 400), (status = 404)))]
pub async fn get_protected_resource(
    State(app): Shared,
    head: Parts,
) -> Result<Json<ProtectedResource>> {
    let config = app.core.config();
    let oidc = config.oidc.as_ref().ok_or(Error::UnknownRoute)?;
    let resource = origin(&config, &head).ok_or_else(|| Error::invalid("Host names no host"))?;
    Ok(Json(ProtectedResource {
        resource,
        authorization_servers: vec![oidc.authority()],
        bearer_methods_supported: vec!["header".to_owned()],
        skillgate_login: LoginSettings {
            client_id: oidc
                .login
                .client_id
                .iter()
                .chain(&oidc.audience)
                .next()
                .cloned()
                .unwrap_or_default(),
            console_client_id: oidc.login.console_client_id.clone(),
            scopes: oidc.login.scopes.clone(),
            parameters: oidc.login.parameters.clone(),
        },
    }))
}

/// Points a caller that has no good token to the metadata.
pub fn refuse(error: Error, request: Request) -> BoxFuture<'static, Response> {
    let (head, _) = request.into_parts();
    let mut response = error.into_response();
    if response.status() == StatusCode::UNAUTHORIZED
        && let Some(config) = head.extensions.get::<Arc<Config>>()
        && config.oidc.is_some()
        && let Some(origin) = origin(config, &head)
        && let Ok(challenge) =
            HeaderValue::try_from(format!("Bearer resource_metadata=\"{origin}{PATH}\""))
    {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, challenge);
    }
    Box::pin(async { response })
}

/// As the caller reached the gateway. Its headers are believed, since only it gets the answer.
fn origin(config: &Config, head: &Parts) -> Option<String> {
    let host = head.headers.get(header::HOST);
    let host = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = host.as_ref().or(head.uri.authority())?;
    let forwarded = head.headers.get("x-forwarded-proto");
    let is_tls = config.tls.is_some()
        || forwarded.is_some_and(|schemes| schemes.as_bytes().starts_with(b"https"));
    Some(format!(
        "{}://{host}",
        if is_tls { "https" } else { "http" }
    ))
}
