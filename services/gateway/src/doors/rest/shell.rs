//! The session shell.

use axum::{extract::FromRequestParts, http::request::Parts};
use skillgate_text::json::{JsonError, parse_object};
use skillgate_wire::Role;

use super::{clients::ClientId, *};
use crate::hosted::shell;

/// Run a command that a person typed, in a hosted session.
///
/// The gateway must have the session shell on, and the caller must send its client id.
// Clients rely on the order of the refusals, so the request is read step by step.
#[utoipa::path(post, path = "/session/{id}/shell", tag = "agents", params(ClientId), request_body = ShellCommand,
    responses((status = 200, description = "How it ended", body = ShellResult)))]
pub async fn run_shell(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    mut parts: Parts,
    Bytes(body): Bytes,
) -> Result<Json<ShellResult>, Error> {
    let run = match parse_object::<ShellCommand>(&body) {
        Err(malformed @ JsonError::Syntax(_)) => return Err(malformed.into()),
        run => run,
    };
    let enabled = app.shell.gate()?;
    who.require(Role::User, "the session shell")?;
    let client = ClientId::from_request_parts(&mut parts, &())
        .await?
        .0
        .ok_or(Error::ClientIdRequired)?;
    let ShellCommand { command } = run?;
    shell::validate(&command)?;
    let session = app.core.session(&who, &id).await?;
    let client = app.live.clients.require(&who, &session, &client).await?;
    Ok(Json(
        app.shell
            .run(enabled, &who, &session, &client, &command)
            .await?,
    ))
}
