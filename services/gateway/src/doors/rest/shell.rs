//! The session shell.

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use serde::Deserialize;
use skillgate_wire::Role;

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    #[serde(default)]
    command: String,
}

/// Clients rely on the order of the refusals, so the request is read step by step.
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
