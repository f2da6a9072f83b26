//! `tls`, the gateway's certificate, and `service_tls`, the mutual TLS between services.

use std::path::PathBuf;

use crate::{Node, Parsed, Reader};

/// Two PEM files, or one that holds both.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    /// The gateway's certificate, then any intermediate ones.
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// The PEM files of mutual TLS. Flags may give some of them, so each may be missing here.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServiceTls {
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    /// The name that a server's certificate must have, in place of the host in its URL.
    pub server_name: Option<String>,
}

impl Reader<'_> {
    pub(super) fn service_tls(&self, node: &Node) -> Parsed<ServiceTls> {
        let fields = node.fields(&["cert", "key", "ca", "server_name"])?;
        let file = |key| fields.optional(key, |node| self.path(node));
        Ok(ServiceTls {
            cert: file("cert")?,
            key: file("key")?,
            ca: file("ca")?,
            server_name: fields.optional("server_name", Node::string)?,
        })
    }

    pub(super) fn tls(&self, node: &Node) -> Parsed<Tls> {
        let fields = node.fields(&["cert", "key"])?;
        let file = |key| fields.required(key, |node| self.path(node));
        Ok(Tls {
            cert: file("cert")?,
            key: file("key")?,
        })
    }
}
