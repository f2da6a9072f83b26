//! `tls`: the certificate that the gateway shows its clients.

use std::path::PathBuf;

use crate::document::Node;
use crate::error::Parsed;
use crate::reader::Reader;

/// Two PEM files, or one that holds both.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tls {
    /// The gateway's certificate, then any intermediate ones.
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Reader<'_> {
    pub(super) fn tls(&self, node: &Node) -> Parsed<Tls> {
        let fields = node.fields(&["cert", "key"])?;
        let file = |key| fields.required(key, |node| self.path(node));
        Ok(Tls {
            cert: file("cert")?,
            key: file("key")?,
        })
    }
}
