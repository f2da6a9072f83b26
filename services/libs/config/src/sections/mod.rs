//! The keys of the configuration file: the top level here, and each larger section in its own
//! module.

pub mod agents;
pub mod hosting;
pub mod inline_skills;
pub mod limits;
pub mod live;
pub mod oidc;
mod policies;
mod process;
pub mod sandbox;
pub mod tenant_env;
pub mod tenants;
pub mod tls;
mod toolset_table;
pub mod toolsets;
pub mod webhook;

use skillgate_engine::{Mode, Source};

use self::agents::SkillGroups;
use crate::{
    Acp, BroadGrants, Config, DecisionLog, Fields, Hooks, LogFormat, Node, Parsed, Problem,
    ProgramFiles, Reader, Skills, Uncovered,
    docker::{self, keys},
    document::map::did_you_mean,
};

const MAX_NAME_LENGTH: usize = 64;

const KEYS: &[&str] = &[
    "permissions",
    "policies",
    "settings",
    "allow_reads",
    "approval_mode",
    "max_approval_mode",
    "additional_directories",
    "inert_variables",
    "programs",
    "skills",
    "hooks",
    "toolsets",
    "mcps",
    "agents",
    "hosting",
    "sandbox",
    "limits",
    "tenants",
    "tenant_defaults",
    "tenant_workspaces",
    "unknown_tenants",
    "oidc",
    "session_ttl",
    "approval_timeout",
    "approval_webhook",
    "decision_log",
    "events",
    "shell",
    "acp",
    "hostname",
    "port",
    "tls",
    "workspace",
    "token",
    "service_token",
    "data",
    "redis",
    "redis_password",
    "redis_ca",
    "redis_replicas",
    "policy_url",
    "skills_url",
    "service_tls",
    "peer_port",
    "peer_url",
    "enable_session_shell",
    "metrics_port",
    "log_format",
    "policy_cache_mib",
    "allow_origin",
];

const SKILL_KEYS: [&str; 6] = [
    "folders",
    "extensions",
    "broad_grants",
    "fork_grants",
    "trust_external",
    "grant_ttl",
];

impl Reader<'_> {
    pub fn config(&mut self, root: &Node) -> Parsed<Config> {
        self.is_docker_file = docker::is_docker_file(root);
        let fields = self.fields(root, KEYS, &keys::TOP)?;
        let defaults = Config::default();
        // An unreadable maximum counts as the widest mode, so that it causes no further errors.
        let fallback = fields
            .get("max_approval_mode")
            .map_or(defaults.max_approval_mode, |_| Mode::Yolo);
        let max_approval_mode = fields.or("max_approval_mode", fallback, Node::mode)?;
        let approval_mode = mode_up_to(&fields, "approval_mode", max_approval_mode)?;
        let mut toolsets = self.toolsets(&fields)?;
        let groups = fields.or_default("skills", |node| self.skill_groups(node, &toolsets))?;
        let config = Config {
            hostname: fields.optional("hostname", Node::string)?,
            port: fields.optional("port", Node::port)?,
            tls: fields.optional("tls", |node| self.tls(node))?,
            workspace: fields.optional("workspace", |node| self.path(node))?,
            token: fields.optional("token", Node::secret)?,
            service_token: fields.optional("service_token", Node::secret)?,
            data: fields.optional("data", |node| self.path(node))?,
            redis: fields.optional("redis", Node::secret)?,
            redis_password: fields.optional("redis_password", Node::secret)?,
            redis_ca: fields.optional("redis_ca", |node| self.path(node))?,
            redis_replicas: fields
                .or_default("redis_replicas", |node| node.number(0, u16::MAX.into()))?,
            policy_url: fields.list("policy_url", Node::string)?,
            skills_url: fields.list("skills_url", Node::string)?,
            service_tls: fields.or_default("service_tls", |node| self.service_tls(node))?,
            peer_port: fields.optional("peer_port", Node::port)?,
            peer_url: fields.optional("peer_url", Node::string)?,
            enable_session_shell: fields.or_default("enable_session_shell", Node::flag)?,
            metrics_port: fields.optional("metrics_port", Node::port)?,
            log_format: fields.or_default("log_format", |node| {
                node.choice(&[("text", LogFormat::Text), ("json", LogFormat::Json)])
            })?,
            policy_cache_mib: fields.or("policy_cache_mib", defaults.policy_cache_mib, |node| {
                node.number(16, 1 << 20)
            })?,
            allow_origin: fields.list("allow_origin", Node::string)?,
            rules: fields.or_default("permissions", |node| {
                self.permissions(node, &Source::Config)
            })?,
            rule_origins: std::mem::take(&mut self.rule_origins),
            policies: fields.or_default("policies", |node| self.policies(node))?,
            approval_webhook: fields.optional("approval_webhook", |node| self.webhook(node))?,
            keys: root.pairs()?.iter().map(|it| it.name.to_string()).collect(),
            settings: fields.list("settings", |node| self.path(node))?,
            additional_directories: fields.list("additional_directories", |node| {
                Ok(self.path(node)?.to_string_lossy().into_owned())
            })?,
            inert_variables: fields.list("inert_variables", process::variable_pattern)?,
            programs: ProgramFiles {
                folders: fields.list("programs", |node| self.path(node))?,
                ..Default::default()
            },
            allow_reads: fields.or("allow_reads", defaults.allow_reads, Node::flag)?,
            approval_mode: approval_mode.unwrap_or(defaults.approval_mode.min(max_approval_mode)),
            max_approval_mode,
            session_ttl: fields.or("session_ttl", defaults.session_ttl, Node::duration)?,
            approval_timeout: fields.or(
                "approval_timeout",
                defaults.approval_timeout,
                Node::duration,
            )?,
            decision_log: fields.or_default("decision_log", decision_log)?,
            events: fields.or_default("events", live::events)?,
            shell: fields.or_default("shell", live::shell)?,
            acp: fields.or_default("acp", acp)?,
            skills: fields.or_default("skills", |node| self.skills(node, &groups))?,
            oidc: fields.optional("oidc", oidc::oidc)?,
            tenant_defaults: fields.or_default("tenant_defaults", |node| {
                self.tenant_defaults(node, max_approval_mode)
            })?,
            tenant_workspaces: fields.optional("tenant_workspaces", |node| self.path(node))?,
            refuses_unknown_tenants: fields.or_default("unknown_tenants", |node| {
                node.choice(&[("allow", false), ("refuse", true)])
            })?,
            hooks: fields.or_default("hooks", hooks)?,
            agents: fields
                .or_default("agents", |node| self.agents(node, &mut toolsets, &groups))?,
            limits: fields.or_default("limits", limits::limits)?,
            sandbox: fields.or_default("sandbox", |node| self.sandbox(node))?,
            hosting: fields.or_default("hosting", |node| self.hosting(node))?,
            tenants: fields.or_default("tenants", |node| self.tenants(node, max_approval_mode))?,
            toolsets: toolsets.served,
            built_in_toolsets: toolsets.built_in,
            preferred_agent: docker::default_agent(root),
            ..defaults
        };
        if self.is_docker_file && !config.toolsets.is_empty() {
            self.warn_of_bare_globs(&config.rules, &config.rule_origins);
        }
        Ok(config)
    }

    /// In Docker Agent's files, `skills` also holds named groups of skills. A key close to one of
    /// Skillgate's settings is taken for a typo, not for a group.
    fn skill_groups(
        &mut self,
        node: &Node,
        toolsets: &toolset_table::Toolsets,
    ) -> Parsed<SkillGroups> {
        let mut groups = SkillGroups::new();
        for member in node.pairs()? {
            if self.is_docker_file && did_you_mean(&member.name, SKILL_KEYS).is_none() {
                groups.insert(
                    member.name.to_string(),
                    self.agent_skills(&member.node, toolsets)?,
                );
            }
        }
        Ok(groups)
    }

    fn skills(&self, node: &Node, groups: &SkillGroups) -> Parsed<Skills> {
        let fields = node.fields_beside(
            &SKILL_KEYS,
            &groups.keys().map(String::as_str).collect::<Vec<_>>(),
        )?;
        let policies = [
            ("allow", BroadGrants::Allow),
            ("approve", BroadGrants::Approve),
            ("never", BroadGrants::Never),
        ];
        Ok(Skills {
            folders: fields.list("folders", |node| self.path(node))?,
            extensions: fields.list("extensions", |node| self.path(node))?,
            broad_grants: fields.or_default("broad_grants", |node| node.choice(&policies))?,
            fork_grants: fields.or_default("fork_grants", Node::flag)?,
            trust_external: fields.or_default("trust_external", Node::flag)?,
            grant_ttl: fields.optional("grant_ttl", Node::duration)?,
        })
    }
}

