//! The flags that name a gateway, and the choice of what a command talks to.

use std::{net::TcpStream, ops::Deref};

use skillgate_agents::settings::Scope;
use skillgate_api::{Client, ClientError, ErrorCode, present};
use skillgate_config::Secret;

use super::Result;
use crate::{
    folder::hooks::{Hooks, Judge},
    local, tokens,
};

const DEFAULT_ADDRESS: &str = "127.0.0.1:4170";

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// Use this machine's own store, and no gateway
    #[arg(long)]
    pub local: bool,
    /// The gateway
    #[arg(long, env = "SKILLGATE_URL", hide_env_values = true)]
    url: Option<String>,
    /// The bearer token; QWEN_SERVER_TOKEN also gives it [default: the one that `init` saved]
    #[arg(long, env = "SKILLGATE_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
}

/// A gateway, or this machine's store behind one that only this process knows.
pub struct Remote {
    client: Client,
    pub is_local: bool,
}

impl RemoteArgs {
    /// For a command that has no such flags, and reads what a hook would.
    pub fn from_environment() -> Self {
        Self {
            local: false,
            url: std::env::var("SKILLGATE_URL").ok(),
            token: std::env::var("SKILLGATE_TOKEN").ok().map(Secret::from),
        }
    }

    /// `None` with `--local`, since the URL may come from the environment.
    pub fn url(&self) -> Option<&str> {
        let url = self.url.as_deref();
        url.filter(|url| !self.local && !url.trim().is_empty())
    }

    pub fn token(&self) -> Option<String> {
        given_token(self.token.as_ref())
    }

    /// Of the gateway that the flags name, or else of the default one.
    pub fn client(&self) -> Result<Client> {
        let default = format!("http://{DEFAULT_ADDRESS}");
        client(self.url().unwrap_or(&default), self.token.as_ref())
    }

    /// Of the gateway that these hooks ask. `None` if they decide by themselves.
    pub fn client_of(&self, hooks: &Hooks) -> Result<Option<Client>> {
        match &hooks.judge {
            Judge::Local => Ok(None),
            Judge::Gateway(None) => self.client().map(Some),
            // A cloned project must not choose where a token goes, so it gets only one saved for its URL.
            Judge::Gateway(Some(url)) if hooks.scope == Scope::Project => {
                with_token(url, None).map(Some)
            }
            Judge::Gateway(Some(url)) => client(url, self.token.as_ref()).map(Some),
        }
    }

    /// The gateway that the flags name, or else the one that governs this folder. `None` means this
    /// machine's store.
    pub fn gateway(&self) -> Result<Option<Client>> {
        if self.local || self.url().is_some() {
            return self.url().map(|_| self.client()).transpose();
        }
        if let Some(hooks) = Hooks::around(&std::env::current_dir()?).first() {
            return self.client_of(hooks);
        }
        // Outside any project, a server that runs comes before what other projects' hooks stored.
        let has_store = local::store_file().is_ok_and(|file| file.exists());
        let means_store =
            has_store && self.token().is_none() && TcpStream::connect(DEFAULT_ADDRESS).is_err();
        (!means_store).then(|| self.client()).transpose()
    }

    pub async fn connect(&self) -> Result<Remote> {
        let (client, is_local) = match self.gateway()? {
            Some(client) => (client, false),
            None => (local::gateway::start().await?.client, true),
        };
        Ok(Remote { client, is_local })
    }
}

impl Remote {
    /// Completes a sentence such as "nothing is granted".
    pub fn place(&self) -> String {
        match self.is_local {
            true => "on this machine".to_owned(),
            false => format!("at {}", self.gateway()),
        }
    }
}

impl Deref for Remote {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub fn client(url: &str, token: Option<&Secret>) -> Result<Client> {
    with_token(url, given_token(token))
}

fn given_token(flag: Option<&Secret>) -> Option<String> {
    let given = flag.map(|token| token.expose().to_owned());
    let tokens = given.into_iter().chain(std::env::var("QWEN_SERVER_TOKEN"));
    tokens
        .filter_map(|token| present(token.trim().to_owned()))
        .next()
}

fn with_token(url: &str, token: Option<String>) -> Result<Client> {
    let token = match token {
        Some(token) => Some(token),
        None => tokens::saved(&Client::public_url_of(url)?)?,
    };
    Ok(Client::new(url, token.as_deref())?)
}

/// How to mend a failure to get a gateway's answer, if its cause tells.
pub fn remedy(error: &ClientError) -> Option<&'static str> {
    Some(match error {
        ClientError::Unreachable { .. } => {
            "start it with `skillgate serve`, or check the URL and your network"
        }
        ClientError::Foreign { .. } => "check the URL, and any proxy in front of the gateway",
        ClientError::InvalidToken
        | ClientError::Refused {
            code: ErrorCode::Unauthorized,
            ..
        } => skillgate_agents::hooks::SAVE_A_TOKEN,
        _ => return None,
    })
}
