//! The flags of `serve`. A flag beats its variable, which beats the configuration file.

use std::path::PathBuf;

use clap::{ValueEnum, builder::BoolishValueParser};
use skillgate_config::{Config, LogFormat, Secret};
use skillgate_engine::Mode;
use skillgate_wire::DEFAULT_TENANT;

use crate::commands::Result;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Service {
    Policy,
    Skills,
    Gateway,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Policy => "policy",
            Self::Skills => "skills",
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Gateway => 4170,
            Self::Policy => 4171,
            Self::Skills => 4172,
        }
    }

    /// The host and port to listen on.
    pub fn endpoint(self, config: &Config) -> (&str, u16) {
        let host = config.hostname.as_deref().unwrap_or("127.0.0.1");
        (host, config.port.unwrap_or(self.default_port()))
    }
}

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The one service to run [default: all three, in this process]
    pub service: Option<Service>,
    /// The configuration file [default: skillgate.yaml, if it is there]
    #[arg(long, env = "SKILLGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A Claude Code or Qwen Code settings file whose rules to add; repeat it, or separate them
    /// with commas
    #[arg(
        long,
        env = "SKILLGATE_SETTINGS",
        value_name = "FILE",
        value_delimiter = ','
    )]
    settings: Vec<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, env = "SKILLGATE_HOSTNAME")]
    hostname: Option<String>,
    /// The port to listen on; 0 picks a free one [default: 4170, policy 4171, skills 4172]
    #[arg(long, env = "SKILLGATE_PORT")]
    port: Option<u16>,
    /// The gateway's certificate chain, in PEM form; with it the gateway speaks TLS
    #[arg(long, env = "SKILLGATE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The private key of that certificate, in PEM form
    #[arg(long, env = "SKILLGATE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// A port that serves /metrics without a credential [default: none]
    #[arg(long, env = "SKILLGATE_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The form of the log on standard error [default: text]
    #[arg(long, env = "SKILLGATE_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(value_parser = ["text", "json"], ignore_case = true)]
    log_format: Option<String>,
    /// The memory that the policy service may spend on compiled sessions [default: 192]
    #[arg(long, env = "SKILLGATE_POLICY_CACHE_MIB", value_name = "MIB")]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=1 << 20))]
    policy_cache_mib: Option<u64>,
    /// The folder that hosted sessions work in [default: the current one]
    #[arg(long, env = "SKILLGATE_WORKSPACE", value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The bearer token of the admin of the tenant `default`; QWEN_SERVER_TOKEN gives it too
    #[arg(long, env = "SKILLGATE_TOKEN", hide_env_values = true)]
    token: Option<Secret>,
    #[command(flatten)]
    identity: super::identity::IdentityArgs,
    /// Let users run shell commands in hosted sessions; it also needs a credential, such as --token
    #[arg(long, env = "SKILLGATE_ENABLE_SESSION_SHELL", value_name = "BOOL")]
    #[arg(value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_session_shell: Option<bool>,
    /// Print each record of the decision log on standard output, as a line of JSON
    #[arg(long, env = "SKILLGATE_DECISION_LOG_STDOUT", value_name = "BOOL")]
    #[arg(value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    decision_log_stdout: Option<bool>,
    /// An origin whose pages may call the gateway; repeat it, or separate them with commas
    #[arg(
        long,
        env = "SKILLGATE_ALLOW_ORIGIN",
        value_name = "ORIGIN",
        value_delimiter = ','
    )]
    allow_origin: Vec<String>,
    /// The mode of new sessions: plan, dont-ask, default, auto-edit, auto or yolo
    #[arg(long, env = "SKILLGATE_APPROVAL_MODE", value_name = "MODE")]
    pub approval_mode: Option<Mode>,
    /// The ACP agent that hosted sessions run, such as 'qwen --acp'
    #[arg(
        long,
        env = "SKILLGATE_AGENT",
        value_name = "COMMAND",
        hide_env_values = true
    )]
    agent: Option<String>,
    /// Confine agents, shells and toolsets: on or off [default: on with tenants or OIDC, and beyond
    /// loopback]
    #[arg(long, env = "SKILLGATE_SANDBOX", value_name = "on|off")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    sandbox: Option<bool>,
    /// Without --redis, the folder in which state is kept [default: ~/.local/state/skillgate/serve]
    #[arg(long, env = "SKILLGATE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder for sessions' checkouts and their agents' homes [default: in --tenant-workspaces
    /// or --data, or else ~/.local/state/skillgate-volumes]
    #[arg(long, env = "SKILLGATE_VOLUMES", value_name = "DIR")]
    volumes: Option<PathBuf>,
    /// Run each session in a Kubernetes pod, made from this file
    #[arg(long, env = "SKILLGATE_POD_TEMPLATE", value_name = "FILE")]
    pod_template: Option<PathBuf>,
    /// Keep state in this Redis, not on disk: redis://HOST, redis+cluster://A,B,C or
    /// redis+sentinel://A,B,C/NAME; rediss for TLS
    #[arg(
        long,
        env = "SKILLGATE_REDIS",
        value_name = "URL",
        hide_env_values = true
    )]
    redis: Option<Secret>,
    /// Redis's password, in place of one in the URL
    #[arg(
        long,
        env = "SKILLGATE_REDIS_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true
    )]
    redis_password: Option<Secret>,
    /// Archive the decision log in PostgreSQL, as in postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(
        long,
        env = "SKILLGATE_ARCHIVE",
        value_name = "URL",
        hide_env_values = true
    )]
    archive: Option<Secret>,
    /// A PEM file of the authorities that Redis's certificate is checked against [default: the
    /// system's]
    #[arg(long, env = "SKILLGATE_REDIS_CA", value_name = "FILE")]
    redis_ca: Option<PathBuf>,
    /// How many of Redis's replicas must acknowledge a change to rights [default: 0]
    #[arg(long, env = "SKILLGATE_REDIS_REPLICAS", value_name = "COUNT")]
    redis_replicas: Option<u16>,
    /// A replica of the policy service; repeat it, or separate them with commas [default:
    /// http://127.0.0.1:4171]
    #[arg(
        long,
        env = "SKILLGATE_POLICY_URL",
        value_name = "URL",
        value_delimiter = ','
    )]
    policy_url: Vec<String>,
    /// A replica of the skill service, likewise [default: http://127.0.0.1:4172]
    #[arg(
        long,
        env = "SKILLGATE_SKILLS_URL",
        value_name = "URL",
        value_delimiter = ','
    )]
    skills_url: Vec<String>,
    /// The secret that the services show each other; policy and skills need it off loopback
    #[arg(
        long,
        env = "SKILLGATE_SERVICE_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    service_token: Option<Secret>,
    #[command(flatten)]
    internal: super::internal::InternalArgs,
}

