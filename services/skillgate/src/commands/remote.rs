//! The flags that name a gateway, and the choice of what a command talks to.

use std::{net::TcpStream, ops::Deref, sync::Arc};

use skillgate_agents::settings::Scope;
use skillgate_api::{Client, ClientError, ErrorCode, Tokens};

use super::Result;
use crate::{
    folder::hooks::{Hooks, Judge},
    local, tokens,
    tokens::TokenArgs,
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
    #[command(flatten)]
    pub token: TokenArgs,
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
            token: TokenArgs::from_environment(),
        }
    }

    /// `None` with `--local`, since the URL may come from the environment.
    pub fn url(&self) -> Option<&str> {
        let url = self.url.as_deref();
        url.filter(|url| !self.local && !url.trim().is_empty())
    }

    /// As [`Self::url`], or else the gateway of the last login.
    pub fn url_or_login(&self) -> Option<String> {
        let of_login = || tokens::login::gateway().filter(|_| !self.local);
        self.url().map(str::to_owned).or_else(of_login)
    }

    /// Of the gateway that the flags or a login name, or else of the default one.
    pub fn client(&self) -> Result<Client> {
        let default = || format!("http://{DEFAULT_ADDRESS}");
        client(&self.url_or_login().unwrap_or_else(default), &self.token)
    }

    /// Of the gateway that these hooks ask. `None` if they decide by themselves.
    pub fn client_of(&self, hooks: &Hooks) -> Result<Option<Client>> {
        match &hooks.judge {
            Judge::Local => Ok(None),
            Judge::Gateway(None) => self.client().map(Some),
            // A cloned project must not choose where a token goes, so it gets only one saved for its URL.
            Judge::Gateway(Some(url)) if hooks.scope == Scope::Project => {
                with_tokens(url, None).map(Some)
            }
            Judge::Gateway(Some(url)) => client(url, &self.token).map(Some),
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
        let means_store = has_store
            && self.token.tokens().is_none()
            && self.url_or_login().is_none()
            && TcpStream::connect(DEFAULT_ADDRESS).is_err();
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
    /// Fails with `why` if the folder's hooks decide by themselves.
    pub fn require_gateway(&self, why: &str) -> Result<()> {
        match self.is_local {
            true => Err(format!("{why}; name a gateway with --url").into()),
            false => Ok(()),
        }
    }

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

pub fn client(url: &str, token: &TokenArgs) -> Result<Client> {
    with_tokens(url, token.tokens())
}

fn with_tokens(url: &str, given: Option<Arc<dyn Tokens>>) -> Result<Client> {
    let tokens = match given {
        Some(given) => Some(given),
        None => tokens::saved(&Client::public_url_of(url)?)?,
    };
    Ok(Client::new(url, tokens)?)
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