fn hooks(node: &Node) -> Parsed<Hooks> {
    let answers = [("ask", Uncovered::Ask), ("defer", Uncovered::Defer)];
    Ok(Hooks {
        uncovered: node
            .fields(&["uncovered"])?
            .or_default("uncovered", |node| node.choice(&answers))?,
        are_local: false,
    })
}

fn decision_log(node: &Node) -> Parsed<DecisionLog> {
    let fields = node.fields(&["max_entries", "max_age", "stdout", "archive"])?;
    let defaults = DecisionLog::default();
    Ok(DecisionLog {
        max_entries: fields.or("max_entries", defaults.max_entries, |node| {
            node.number(1, 1_000_000_000)
        })?,
        max_age: fields.optional("max_age", Node::duration)?,
        archive: fields.optional("archive", Node::secret)?,
        stdout: fields.or_default("stdout", Node::flag)?,
    })
}

fn acp(node: &Node) -> Parsed<Acp> {
    let fields = node.fields(&["max_connections", "idle_timeout"])?;
    let defaults = Acp::default();
    Ok(Acp {
        max_connections: fields.or("max_connections", defaults.max_connections, |node| {
            node.number(1, 1024)
        })?,
        idle_timeout: fields.or("idle_timeout", defaults.idle_timeout, Node::duration)?,
    })
}

fn mode_up_to(fields: &Fields<'_>, key: &str, max: Mode) -> Parsed<Option<Mode>> {
    fields.optional(key, |node| match node.mode()? {
        mode if mode > max => Err(node.problem(format!(
            "`{mode}` is above the top-level `max_approval_mode` ({max})"
        ))),
        mode => Ok(mode),
    })
}

/// The name of a toolset, agent or tenant. These end up in tool names, URLs and store keys.
fn name(name: &str, line: usize, what: &str, punctuation: &str) -> Parsed<String> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || punctuation.contains(letter);
    if (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_allowed) {
        return Ok(name.to_owned());
    }
    Err(Problem::new(
        line,
        format!(
            "the name of {what} must be 1 to {MAX_NAME_LENGTH} ASCII letters, digits or characters \
             of `{punctuation}`"
        ),
    ))
}
