//! Parses services' URLs and connects to them.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use tonic::transport::{Channel, Endpoint, Uri};

use crate::{ServiceTls, ServiceToken};

/// For the connection, and again for its TLS handshake.
const CONNECT_DEADLINE: Duration = Duration::from_millis(800);

/// A connection whose peer does not answer a ping within this is dropped, which fails its calls.
const PING_DEADLINE: Duration = Duration::from_secs(1);

/// Gives all the addresses that a host name has now.
pub type Resolver =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

/// The token, TLS settings and resolver for connections to other services.
#[derive(Clone)]
pub struct Dialer {
    pub(super) token: ServiceToken,
    tls: Option<ServiceTls>,
    pub(super) resolver: Resolver,
}

#[derive(Clone)]
pub struct Location {
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Dialer {
    /// Host names go to the system's resolver.
    pub fn new(token: ServiceToken, tls: Option<ServiceTls>) -> Self {
        let resolver: Resolver = Arc::new(|host| {
            Box::pin(async move {
                Ok(tokio::net::lookup_host((host, 0))
                    .await?
                    .map(|found| found.ip())
                    .collect())
            })
        });
        Self {
            token,
            tls,
            resolver,
        }
    }

    pub fn with_resolver(self, resolver: Resolver) -> Self {
        Self { resolver, ..self }
    }

    /// `None` if `url` cannot be used. With TLS, `http` means TLS too, so that turning it on
    /// changes no URL.
    pub fn locate(&self, url: &str) -> Option<Location> {
        let uri: Uri = url.trim().parse().ok()?;
        let authority = uri
            .authority()
            .filter(|authority| !authority.as_str().contains('@'))?;
        let usual_port = match uri.scheme_str()? {
            "http" => 80,
            "https" if self.tls.is_some() => 443,
            _ => return None,
        };
        let port = if authority.as_str() == authority.host() {
            usual_port
        } else {
            authority.port_u16()?
        };
        let location = Location {
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port,
        };
        self.endpoint(Some(&location.host), authority.as_str())
            .filter(|_| !location.host.is_empty())
            .map(|_| location)
    }

    /// Connects to `address` on first use. With TLS, the certificate there must be for `host`, if
    /// one is given.
    pub fn channel(&self, host: Option<&str>, address: &str) -> Option<Channel> {
        Some(self.endpoint(host, address)?.connect_lazy())
    }

    fn endpoint(&self, host: Option<&str>, address: &str) -> Option<Endpoint> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .ok()?
            .connect_timeout(CONNECT_DEADLINE)
            .http2_keep_alive_interval(PING_DEADLINE)
            .keep_alive_timeout(PING_DEADLINE);
        match &self.tls {
            Some(tls) => tls.secure(endpoint, host, CONNECT_DEADLINE),
            None => Some(endpoint),
        }
    }
}

impl Location {
    /// `None` for a host name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    pub(super) fn address(&self) -> String {
        let named = || format!("{}:{}", self.host, self.port);
        self.ip()
            .map_or_else(named, |ip| SocketAddr::new(ip, self.port).to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_host_and_a_port() {
        let address = |url| {
            Dialer::new(ServiceToken::default(), None)
                .locate(url)
                .map(|found| found.address())
        };
        assert_eq!(
            address(" http://policy:4171/ ").as_deref(),
            Some("policy:4171")
        );
        assert_eq!(address("http://[::1]:4171").as_deref(), Some("[::1]:4171"));
        assert_eq!(address("http://policy").as_deref(), Some("policy:80"));
        for url in [
            "policy:4171",
            "https://policy:4171",
            "http://a:b@policy:4171",
            "http://policy:99999",
            "http://:1",
        ] {
            assert_eq!(address(url), None, "{url}");
        }
    }
}
