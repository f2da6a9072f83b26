//! `skillgate login` and `skillgate logout`.

use std::{process::ExitCode, sync::Arc};

use skillgate_api::{Client, ClientError, ErrorCode, Me};

use super::{Outcome, runtime};
use crate::{
    failure::Result,
    terminal,
    terminal::{GOOD, STRONG, visible},
    tokens::{
        FIXED, Lock, login,
        login::{LOGINS, Login},
        provider::{Issued, Provider, discover},
    },
};

/// Asked for beside `openid` and `offline_access`, where the provider has them.
const USEFUL_SCOPES: [&str; 3] = ["profile", "email", "groups"];

#[derive(clap::Args)]
pub struct Args {
    /// The gateway [default: that of your last login]
    #[arg(env = "SKILLGATE_URL", hide_env_values = true)]
    url: Option<String>,
    /// The provider's public client [default: the one that the gateway names]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// The gateway [default: that of your last login]
    #[arg(env = "SKILLGATE_URL", hide_env_values = true)]
    url: Option<String>,
}

fn gateway(given: Option<String>) -> Result<Option<String>> {
    let url = given
        .filter(|url| !url.trim().is_empty())
        .or_else(login::gateway);
    Ok(url.as_deref().map(Client::public_url_of).transpose()?)
}

pub fn run(args: Args) -> Outcome {
    let url = gateway(args.url)?
        .ok_or("name the gateway, as in `skillgate login https://skillgate.example.com`")?;
    let (login, me) = runtime()?.block_on(sign_in(&url, args.client_id))?;
    if login.refresh_token.is_none() {
        terminal::warn(
            "the identity provider gave no refresh token, so this login ends when its token does; \
             the client needs the refresh grant and the scope `offline_access`",
        );
    }
    LOGINS.set(&Lock::wait()?, &url, Some(login))?;
    let role = serde_json::to_value(&me.role)?;
    let mut who = format!(
        "{}, {} of {}",
        me.subject,
        role.as_str().unwrap_or_default(),
        me.tenant
    );
    if !me.groups.is_empty() {
        who += &format!(", in {}", me.groups.join(", "));
    }
    terminal::print(&format!(
        "{GOOD}signed in{GOOD:#} to {url} as {}\n`skillgate init AGENT` now puts an agent under this gateway.\n",
        visible(&who)
    ))?;
    Ok(ExitCode::SUCCESS)
}

async fn sign_in(url: &str, client_id: Option<String>) -> Result<(Login, Me)> {
    let resource = match Client::new(url, None)?.protected_resource().await {
        Err(ClientError::Refused { code, .. }) if code.status() == 404 => {
            let advice =
                format!("save a token with `skillgate init AGENT --url {url} --token TOKEN`");
            return Err(
                format!("{url} is not a gateway's own URL, or the gateway has no `oidc` provider; with none, {advice}").into(),
            );
        }
        found => found?,
    };
    let issuer = resource
        .authorization_servers
        .first()
        .ok_or("the gateway names no issuer")?;
    let found = discover(issuer).await?;
    let no_device_flow =
        || format!("{issuer} does not offer OAuth's device flow; enable it for the client");
    let device_endpoint = found
        .device_authorization_endpoint
        .ok_or_else(no_device_flow)?;
    let mut settings = resource.skillgate_login;
    if settings.scopes.is_empty() {
        let useful = USEFUL_SCOPES
            .into_iter()
            .filter(|scope| found.scopes_supported.iter().any(|it| it == scope));
        settings.scopes = ["openid", "offline_access"]
            .into_iter()
            .chain(useful)
            .map(str::to_owned)
            .collect();
    }
    let provider = Provider {
        client_id: client_id.unwrap_or(settings.client_id),
        token_endpoint: found.token_endpoint,
        revocation_endpoint: found.revocation_endpoint,
        parameters: settings.parameters,
    };
    let issued = provider.sign_in(device_endpoint, settings.scopes, |code| {
        let whole = code
            .verification_uri_complete()
            .map(|it| it.secret().as_str());
        terminal::print(&format!(
            "Open {STRONG}{}{STRONG:#} and confirm the code {STRONG}{}{STRONG:#}\n",
            visible(whole.unwrap_or(code.verification_uri())),
            visible(code.user_code().secret())
        ))
    });
    accepted(url, &provider, &issued.await?).await
}

/// Some providers' access tokens are not JWTs, or are for themselves. The ID token then serves.
async fn accepted(url: &str, provider: &Provider, issued: &Issued) -> Result<(Login, Me)> {
    let mut refusals = Vec::new();
    for (uses_id_token, kind) in [(false, "access token"), (true, "ID token")] {
        let Some(login) = Login::new(provider.clone(), issued, uses_id_token) else {
            continue;
        };
        match Client::new(url, Some(Arc::new(login.token.clone())))?
            .caller()
            .await
        {
            Err(ClientError::Refused {
                code: ErrorCode::Unauthorized,
                error,
            }) => {
                refusals.push(format!("the {kind} ({error})"));
            }
            answer => return Ok((login, answer?)),
        }
    }
    Err(format!(
        "you signed in, but the gateway refuses {}",
        refusals.join(" and ")
    )
    .into())
}

pub fn logout(args: LogoutArgs) -> Outcome {
    let Some(url) = gateway(args.url)? else {
        terminal::print("you are not signed in to any gateway\n")?;
        return Ok(ExitCode::SUCCESS);
    };
    let lock = Lock::wait()?;
    let (login, token) = (
        LOGINS.set(&lock, &url, None)?,
        FIXED.set(&lock, &url, None)?,
    );
    drop(lock);
    if let Some(Login {
        provider,
        refresh_token: Some(token),
        ..
    }) = &login
        && let Err(cause) = runtime()?.block_on(provider.revoke(token))
    {
        terminal::warn(&format!(
            "the login is deleted here, but the provider did not revoke it: {cause}"
        ));
    }
    terminal::print(&match login.is_some() || token.is_some() {
        true => {
            format!("{GOOD}signed out{GOOD:#} of {url}. Hooks that ask it now block every call.\n")
        }
        false => format!("you are not signed in to {url}\n"),
    })?;
    Ok(ExitCode::SUCCESS)
}