impl Args {
    /// Drops the files that may not load. A running service survives a bad edit of its files, so a
    /// health check must not fail on one and get it restarted.
    pub fn without_bad_files(mut self) -> Self {
        self.settings.clear();
        if let Err(error) = Config::load_or_default(self.config.as_deref()) {
            crate::terminal::warn(&format!("going by the flags and variables alone: {error}"));
            self.config = Some("/dev/null".into());
        }
        self
    }

    /// Whether this process runs the gateway, alone or with the other services.
    pub fn runs_gateway(&self) -> bool {
        matches!(self.service, None | Some(Service::Gateway))
    }

    /// Reads the configuration file, and applies the flags to it.
    pub fn into_config(self) -> Result<Config> {
        let config = Config::load_or_default(self.config.as_deref())?;
        self.apply(config)
    }

    pub fn apply(self, mut config: Config) -> Result<Config> {
        if self.service.is_none() && !(self.policy_url.is_empty() && self.skills_url.is_empty()) {
            return Err(
                "--policy-url and --skills-url are for `serve gateway` and `serve skills`".into(),
            );
        }
        if matches!(self.service, Some(Service::Gateway | Service::Skills))
            && !self.settings.is_empty()
        {
            return Err("--settings is for the policy service, which holds the rules".into());
        }
        config.add_settings(&self.settings)?;
        let runs_gateway = self.runs_gateway();
        // All three services read one file, and cannot share its port.
        config.port = self.port.or(config.port.filter(|_| runs_gateway));
        config.hostname = self.hostname.or(config.hostname);
        let (file_cert, file_key) = config.tls.take().map(|tls| (tls.cert, tls.key)).unzip();
        config.tls = match (self.tls_cert.or(file_cert), self.tls_key.or(file_key)) {
            _ if !runs_gateway => None,
            (Some(cert), Some(key)) => Some(skillgate_config::Tls { cert, key }),
            (None, None) => None,
            _ => return Err("TLS needs both --tls-cert and --tls-key".into()),
        };
        config.metrics_port = self.metrics_port.or(config.metrics_port);
        config.policy_cache_mib = self.policy_cache_mib.unwrap_or(config.policy_cache_mib);
        if let Some(format) = &self.log_format {
            config.log_format = if format.eq_ignore_ascii_case("json") {
                LogFormat::Json
            } else {
                LogFormat::Text
            };
        }
        if let Some(workspace) = self.workspace {
            config.workspace = Some(workspace);
            config
                .tenants
                .entry(DEFAULT_TENANT.to_owned())
                .and_modify(|tenant| tenant.workspace = None);
        }
        self.identity.apply(&mut config)?;
        config.token = self
            .token
            .or_else(|| std::env::var("QWEN_SERVER_TOKEN").ok().map(Secret::from))
            .or(config.token);
        config.decision_log.stdout = self
            .decision_log_stdout
            .unwrap_or(config.decision_log.stdout);
        config.enable_session_shell = self
            .enable_session_shell
            .unwrap_or(config.enable_session_shell);
        config.sandbox.enabled = self.sandbox.or(config.sandbox.enabled);
        config.redis = self.redis.or(config.redis);
        config.hosting.pod_template = self.pod_template.or(config.hosting.pod_template);
        let data = self.data.or(config.data);
        // No tenant's folder starts with a dot.
        let volumes = (self.volumes.or(config.hosting.volumes))
            .or(config
                .tenant_workspaces
                .as_ref()
                .map(|it| it.join(".volumes")))
            .or(data.as_ref().map(|it| it.join("volumes")))
            .or_else(|| crate::home::volumes().ok());
        config.hosting.volumes = volumes.map(std::path::absolute).transpose()?;
        config.data = match (data, &config.redis) {
            (Some(folder), None) => Some(std::path::absolute(folder)?),
            (None, None) => crate::home::server_data().ok(),
            (_, Some(_)) => None,
        };
        config.redis_password = self.redis_password.or(config.redis_password);
        let archive = self.archive.filter(|url| !url.expose().trim().is_empty());
        config.decision_log.archive = archive.or(config.decision_log.archive);
        config.redis_ca = self.redis_ca.or(config.redis_ca);
        config.redis_replicas = self.redis_replicas.unwrap_or(config.redis_replicas);
        config.service_token = self.service_token.or(config.service_token);
        self.internal.apply(&mut config);
        for (flag, setting) in [
            (self.allow_origin, &mut config.allow_origin),
            (self.policy_url, &mut config.policy_url),
            (self.skills_url, &mut config.skills_url),
        ] {
            let given: Vec<_> = flag.into_iter().filter_map(non_blank).collect();
            if !given.is_empty() {
                *setting = given;
            }
        }
        if let Some(command) = self.agent.filter(|command| !command.trim().is_empty()) {
            let name = config.default_agent().unwrap_or("main").to_owned();
            config.agents.entry(name).or_default().command = words_of(&command)?;
        }
        match self.approval_mode {
            Some(mode) if mode > config.max_approval_mode => {
                let max = config.max_approval_mode;
                return Err(format!(
                    "the mode `{mode}` is above `max_approval_mode` ({max}); raise that in the \
                     configuration"
                )
                .into());
            }
            Some(mode) if self.service != Some(Service::Gateway) => config.approval_mode = mode,
            _ => {}
        }
        Ok(config)
    }
}

/// A flag's value, trimmed. A blank one counts as not given.
pub fn non_blank(text: String) -> Option<String> {
    skillgate_api::present(text.trim().to_owned())
}

/// Splits as a shell would. A relative path to the program is made absolute, since the agent starts
/// in the workspace.
fn words_of(command: &str) -> Result<Vec<String>> {
    let mut words = shlex::split(command).ok_or("--agent: a quote is not closed")?;
    let program = words
        .first_mut()
        .filter(|program| !program.is_empty())
        .ok_or("--agent: the program is missing")?;
    if program
        .split('/')
        .next()
        .is_some_and(|start| start.contains('='))
    {
        return Err(
            "--agent: no shell runs this command; set variables with `env NAME=value PROGRAM`"
                .into(),
        );
    }
    if let Some((rest, home)) = program.strip_prefix("~/").zip(std::env::home_dir()) {
        *program = home.join(rest).to_string_lossy().into_owned();
    } else if program.contains('/') {
        *program = std::path::absolute(&program)?
            .to_string_lossy()
            .into_owned();
    }
    Ok(words)
}
