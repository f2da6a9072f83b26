//! A gateway on the hooks' store, for as long as one command runs. Commands and the console then
//! read and change this machine's data just as they would a server's.

use std::{net::Ipv4Addr, sync::Arc};

use sha2::{Digest, Sha256};
use skillgate_api::Client;
use skillgate_config::{Config, FILE_NAME, LiveConfig, Role, Tenant, Token};
use skillgate_gateway::{Gateway, Parts, Ticket};
use skillgate_runner::Host;
use skillgate_store::Backend;
use skillgate_transport::always_ready;
use skillgate_wire::DEFAULT_TENANT;
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::{failure::Result, home, in_process};

pub struct Started {
    /// It has the only token, which is random and is saved nowhere.
    pub client: Client,
    /// Gives that token to the first browser that follows it.
    pub link: String,
}

/// It serves until the runtime ends.
pub async fn start() -> Result<Started> {
    let [token, code] = [(); 2].map(|()| Uuid::new_v4().simple().to_string());
    let config = LiveConfig::from(Arc::new(config(&token)?));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let started = Started {
        client: Client::new(&format!("http://{address}"), Some(Arc::new(token.clone())))?,
        link: format!("http://{address}/?code={code}"),
    };
    let gateway = Gateway::new(Parts {
        upstream: in_process::services(&config, std::env::home_dir(), &super::open_store()?),
        config,
        host: Host {
            address,
            workspace: "/".into(),
            home: std::env::home_dir(),
        },
        ready: always_ready(),
        // No agent is hosted here, so it has no events or approvals to share.
        backend: Backend::in_memory()?,
        default_mode: None,
        peers: None,
        ticket: Some(Ticket { code, token }),
    })
    .await?;
    tokio::spawn(gateway.serve(listener, Default::default()));
    Ok(started)
}

fn config(token: &str) -> Result<Config> {
    let file = home::config()?.join(FILE_NAME);
    let own = file.exists().then(|| Config::load(&file)).transpose()?;
    let mut config = Config::for_local_hooks(own.as_ref(), &[], |_| false)?;
    config.own_folders = vec![home::config()?, home::state()?];
    let tokens = vec![Token {
        subject: super::SUBJECT.to_owned(),
        role: Role::Admin,
        groups: Vec::new(),
        sha256: Sha256::digest(token).into(),
    }];
    let tenant = Tenant {
        tokens,
        ..Tenant::default()
    };
    config.tenants.insert(DEFAULT_TENANT.to_owned(), tenant);
    Ok(config)
}
