//! `tenants`: who may call, and the rules that each adds.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use skillgate_engine::{Entry, Mode, Source};

use crate::{Node, Parsed, Reader, RuleOrigin};

pub const MAX_SUBJECT_BYTES: usize = 256;
pub const ROLES: [(&str, Role); 3] = [
    ("agent", Role::Agent),
    ("user", Role::User),
    ("admin", Role::Admin),
];

#[derive(Debug, Clone, Default)]
pub struct Tenant {
    pub workspace: Option<PathBuf>,
    /// Added to the top-level rules.
    pub rules: Vec<Entry>,
    /// One for each of `rules`.
    pub rule_origins: Vec<RuleOrigin>,
    pub policies: Vec<crate::Policy>,
    /// Its own rules and policies are judged and logged, and have no effect.
    pub shadow: bool,
    /// The allow rules that clients send, such as those of an agent's settings, do not count.
    pub refuses_local_allows: bool,
    pub approval_webhook: Option<crate::Webhook>,
    /// Never above the top-level `max_approval_mode`.
    pub max_approval_mode: Option<Mode>,
    pub tokens: Vec<Token>,
    /// Variables for its agents, such as its own model key.
    pub env: BTreeMap<String, crate::EnvValue>,
    /// The names and patterns of the gateway's variables that its processes may be given.
    pub shared_env: Vec<String>,
    /// The only agents that its sessions may use. If there is none, they may use all.
    pub agents: Vec<String>,
    pub limits: crate::Limits,
    pub cloning: crate::Cloning,
}

/// A credential, known only by its digest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Token {
    pub subject: String,
    pub role: Role,
    pub groups: Vec<String>,
    pub sha256: [u8; 32],
}

/// Each role may do all that the ones before it may.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    #[default]
    Agent,
    User,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        let found = ROLES.iter().find(|(_, role)| *role == self);
        found.map_or("", |(name, _)| name)
    }
}

impl std::str::FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = ROLES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        let unknown = || "a role is `agent`, `user` or `admin`".to_owned();
        found.map(|(_, role)| *role).ok_or_else(unknown)
    }
}

/// The line on which each digest was listed.
type Digests = HashMap<[u8; 32], usize>;

impl Reader<'_> {
    pub(super) fn tenants(
        &mut self,
        node: &Node,
        max_mode: Mode,
    ) -> Parsed<BTreeMap<String, Tenant>> {
        let mut digests = Digests::new();
        node.each(|member| {
            let tenant = node.recover(self.tenant(&member.node, max_mode, &mut digests))?;
            Ok((
                super::name(&member.name, member.line, "a tenant", "-_.")?,
                tenant.unwrap_or_default(),
            ))
        })
    }

    pub(super) fn tenant_defaults(&mut self, node: &Node, max_mode: Mode) -> Parsed<Tenant> {
        if let Some(tokens) = node.lookup("tokens")? {
            tokens.report("a token belongs to one tenant; list it under `tenants`")?;
        }
        if let Some(workspace) = node.lookup("workspace")? {
            let advice = "tenants cannot share a workspace; `tenant_workspaces` gives each its own";
            workspace.report(advice)?;
        }
        if let Some(credentials) = node.lookup("hosting.credentials")? {
            credentials
                .report("a git credential belongs to one tenant; list it under `tenants`")?;
        }
        self.tenant(node, max_mode, &mut Digests::new())
    }

    fn tenant(&mut self, node: &Node, max_mode: Mode, digests: &mut Digests) -> Parsed<Tenant> {
        let fields = node.fields(&[
            "workspace",
            "permissions",
            "policies",
            "shadow",
            "local_allow_rules",
            "approval_webhook",
            "max_approval_mode",
            "tokens",
            "env",
            "shared_env",
            "agents",
            "limits",
            "hosting",
        ])?;
        Ok(Tenant {
            workspace: fields.optional("workspace", |node| self.path(node))?,
            rules: fields.or_default("permissions", |node| {
                self.permissions(node, &Source::Tenant)
            })?,
            rule_origins: std::mem::take(&mut self.rule_origins),
            policies: fields.or_default("policies", |node| self.policies(node))?,
            shadow: fields.or_default("shadow", Node::flag)?,
            refuses_local_allows: !fields.or("local_allow_rules", true, Node::flag)?,
            approval_webhook: fields.optional("approval_webhook", |node| self.webhook(node))?,
            max_approval_mode: super::mode_up_to(&fields, "max_approval_mode", max_mode)?,
            limits: fields.or_default("limits", super::limits::of_tenant)?,
            cloning: fields.or_default("hosting", |node| self.tenant_hosting(node))?,
            env: fields.or_default("env", |node| self.tenant_env(node))?,
            shared_env: fields.list("shared_env", super::process::variable_pattern)?,
            agents: fields.or_default("agents", agent_names)?,
            tokens: fields.list("tokens", |node| token(node, digests))?,
        })
    }
}

/// A tenant's name as a value, held to the same rule as a key of `tenants`.
pub fn name(node: &Node) -> Parsed<String> {
    super::name(node.text()?, node.line, "a tenant", "-_.")
}

/// An empty list is refused, since it could mean all agents or none.
fn agent_names(node: &Node) -> Parsed<Vec<String>> {
    let names = node.list(Node::string)?;
    if names.is_empty() {
        return Err(node.problem("name at least one agent, or leave the key out to allow all"));
    }
    Ok(names)
}

fn token(node: &Node, digests: &mut Digests) -> Parsed<Token> {
    let fields = node.fields(&["subject", "role", "groups", "sha256"])?;
    Ok(Token {
        subject: fields.required("subject", subject)?,
        role: fields.required("role", |node| node.choice(&ROLES))?,
        groups: fields.list("groups", subject)?,
        sha256: fields.required("sha256", |node| sha256(node, digests))?,
    })
}

fn sha256(digest: &Node, digests: &mut Digests) -> Parsed<[u8; 32]> {
    let mut sha256 = [0; 32];
    hex::decode_to_slice(digest.text()?, &mut sha256).map_err(|_| {
        digest.problem(
            "expected the token's digest, 64 hex digits, as `printf %s \"$TOKEN\" | \
            sha256sum` prints it",
        )
    })?;
    if let Some(first) = digests.insert(sha256, digest.line) {
        return Err(digest.problem(format!(
            "this digest is also listed on line {first}; a token has one identity"
        )));
    }
    Ok(sha256)
}

fn subject(node: &Node) -> Parsed<String> {
    let subject = node.string()?;
    if subject.len() > MAX_SUBJECT_BYTES || subject.contains(char::is_control) {
        return Err(node.problem(format!(
            "expected one line of at most {MAX_SUBJECT_BYTES} bytes"
        )));
    }
    Ok(subject)
}
