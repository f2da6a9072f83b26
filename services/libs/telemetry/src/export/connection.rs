//! How the exporters reach a collector.

use std::time::Duration;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use tokio::runtime::Handle;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// In PEM form.
pub struct Tls {
    /// In place of the system's.
    pub roots: Option<Vec<u8>>,
    /// The client's certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    pub fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.roots {
            Some(roots) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(roots)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        match self.identity {
            Some((chain, key)) => config.identity(Identity::from_pem(chain, key)),
            None => config,
        }
    }

    fn for_http(self, mut http: reqwest::ClientBuilder) -> reqwest::Result<reqwest::ClientBuilder> {
        if let Some(roots) = self.roots {
            http = http.tls_certs_only(reqwest::Certificate::from_pem_bundle(&roots)?);
        }
        if let Some((chain, key)) = self.identity {
            http = http.identity(reqwest::Identity::from_pem(&[chain, key].join(&b'\n'))?);
        }
        Ok(http)
    }
}

/// The exporters' threads have no runtime, so their requests run on the process's own.
#[derive(Debug)]
pub struct Client {
    http: reqwest::Client,
    runtime: Handle,
}

impl Client {
    pub fn new(tls: Option<Tls>, time_limit: Duration) -> Result<Self, String> {
        // A redirect would carry the collector's headers to another host.
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(time_limit);
        let http = match tls {
            Some(tls) => tls.for_http(http),
            None => Ok(http.tls_certs_only([])),
        };
        let unusable = |error: reqwest::Error| {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!("cannot use the certificates for the collector: {cause}")
        };
        Ok(Self {
            http: http.and_then(|http| http.build()).map_err(unusable)?,
            runtime: Handle::current(),
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let http = self.http.clone();
        let sending = async move { http.send_bytes(request).await };
        self.runtime.spawn(sending).await?
    }
}
