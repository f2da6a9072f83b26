//! The flags of `serve` that say whose JWTs are credentials, and where their tenants work.

use std::path::PathBuf;

use skillgate_config::{Config, Oidc};

use super::args::non_blank;
use crate::commands::Result;

#[derive(Clone, clap::Args)]
pub struct IdentityArgs {
    /// Accept the JWTs of this OpenID Connect issuer
    #[arg(long, env = "SKILLGATE_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The audience that a JWT must name; repeat it, or separate them with commas
    #[arg(
        long,
        env = "SKILLGATE_OIDC_AUDIENCE",
        value_name = "NAME",
        value_delimiter = ','
    )]
    oidc_audience: Vec<String>,
    /// Where the issuer's keys are [default: where its discovery document says]
    #[arg(long, env = "SKILLGATE_OIDC_JWKS_URL", value_name = "URL")]
    oidc_jwks_url: Option<String>,
    /// The folder in which each tenant with no `workspace` gets one
    #[arg(long, env = "SKILLGATE_TENANT_WORKSPACES", value_name = "DIR")]
    tenant_workspaces: Option<PathBuf>,
}

impl IdentityArgs {
    pub fn apply(self, config: &mut Config) -> Result<()> {
        if let Some(folder) = self.tenant_workspaces {
            config.tenant_workspaces = Some(std::path::absolute(folder)?);
        }
        let issuer = self.oidc_issuer.and_then(non_blank);
        let jwks_url = self.oidc_jwks_url.and_then(non_blank);
        let audience: Vec<_> = self
            .oidc_audience
            .into_iter()
            .filter_map(non_blank)
            .collect();
        if issuer.is_none() && jwks_url.is_none() && audience.is_empty() {
            return Ok(());
        }
        let oidc = config
            .oidc
            .get_or_insert_with(|| Oidc::new(String::new(), Vec::new()));
        oidc.issuer = issuer.unwrap_or_else(|| oidc.issuer.clone());
        oidc.jwks_url = jwks_url.or(oidc.jwks_url.take());
        if !audience.is_empty() {
            oidc.audience = audience;
        }
        if oidc.issuer.is_empty() || oidc.audience.is_empty() {
            return Err("OIDC needs both --oidc-issuer and --oidc-audience".into());
        }
        Ok(())
    }
}
