//! The traffic between services: its flags, and how it is protected.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use skillgate_config::Config;
use skillgate_gateway::Peers;
use skillgate_text::read_text;
use skillgate_transport::{Dialer, ServiceTls, ServiceToken};
use tokio::net::TcpListener;

use crate::commands::{Failure, Result};

const MAX_PEM_MIB: u64 = 1;

#[derive(Clone, clap::Args)]
pub struct InternalArgs {
    /// For mutual TLS between the services: this one's certificate chain, as a server and as a
    /// client
    #[arg(long, env = "SKILLGATE_SERVICE_TLS_CERT", value_name = "FILE")]
    service_tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "SKILLGATE_SERVICE_TLS_KEY", value_name = "FILE")]
    service_tls_key: Option<PathBuf>,
    /// The authority that signs every service's certificate, and nobody else's
    #[arg(long, env = "SKILLGATE_SERVICE_TLS_CA", value_name = "FILE")]
    service_tls_ca: Option<PathBuf>,
    /// The name that another service's certificate must have [default: the host in its URL]
    #[arg(long, env = "SKILLGATE_SERVICE_TLS_SERVER_NAME", value_name = "NAME")]
    service_tls_server_name: Option<String>,
    /// The port on which a gateway with Redis listens for other gateways [default: that of
    /// --peer-url, or a free one]
    #[arg(long, env = "SKILLGATE_PEER_PORT", value_name = "PORT")]
    peer_port: Option<u16>,
    /// How gateways on other machines reach this one [default: only those on this machine do]
    #[arg(long, env = "SKILLGATE_PEER_URL", value_name = "URL")]
    peer_url: Option<String>,
}

impl InternalArgs {
    pub fn apply(self, config: &mut Config) {
        let text = |flag: Option<String>| flag.filter(|text| !text.trim().is_empty());
        let tls = &mut config.service_tls;
        tls.cert = self.service_tls_cert.or(tls.cert.take());
        tls.key = self.service_tls_key.or(tls.key.take());
        tls.ca = self.service_tls_ca.or(tls.ca.take());
        tls.server_name = text(self.service_tls_server_name).or(tls.server_name.take());
        config.peer_port = self.peer_port.or(config.peer_port);
        config.peer_url = text(self.peer_url).or(config.peer_url.take());
    }
}

/// The credentials that this process presents to other services, and requires of them.
pub struct ServiceAuth {
    pub token: ServiceToken,
    pub tls: Option<ServiceTls>,
    pub is_configured: bool,
}

impl ServiceAuth {
    pub fn new(config: &Config) -> Result<Self> {
        let token = service_token(config)?;
        let tls = service_tls(config)?;
        Ok(Self {
            is_configured: config.service_token.is_some() || tls.is_some(),
            token,
            tls,
        })
    }

    pub fn dialer(&self) -> Dialer {
        Dialer::new(self.token.clone(), self.tls.clone())
    }

    /// An internal service takes the tenant from its caller, so off loopback it must know who
    /// calls.
    pub fn permit_listening(&self, ip: IpAddr) -> Result<()> {
        if ip.is_loopback() || self.is_configured {
            return Ok(());
        }
        Err(format!(
            "refusing to listen on {ip} without --service-token or `service_tls`: this service \
             trusts its callers"
        )
        .into())
    }

    /// Opens a gateway's port for other gateways: on loopback, or on the gateway's own `ip` if
    /// `peer_url` names another host.
    pub async fn listen_for_peers(&self, config: &Config, ip: IpAddr) -> Result<Peers> {
        let unusable = "`peer_url` must look like http://HOST:PORT; https needs `service_tls`";
        let location = config
            .peer_url
            .as_ref()
            .map(|url| self.dialer().locate(url).ok_or(unusable))
            .transpose()?;
        let address = match &location {
            None => SocketAddr::new(Ipv4Addr::LOCALHOST.into(), config.peer_port.unwrap_or(0)),
            Some(location) => {
                let ip = location.ip().filter(IpAddr::is_loopback).unwrap_or(ip);
                SocketAddr::new(ip, config.peer_port.unwrap_or(location.port))
            }
        };
        self.permit_listening(address.ip())
            .map_err(|refusal| format!("`peer_url` is set: {refusal}"))?;
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .map_err(|error| format!("cannot listen on {address}: {error}; see --peer-port"))?;
        let local = format!("http://{}", listener.local_addr()?);
        let url = config
            .peer_url
            .as_ref()
            .map_or(local, |url| url.trim().to_owned());
        Ok(Peers {
            listener,
            url,
            token: self.token.clone(),
            tls: self.tls.clone(),
        })
    }
}

fn service_token(config: &Config) -> Result<ServiceToken> {
    let Some(secret) = &config.service_token else {
        return Ok(ServiceToken::default());
    };
    let token = Some(secret.expose().trim())
        .filter(|token| !token.is_empty())
        .and_then(ServiceToken::new);
    token.ok_or_else(|| "the service token must be one or more visible ASCII characters".into())
}

fn service_tls(config: &Config) -> Result<Option<ServiceTls>> {
    let files = &config.service_tls;
    if *files == skillgate_config::ServiceTls::default() {
        return Ok(None);
    }
    let read = |key: &str, file: &Option<PathBuf>| {
        let missing =
            || format!("mutual TLS also needs `service_tls.{key}`, or --service-tls-{key}");
        Ok::<_, Failure>(read_text(
            file.as_deref().ok_or_else(missing)?,
            MAX_PEM_MIB,
        )?)
    };
    let cert = read("cert", &files.cert)?;
    let key = read("key", &files.key)?;
    let ca = read("ca", &files.ca)?;
    Ok(Some(ServiceTls::new(
        &cert,
        &key,
        &ca,
        files.server_name.as_deref().map(str::trim),
    )?))
}
