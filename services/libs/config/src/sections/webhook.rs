//! `approval_webhook`: where requests for a policy's approvers are announced.

use skillgate_text::read_text;
use url::Url;

use crate::{Fields, Node, Parsed, Reader, Secret};

const MAX_FILE_MIB: u64 = 1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Webhook {
    /// Slack's is a credential.
    pub url: Secret,
    /// Signs each message.
    pub secret: Secret,
}

impl Reader<'_> {
    pub(super) fn webhook(&self, node: &Node) -> Parsed<Webhook> {
        let fields = node.fields(&["url", "url_file", "secret", "secret_file"])?;
        let url = self.written_or_in_file(node, &fields, "url")?;
        if !Url::parse(url.expose()).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            return Err(node.problem("`url` must be an https:// or http:// URL"));
        }
        let secret = self.written_or_in_file(node, &fields, "secret")?;
        Ok(Webhook { url, secret })
    }

    fn written_or_in_file(&self, node: &Node, fields: &Fields<'_>, key: &str) -> Parsed<Secret> {
        match (fields.get(key), fields.get(&format!("{key}_file"))) {
            (Some(written), None) => written.secret(),
            (None, Some(file)) => match read_text(&self.path(file)?, MAX_FILE_MIB) {
                Ok(text) if text.trim().is_empty() => Err(file.problem("that file is empty")),
                Ok(text) => Ok(text.trim().to_owned().into()),
                Err(error) => Err(file.problem(error.to_string())),
            },
            _ => Err(node.problem(format!("give either `{key}` or `{key}_file`"))),
        }
    }
}
