//! Whether a tenant may clone a repository, and with which credentials and limits.

use skillgate_config::{Config, GitUrl};
use skillgate_proto::runner::v1::Checkout;
use skillgate_wire::{ErrorCode, Fault, clock::millis};

use crate::{Environment, Source};

const MAX_REF_BYTES: usize = 256;

impl Environment {
    /// The terms on which the tenant clones `source`, if it may.
    pub fn checkout(
        &self,
        config: &Config,
        tenant: &str,
        source: Source<'_>,
    ) -> Result<Checkout, Fault> {
        let url = GitUrl::parse(source.git).map_err(|problem| {
            Fault::invalid(format!("`source.git` cannot be cloned: {problem}"))
        })?;
        let reference = source.reference.unwrap_or_default().trim();
        // Git would take the others for an option, a range or a refspec.
        let is_special = |sign: char| sign.is_control() || " ~^:?*[\\".contains(sign);
        if reference.starts_with(['-', '+'])
            || reference.contains(is_special)
            || reference.contains("..")
            || reference.contains("@{")
            || reference.len() > MAX_REF_BYTES
        {
            return Err(Fault::invalid(
                "`source.ref` must be the name of a branch, a tag or another ref, or a commit's id",
            ));
        }
        let sources = config.sources_of(tenant).to_vec();
        if !url.is_among(&sources) {
            return Err(not_a_source(&url));
        }
        let credential = |(host, value): (&String, _)| match self.look_up(value) {
            Ok(secret) => Ok((host.clone(), secret.to_string_lossy().trim().to_owned())),
            Err(cause) => {
                let message = format!("the tenant's git credential for {host} has no value");
                Err(Fault::because(ErrorCode::Unavailable, &message, cause))
            }
        };
        let credentials = config.git_credentials_of(tenant).map(credential);
        Ok(Checkout {
            git: url.to_string(),
            r#ref: reference.to_owned(),
            sources,
            credentials: credentials.collect::<Result<_, _>>()?,
            max_mib: config.hosting.max_checkout_mib,
            timeout_millis: millis(config.hosting.clone_timeout),
        })
    }
}

pub fn not_a_source(url: &GitUrl) -> Fault {
    let message = format!("{url} is not among the tenant's `hosting.sources`");
    Fault::new(ErrorCode::Forbidden, message)
}
