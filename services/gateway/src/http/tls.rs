//! TLS for the gateway's clients. The certificate is reloaded when its files change.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
    time::Duration,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use skillgate_config::Tls as Files;
use skillgate_text::read_text;
use tokio::{
    io::{AsyncWriteExt, sink},
    net::TcpListener,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::stalls::TimedStream;
use crate::error::StartError;

const MAX_FILE_MIB: u64 = 1;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The first byte of every TLS connection.
const HANDSHAKE_RECORD: u8 = 0x16;
const USE_HTTPS: &str =
    r#"{"error":"this port speaks TLS; use an https:// URL","code":"invalid_request"}"#;

pub struct Tls {
    pub certificate: Arc<Certificate>,
    /// Child processes know neither the certificate's name nor its issuer, so they get plain HTTP
    /// on loopback.
    pub plain_address: SocketAddr,
    plain_listener: Mutex<Option<std::net::TcpListener>>,
}

impl Tls {
    pub fn new(files: &Files) -> Result<Self, StartError> {
        let settings = read(files)
            .and_then(|text| settings(files, &text))
            .map_err(StartError::Tls)?;
        let certificate = Arc::new(Certificate {
            files: files.clone(),
            settings: ArcSwap::from_pointee(settings),
        });
        let listen = || {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            Ok(Self {
                certificate,
                plain_address: listener.local_addr()?,
                plain_listener: Mutex::new(Some(listener)),
            })
        };
        listen().map_err(|error: io::Error| {
            StartError::Tls(format!("no loopback port for child processes: {error}"))
        })
    }

    pub fn take_plain_listener(&self) -> io::Result<TcpListener> {
        let listener = self.plain_listener.lock().take();
        TcpListener::from_std(listener.ok_or(io::ErrorKind::AddrInUse)?)
    }
}

pub struct Certificate {
    files: Files,
    settings: ArcSwap<ServerConfig>,
}

impl Certificate {
    pub async fn handshake(
        &self,
        mut connection: TimedStream,
    ) -> io::Result<TlsStream<TimedStream>> {
        if connection.peek().await? == HANDSHAKE_RECORD {
            return TlsAcceptor::from(self.settings.load_full())
                .accept(connection)
                .await;
        }
        let length = USE_HTTPS.len();
        let head = format!(
            "content-type: application/json\r\ncontent-length: {length}\r\nconnection: close"
        );
        connection
            .write_all(format!("HTTP/1.1 400 Bad Request\r\n{head}\r\n\r\n{USE_HTTPS}").as_bytes())
            .await?;
        connection.shutdown().await?;
        // Closing with the request unread would reset the connection, and could lose the answer.
        tokio::io::copy(&mut connection, &mut sink()).await?;
        Err(io::Error::other("the client does not speak TLS"))
    }

    /// Never returns. It compares content, since Kubernetes and certbot renew by swapping links.
    pub async fn follow_files(&self) {
        let mut seen = None;
        loop {
            let files = self.files.clone();
            if let Ok(text) = tokio::task::spawn_blocking(move || read(&files)).await
                && seen.as_ref() != Some(&text)
            {
                match text.clone().and_then(|text| settings(&self.files, &text)) {
                    Ok(settings) => {
                        self.settings.store(Arc::new(settings));
                        if seen.is_some() {
                            tracing::info!("the TLS certificate is renewed");
                        }
                    }
                    Err(cause) => tracing::warn!("keeping the last TLS certificate: {cause}"),
                }
                seen = Some(text);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

#[derive(Clone, PartialEq)]
struct Pem {
    cert: String,
    key: String,
}

fn read(files: &Files) -> Result<Pem, String> {
    let read = |path| {
        read_text(path, MAX_FILE_MIB).map_err(|error| format!("{error} (expected a PEM file)"))
    };
    Ok(Pem {
        cert: read(&files.cert)?,
        key: read(&files.key)?,
    })
}

fn settings(files: &Files, text: &Pem) -> Result<ServerConfig, String> {
    // The parser's own messages quote the file, which may hold a key.
    let unusable = |path: &Path, what: &str, error| match error {
        pem::Error::NoItemsFound => format!("{} holds no {what} in PEM form", path.display()),
        _ => format!("{} is cut short or damaged", path.display()),
    };
    let chain = CertificateDer::pem_slice_iter(text.cert.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .and_then(|chain| {
            if chain.is_empty() {
                Err(pem::Error::NoItemsFound)
            } else {
                Ok(chain)
            }
        })
        .map_err(|error| unusable(&files.cert, "certificate", error))?;
    let cert_file = files.cert.display();
    let key_file = files.key.display();
    let key = PrivateKeyDer::from_pem_slice(text.key.as_bytes()).map_err(|error| {
        if text.key.contains("ENCRYPTED") {
            return format!("{key_file} is encrypted; remove its passphrase with `openssl pkey`");
        }
        unusable(&files.key, "private key", error)
    })?;
    let settings =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let mut settings = settings.map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            format!("{key_file} is not the key of the first certificate in {cert_file}")
        }
        error => format!("{cert_file} with {key_file}: {error}"),
    })?;
    settings.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(settings)
}
