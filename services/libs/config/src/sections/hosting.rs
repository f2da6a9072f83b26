//! `hosting`: where sessions run, what they may clone, and the limits on their processes.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use crate::{Config, DEFAULT_TENANT, EnvValue, Fields, GitUrl, Node, Parsed, Reader, Value};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hosting {
    /// Agent processes on one gateway, those of forks included.
    pub max_agents: usize,
    /// How long an agent may take to start and open its session.
    pub start_timeout: Duration,
    /// How long an agent with nothing to do is kept.
    pub idle_timeout: Duration,
    /// How long an unresponsive gateway keeps its sessions before another may take them over.
    pub lease: Duration,
    /// How long a gateway that is told to stop lets its turns and commands go on.
    pub drain_timeout: Duration,
    /// Its credentials are those of the tenant `default`.
    pub cloning: Cloning,
    pub clone_timeout: Duration,
    pub max_checkout_mib: u64,
    /// Where the local runner keeps each session's own files.
    pub volumes: Option<PathBuf>,
    /// With a template for their pods, sessions run on Kubernetes.
    pub pod_template: Option<PathBuf>,
}

/// What may be cloned, and with which credentials.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cloning {
    /// Patterns for [`GitUrl::is_among`]. For a tenant, `None` means those of the top level.
    pub sources: Option<Vec<String>>,
    /// By [`GitUrl::authority`].
    pub credentials: BTreeMap<String, EnvValue>,
}

impl Config {
    pub fn sources_of(&self, tenant: &str) -> &[String] {
        let registered = self.registry.tenants.get(tenant);
        (registered.and_then(|it| it.sources.as_deref()))
            .or(self.tenant(tenant).cloning.sources.as_deref())
            .or(self.hosting.cloning.sources.as_deref())
            .unwrap_or_default()
    }

    /// By host. A later one for the same host wins.
    pub fn git_credentials_of(&self, tenant: &str) -> impl Iterator<Item = (&String, &EnvValue)> {
        let operators = (tenant == DEFAULT_TENANT).then_some(&self.hosting.cloning.credentials);
        let own = &self.tenant(tenant).cloning.credentials;
        operators.into_iter().flatten().chain(own)
    }

    /// Every tenant's variables and git credentials, those of removed tenants included.
    pub fn tenant_secrets(&self) -> impl Iterator<Item = &EnvValue> {
        let tenants = self.tenants.values().chain(self.removed_tenants.values());
        let tenants = tenants.chain([&self.tenant_defaults]);
        tenants
            .flat_map(|tenant| {
                tenant
                    .env
                    .values()
                    .chain(tenant.cloning.credentials.values())
            })
            .chain(self.hosting.cloning.credentials.values())
    }

    pub fn has_sources(&self) -> bool {
        let names = self.tenants.keys().chain(self.registry.tenants.keys());
        // No tenant has the empty name, so it stands for those that have no entry.
        let mut names = names.map(String::as_str).chain([""]);
        names.any(|name| !self.sources_of(name).is_empty())
    }
}

impl Default for Hosting {
    fn default() -> Self {
        Self {
            max_agents: 32,
            start_timeout: Duration::from_secs(2 * 60),
            idle_timeout: Duration::from_secs(30 * 60),
            lease: Duration::from_secs(8),
            drain_timeout: Duration::from_secs(20),
            cloning: Cloning::default(),
            clone_timeout: Duration::from_secs(5 * 60),
            max_checkout_mib: 2_048,
            volumes: None,
            pod_template: None,
        }
    }
}

impl Reader<'_> {
    pub(super) fn hosting(&self, node: &Node) -> Parsed<Hosting> {
        let fields = node.fields(&[
            "max_agents",
            "start_timeout",
            "idle_timeout",
            "lease",
            "drain_timeout",
            "sources",
            "credentials",
            "clone_timeout",
            "max_checkout_mib",
            "volumes",
            "runner",
        ])?;
        let defaults = Hosting::default();
        Ok(Hosting {
            max_agents: fields.or("max_agents", defaults.max_agents, |node| {
                node.number(1, 10_000)
            })?,
            start_timeout: fields.or("start_timeout", defaults.start_timeout, Node::duration)?,
            idle_timeout: fields.or("idle_timeout", defaults.idle_timeout, Node::duration)?,
            lease: fields.or("lease", defaults.lease, lease)?,
            drain_timeout: fields.or("drain_timeout", defaults.drain_timeout, Node::duration)?,
            cloning: self.cloning(&fields)?,
            clone_timeout: fields.or("clone_timeout", defaults.clone_timeout, Node::duration)?,
            max_checkout_mib: fields.or("max_checkout_mib", defaults.max_checkout_mib, |node| {
                node.number(1, 1 << 20)
            })?,
            volumes: fields.optional("volumes", |node| self.path(node))?,
            pod_template: fields.or_default("runner", |node| self.pod_template(node))?,
        })
    }

    pub(super) fn tenant_hosting(&self, node: &Node) -> Parsed<Cloning> {
        self.cloning(&node.fields(&["sources", "credentials"])?)
    }

    fn cloning(&self, fields: &Fields<'_>) -> Parsed<Cloning> {
        let source = |node: &Node| match GitUrl::pattern(node.text()?) {
            Ok(_) => node.string(),
            Err(problem) => Err(node.problem(problem)),
        };
        let credentials = |node: &Node| {
            node.each(|member| {
                let host = GitUrl::parse(&format!("https://{}", member.name));
                let host = host.ok().filter(|_| !member.name.contains('/'));
                match host.filter(|_| !member.node.is_null()) {
                    Some(host) => Ok((
                        host.authority().to_owned(),
                        self.env_value("", &member.node)?,
                    )),
                    None => Err(member.node.problem(
                        "expected a host and its token, as in `github.com: { from_env: NAME }`",
                    )),
                }
            })
        };
        Ok(Cloning {
            sources: fields.optional("sources", |node| node.list(source))?,
            credentials: fields.or_default("credentials", credentials)?,
        })
    }

    fn pod_template(&self, runner: &Node) -> Parsed<Option<PathBuf>> {
        match &runner.value {
            Value::Map(_) => runner
                .fields(&["kubernetes"])?
                .required("kubernetes", |node| {
                    let fields = node.fields(&["template"])?;
                    fields.required("template", |node| self.path(node).map(Some))
                }),
            _ if runner.text()?.eq_ignore_ascii_case("local") => Ok(None),
            _ => Err(runner.problem("expected `local`, or `{ kubernetes: { template: FILE } }`")),
        }
    }
}

fn lease(node: &Node) -> Parsed<Duration> {
    let lease = node.duration()?;
    if lease < Duration::from_secs(2) || lease > Duration::from_secs(10 * 60) {
        return Err(node.problem("expected a time from 2s to 10m"));
    }
    Ok(lease)
}
