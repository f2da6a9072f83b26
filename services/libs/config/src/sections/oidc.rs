//! `oidc`: whose JWTs are credentials, and which of their claims say who calls.

use std::{collections::BTreeMap, time::Duration};

use url::{Host, Url};

use super::tenants::{self, ROLES};
use crate::{Node, Parsed, Role};

/// In Entra ID's issuer for many organisations, it stands for each token's `tid`.
pub const TENANT_ID: &str = "{tenantid}";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Oidc {
    /// Compared with `iss` exactly, unless it is a [template](Self::issuer_template).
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
    /// The only groups that count. If there is none, all do.
    pub groups: Vec<String>,
    pub login: Login,
}

/// How `skillgate login` and the console sign in. None of it is secret.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Login {
    /// A public client of the provider. `None` means the first audience.
    pub client_id: Option<String>,
    /// For a provider that keeps browsers' clients apart. `None` means the same client.
    pub console_client_id: Option<String>,
    /// Where the provider's token endpoint is, if not at the issuer's origin.
    pub console_origins: Vec<String>,
    pub scopes: Vec<String>,
    /// More parameters for the provider, such as Auth0's `audience`.
    pub parameters: BTreeMap<String, String>,
}

/// Each is a claim's name, or names joined by dots for a claim inside another.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claims {
    pub tenant: String,
    pub subject: String,
    pub role: String,
    pub groups: String,
}

impl Default for Claims {
    fn default() -> Self {
        Self {
            tenant: "tenant".to_owned(),
            subject: "sub".to_owned(),
            role: "role".to_owned(),
            groups: "groups".to_owned(),
        }
    }
}

impl Oidc {
    pub fn new(issuer: String, audience: Vec<String>) -> Self {
        let mut oidc = Self {
            issuer,
            audience,
            jwks_url: None,
            jwks_refresh: Duration::from_secs(5 * 60),
            claims: Claims::default(),
            tenant: None,
            roles: BTreeMap::new(),
            default_role: None,
            allow_default_tenant: false,
            groups: Vec::new(),
            login: Login::default(),
        };
        if oidc.issuer_template().is_some() {
            "tid".clone_into(&mut oidc.claims.tenant);
        }
        oidc
    }

    /// For Entra ID's issuer for many organisations: what its discovery document calls it.
    pub fn issuer_template(&self) -> Option<String> {
        let (start, tenant) = self
            .issuer
            .strip_suffix("/v2.0")
            .unwrap_or_default()
            .rsplit_once('/')
            .unwrap_or_default();
        match tenant {
            "common" | "organizations" => Some(format!("{start}/{TENANT_ID}/v2.0")),
            _ => Some(self.issuer.clone()).filter(|issuer| issuer.contains(TENANT_ID)),
        }
    }

    /// The URL below which the discovery document is.
    pub fn authority(&self) -> String {
        self.issuer.replace(TENANT_ID, "common")
    }

    /// The origins that the console may call to sign in.
    pub fn login_origins(&self) -> Vec<String> {
        let issuer = origin_of(&self.authority());
        issuer
            .into_iter()
            .chain(self.login.console_origins.clone())
            .collect()
    }

    /// The URL of the keys or of the discovery document, and whether it is plain HTTP to another
    /// machine, where the keys could be forged.
    pub fn key_source(&self) -> Result<(Url, bool), &'static str> {
        let discovery = || {
            format!(
                "{}/.well-known/openid-configuration",
                self.authority().trim_end_matches('/')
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
        "groups",
        "login",
    ])?;
    let base = Oidc::new(
        fields.required("issuer", Node::literal)?,
        fields.required("audience", audience)?,
    );
    let oidc = Oidc {
        jwks_url: fields.optional("jwks_url", Node::literal)?,
        jwks_refresh: fields.or("jwks_refresh", base.jwks_refresh, Node::duration)?,
        claims: fields
            .optional("claims", |node| claims(node, base.claims.clone()))?
            .unwrap_or_else(|| base.claims.clone()),
        groups: fields.list("groups", Node::string)?,
        login: fields.or_default("login", login)?,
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
    if oidc.issuer_template().is_some() && (oidc.tenant.is_some() || oidc.claims.tenant != "tid") {
        return Err(node.problem(
            "any organisation can get this issuer's tokens, so the tenant must come from the claim \
             `tid`; for one organisation, put its id in `issuer`",
        ));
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

/// It becomes part of a header, so a host with any other character has none.
fn origin_of(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let origin = url.origin().ascii_serialization();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/[]".contains(c);
    (matches!(url.scheme(), "http" | "https") && origin.chars().all(is_plain)).then_some(origin)
}

fn origin(node: &Node) -> Parsed<String> {
    origin_of(&node.literal()?).ok_or_else(|| node.problem("must be an https:// or http:// URL"))
}

fn login(node: &Node) -> Parsed<Login> {
    let fields = node.fields(&[
        "client_id",
        "console_client_id",
        "console_origins",
        "scopes",
        "parameters",
    ])?;
    let scopes = fields.list("scopes", Node::string)?.join(" ");
    Ok(Login {
        client_id: fields.optional("client_id", Node::literal)?,
        console_client_id: fields.optional("console_client_id", Node::literal)?,
        console_origins: fields.list("console_origins", origin)?,
        scopes: scopes.split_whitespace().map(str::to_owned).collect(),
        parameters: fields.or_default("parameters", |node| {
            node.each(|member| Ok((member.name.to_string(), member.node.literal()?)))
        })?,
    })
}

fn claims(node: &Node, defaults: Claims) -> Parsed<Claims> {
    let fields = node.fields(&["tenant", "subject", "role", "groups"])?;
    Ok(Claims {
        tenant: fields.or("tenant", defaults.tenant, Node::string)?,
        subject: fields.or("subject", defaults.subject, Node::string)?,
        role: fields.or("role", defaults.role, Node::string)?,
        groups: fields.or("groups", defaults.groups, Node::string)?,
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
