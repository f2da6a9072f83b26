//! The flags of the commands that talk to a running gateway.

use skillgate_api::{Client, ClientError};
use skillgate_config::Secret;

const DEFAULT_URL: &str = "http://127.0.0.1:4170";

#[derive(clap::Args)]
pub struct RemoteArgs {
    /// The gateway
    #[arg(long, env = "SKILLGATE_URL", default_value = DEFAULT_URL, hide_env_values = true)]
    url: String,
    /// The bearer token; QWEN_SERVER_TOKEN also gives it
    #[arg(long, env = "SKILLGATE_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
}

impl RemoteArgs {
    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn client(&self) -> Result<Client, ClientError> {
        client(&self.url, self.token.as_ref())
    }
}

pub fn client(url: &str, token: Option<&Secret>) -> Result<Client, ClientError> {
    let given = token.map(|token| token.expose().to_owned());
    let mut tokens = given.into_iter().chain(std::env::var("QWEN_SERVER_TOKEN"));
    Client::new(
        url,
        tokens.find(|token| !token.trim().is_empty()).as_deref(),
    )
}

/// The gateway's URL without credentials or a query, so that it is safe to save in a file.
pub fn url_unless_default(client: &Client) -> Option<String> {
    let url = client.gateway() + client.url().path().trim_end_matches('/');
    (url != DEFAULT_URL).then_some(url)
}
