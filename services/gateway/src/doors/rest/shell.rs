//! The session shell.

use axum::{extract::FromRequestParts, http::request::Parts};
use skillgate_text::json::{JsonError, parse_object};
use skillgate_wire::Role;

use super::*;
use crate::hosted::shell;

/// Run a command that a person typed, in a hosted session.
///
/// The session shell must be enabled, and the caller must send its client id.
// Clients rely on the order of the errors, so the request is validated step by step.
#[utoipa::path(post, path = "/session/{id}/shell", tag = "agents", params(ClientId),
    request_body = ShellCommand,
    responses((status = 200, description = "The exit code and the output", body = ShellResult)))]
pub async fn run_shell(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    mut parts: Parts,
    Bytes(body): Bytes,
) -> Result<Json<ShellResult>> {
    let parsed = match parse_object::<ShellCommand>(&body) {
        Err(malformed @ JsonError::Syntax(_)) => return Err(malformed.into()),
        parsed => parsed,
    };
    let enabled = app.shell.gate()?;
    who.require(Role::User, "the session shell")?;
    let ClientId(client) = ClientId::from_request_parts(&mut parts, &()).await?;
    let client = client.ok_or(Error::ClientIdRequired)?;
    let ShellCommand { command } = parsed?;
    shell::validate(&command)?;
    let session = app.core.session(&who, &id).await?;
    let client = app.live.clients.require(&who, &session, &client).await?;
    let running = app.shell.run(enabled, &who, &session, &client, &command);
    Ok(Json(running.await?))
}
