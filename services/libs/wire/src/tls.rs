//! Mutual TLS between services.

use std::{sync::Arc, time::Duration};

use rustls::{
    RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    sign::CertifiedKey,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// A caller that has not finished its handshake by then loses its connection.
const ACCEPT_DEADLINE: Duration = Duration::from_secs(5);

/// Which part of `service_tls` cannot be used, and why.
#[derive(Debug, thiserror::Error)]
#[error("cannot use `service_tls.{key}`: {cause}")]
pub struct InvalidTls {
    key: &'static str,
    cause: String,
}

fn invalid(key: &'static str, cause: impl ToString) -> InvalidTls {
    InvalidTls { key, cause: cause.to_string() }
}

/// A service's certificate, which it shows as a server and as a client, and the authority that signs the others'.
#[derive(Clone)]
pub struct ServiceTls {
    identity: Identity,
    authority: Certificate,
    server_name: Option<Arc<str>>,
}

impl ServiceTls {
    /// Each text is PEM. A server's certificate must be for `server_name`, or without one for the host in its URL.
    pub fn new(cert: &str, key: &str, ca: &str, server_name: Option<&str>) -> Result<Self, InvalidTls> {
        let chain = certificates("cert", cert)?;
        let secret = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| invalid("key", "it holds no unencrypted private key in PEM form"))?;
        CertifiedKey::from_der(chain, secret, &aws_lc_rs::default_provider())
            .map_err(|error| invalid("key", format!("it does not fit `service_tls.cert`: {error}")))?;
        for authority in certificates("ca", ca)? {
            RootCertStore::empty().add(authority).map_err(|error| invalid("ca", error))?;
        }
        server_name.map(ServerName::try_from).transpose().map_err(|error| invalid("server_name", error))?;
        Ok(Self {
            identity: Identity::from_pem(cert, key),
            authority: Certificate::from_pem(ca),
            server_name: server_name.map(Arc::from),
        })
    }

    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity.clone())
            .client_ca_root(self.authority.clone())
            .timeout(ACCEPT_DEADLINE)
    }

    pub(crate) fn client(&self, host: &str) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .identity(self.identity.clone())
            .ca_certificate(self.authority.clone())
            .domain_name(self.server_name.as_deref().unwrap_or(host))
    }
}

fn certificates(key: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, InvalidTls> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| invalid(key, error))?;
    if found.is_empty() { Err(invalid(key, "it holds no certificate in PEM form")) } else { Ok(found) }
}
