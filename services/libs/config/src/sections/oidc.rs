//! `oidc`: whose JWTs are credentials, and which of their claims say who calls.

use std::{collections::BTreeMap, time::Duration};

use url::{Host, Url};

use super::tenants::{self, ROLES};
use crate::{Node, Parsed, Role};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Oidc {
    /// Compared with `iss` exactly.
    pub issuer: String,
    /// A token's `aud` must name one of these.
    pub audience: Vec<String>,
    /// `None` takes it from the issuer's discovery document.
    pub jwks_url: Option<String>,
    pub jwks_refresh: Duration,
    pub claims: Claims,
    /// The tenant of every token, for a provider that has no tenant claim.
    pub tenant: Option<String>,
    /// The role that each value of the role claim gives. If this is empty, the roles' own names do.
    pub roles: BTreeMap<String, Role>,
    /// The role of a token that names none. Without it, such a token is refused.
    pub default_role: Option<Role>,
    /// Whether the tenant claim may name the operator's own tenant.
    pub allow_default_tenant: bool,
}

/// Each is a claim's name, or names joined by dots for a claim inside another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claims {
    pub tenant: String,
    pub subject: String,
    pub role: String,
}

impl Default for Claims {
    fn default() -> Self {
        Self {
            tenant: "tenant".to_owned(),
            subject: "sub".to_owned(),
            role: "role".to_owned(),
        }
    }
}

impl Oidc {
    pub fn new(issuer: String, audience: Vec<String>) -> Self {
        Self {
            issuer,
            audience,
            jwks_url: None,
            jwks_refresh: Duration::from_secs(5 * 60),
            claims: Claims::default(),
            tenant: None,
            roles: BTreeMap::new(),
            default_role: None,
            allow_default_tenant: false,
        }
    }

    /// The URL of the keys or of the discovery document, and whether it is plain HTTP to another
    /// machine, where the keys could be forged.
    pub fn key_source(&self) -> Result<(Url, bool), &'static str> {
        let discovery = || {
            format!(
                "{}/.well-known/openid-configuration",
                self.issuer.trim_end_matches('/')
            )
        };
        let url = Url::parse(&self.jwks_url.clone().unwrap_or_else(discovery)).ok();
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(match self.jwks_url {
                Some(_) => "`jwks_url` must be an https:// or http:// URL",
                None => "`issuer` must be an https:// or http:// URL, unless `jwks_url` is set",
            })?;
        let is_local = match url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let is_exposed = url.scheme() == "http" && !is_local;
        Ok((url, is_exposed))
    }
}

pub fn oidc(node: &Node) -> Parsed<Oidc> {
    let fields = node.fields(&[
        "issuer",
        "audience",
        "jwks_url",
        "jwks_refresh",
        "claims",
        "tenant",
        "roles",
        "default_role",
        "allow_default_tenant",
    ])?;
    let base = Oidc::new(
        fields.required("issuer", Node::literal)?,
        fields.required("audience", audience)?,
    );
    let oidc = Oidc {
        jwks_url: fields.optional("jwks_url", Node::literal)?,
        jwks_refresh: fields.or("jwks_refresh", base.jwks_refresh, Node::duration)?,
        claims: fields.or_default("claims", claims)?,
        tenant: fields.optional("tenant", tenants::name)?,
        roles: fields.or_default("roles", roles)?,
        default_role: fields.optional("default_role", |node| node.choice(&ROLES))?,
        allow_default_tenant: fields.or_default("allow_default_tenant", Node::flag)?,
        ..base
    };
    if let (Some(_), Some(claim)) = (&oidc.tenant, node.lookup("claims.tenant")?) {
        return Err(claim
            .problem("`oidc.tenant` already puts every token in one tenant; keep one of the two"));
    }
    if !oidc.issuer.is_empty() {
        oidc.key_source().map_err(|reason| node.problem(reason))?;
    }
    Ok(oidc)
}

fn audience(node: &Node) -> Parsed<Vec<String>> {
    node.items()
        .next()
        .ok_or_else(|| node.problem("must not be empty"))?;
    node.list(Node::literal)
}

fn claims(node: &Node) -> Parsed<Claims> {
    let fields = node.fields(&["tenant", "subject", "role"])?;
    let defaults = Claims::default();
    Ok(Claims {
        tenant: fields.or("tenant", defaults.tenant, Node::string)?,
        subject: fields.or("subject", defaults.subject, Node::string)?,
        role: fields.or("role", defaults.role, Node::string)?,
    })
}

fn roles(node: &Node) -> Parsed<BTreeMap<String, Role>> {
    let fields = node.fields(&ROLES.map(|(name, _)| name))?;
    let mut roles = BTreeMap::new();
    for (name, role) in ROLES {
        for value in fields.list(name, Node::string)? {
            roles.insert(value, role);
        }
    }
    if roles.is_empty() {
        return Err(node.problem("list the claim's values under `admin`, `user` or `agent`"));
    }
    Ok(roles)
}
