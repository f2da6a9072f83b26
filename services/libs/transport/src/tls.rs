//! Mutual TLS between services.

use std::{sync::Arc, time::Duration};

use rustls::{
    DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{
        WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, ServerTlsConfig};

/// A caller that has not finished its handshake by then loses its connection.
const ACCEPT_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("cannot use `service_tls.{key}`: {cause}")]
pub struct InvalidTls {
    key: &'static str,
    cause: String,
}

fn invalid(key: &'static str, cause: impl ToString) -> InvalidTls {
    InvalidTls {
        key,
        cause: cause.to_string(),
    }
}

/// A service's certificate, which it shows as a server and as a client, and the authority that
/// signs the others'.
#[derive(Clone)]
pub struct ServiceTls {
    identity: Identity,
    authority: Certificate,
    server_name: Option<Arc<str>>,
    any_service: Arc<AnyService>,
}

impl ServiceTls {
    /// Each text is PEM. A server's certificate must be for `server_name`, or without one for the
    /// host in its URL.
    pub fn new(
        cert: &str,
        key: &str,
        ca: &str,
        server_name: Option<&str>,
    ) -> Result<Self, InvalidTls> {
        let chain = certificates("cert", cert)?;
        let secret = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|_| invalid("key", "it holds no unencrypted private key in PEM form"))?;
        CertifiedKey::from_der(chain, secret, &aws_lc_rs::default_provider()).map_err(|error| {
            invalid(
                "key",
                format!("it does not fit `service_tls.cert`: {error}"),
            )
        })?;
        let mut roots = RootCertStore::empty();
        for authority in certificates("ca", ca)? {
            roots.add(authority).map_err(|error| invalid("ca", error))?;
        }
        server_name
            .map(ServerName::try_from)
            .transpose()
            .map_err(|error| invalid("server_name", error))?;
        Ok(Self {
            identity: Identity::from_pem(cert, key),
            authority: Certificate::from_pem(ca),
            server_name: server_name.map(Arc::from),
            any_service: Arc::new(AnyService {
                roots,
                algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
            }),
        })
    }

    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity.clone())
            .client_ca_root(self.authority.clone())
            .timeout(ACCEPT_DEADLINE)
    }

    /// Without a `host`, the server may be any that the authority has certified.
    pub(crate) fn secure(
        &self,
        endpoint: Endpoint,
        host: Option<&str>,
        deadline: Duration,
    ) -> Option<Endpoint> {
        let client = ClientTlsConfig::new()
            .identity(self.identity.clone())
            .timeout(deadline);
        let Some(host) = host else {
            return endpoint
                .tls_config_with_verifier(client, self.any_service.clone())
                .ok();
        };
        let name = self.server_name.as_deref().unwrap_or(host);
        endpoint
            .tls_config(
                client
                    .ca_certificate(self.authority.clone())
                    .domain_name(name),
            )
            .ok()
    }
}

/// Verifies a server's certificate except for its name, since a pod's address is unknown when the
/// certificate is issued. This loses nothing: any certificate of the authority may call every
/// service.
#[derive(Debug)]
struct AnyService {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyService {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let cert = ParsedCertificate::try_from(cert)?;
        verify_server_cert_signed_by_trust_anchor(
            &cert,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        )?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, cert, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, cert, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn certificates(key: &'static str, pem: &str) -> Result<Vec<CertificateDer<'static>>, InvalidTls> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| invalid(key, error))?;
    if found.is_empty() {
        Err(invalid(key, "it holds no certificate in PEM form"))
    } else {
        Ok(found)
    }
}
