//! The session shell.

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use serde::Deserialize;
use skillgate_wire::Role;
use utoipa::ToSchema;

use super::{
    Shared,
    clients::ClientId,
    extract::{self, Bytes, Path},
};
use crate::{
    auth::Authenticated,
    error::Error,
    shell::{self, ShellResult},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = ShellCommand)]
struct Run {
    #[serde(default)]
    #[schema(required = true)]
    command: String,
}

/// Run a command that a person typed, in a hosted session.
///
/// The gateway must have the session shell on, and the caller must send its client id.
// Clients rely on the order of the refusals, so the request is read step by step.
#[utoipa::path(post, path = "/session/{id}/shell", tag = "agents", params(ClientId), request_body = Run,
    responses((status = 200, description = "How it ended", body = ShellResult)))]
pub async fn run(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    mut parts: Parts,
    Bytes(body): Bytes,
) -> Result<Json<ShellResult>, Error> {
    let run = match extract::parse::<Run>(&body) {
        Err(malformed @ Error::MalformedJson(_)) => return Err(malformed),
        run => run,
    };
    let enabled = gateway.shell_gate()?;
    who.require(Role::User, "the session shell")?;
    let client = ClientId::from_request_parts(&mut parts, &()).await?.0.ok_or(Error::ClientIdRequired)?;
    let Run { command } = run?;
    shell::validate(&command)?;
    let session = gateway.session(&who, &id).await?;
    let client = gateway.bound_client(&who, &session, &client).await?;
    Ok(Json(gateway.run_shell(enabled, &who, &session, &client, &command).await?))
}
