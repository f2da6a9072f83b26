//! `service_tls`: how the services know each other.

use std::path::PathBuf;

use crate::document::Node;
use crate::error::Parsed;
use crate::reader::Reader;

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
        let server_name = fields.optional("server_name", Node::string)?;
        Ok(ServiceTls {
            cert: file("cert")?,
            key: file("key")?,
            ca: file("ca")?,
            server_name,
        })
    }
}
