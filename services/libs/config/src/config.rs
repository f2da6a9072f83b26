//! The operator's configuration.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use skillgate_engine::{Context, Entry, Mode, Source};

use crate::{
    Agent, ConfigError, Events, Hosting, Oidc, Reader, RuleOrigin, Secret, Settings, Shell, Tenant,
    Toolset, document::yaml, paths,
};
use skillgate_text::{FileError, read_text};

const MAX_FILE_MIB: u64 = 16;

pub const FILE_NAME: &str = "skillgate.yaml";
/// The name of an embedded store's file within its folder.
pub const STORE_NAME: &str = "skillgate.db";
const DAY: u64 = 24 * 60 * 60;

/// The configuration file, checked, with absolute paths and with its settings files read in.
#[derive(Debug, Clone)]
pub struct Config {
    pub file: Option<PathBuf>,
    /// The file as it was read, which a reload compares with the next version.
    pub text: Secret,
    /// What was dropped or read differently, each with its file.
    pub warnings: Vec<String>,
    /// Which of Docker Agent's keys were ignored. Unlike a warning, it calls for no change.
    pub note: Option<String>,
    /// A short digest of every setting that affects decisions, the same on every replica.
    /// [`LiveConfig`](crate::LiveConfig) sets it.
    pub revision: String,
    /// How many reloads this process had made when this one took effect.
    pub edition: u64,
    pub hostname: Option<String>,
    pub port: Option<u16>,
    pub tls: Option<crate::Tls>,
    pub workspace: Option<PathBuf>,
    pub token: Option<Secret>,
    pub service_token: Option<Secret>,
    /// The folder of the embedded store.
    pub data: Option<PathBuf>,
    /// More of Skillgate's own folders, which an agent may neither read nor write.
    pub own_folders: Vec<PathBuf>,
    /// The program that the hooks run, which an agent may not write.
    pub own_program: Option<PathBuf>,
    pub redis: Option<Secret>,
    pub redis_password: Option<Secret>,
    pub redis_ca: Option<PathBuf>,
    /// How many of Redis's replicas must acknowledge a change to rights.
    pub redis_replicas: u16,
    pub policy_url: Vec<String>,
    pub skills_url: Vec<String>,
    pub service_tls: crate::ServiceTls,
    pub peer_port: Option<u16>,
    pub peer_url: Option<String>,
    pub enable_session_shell: bool,
    /// Serves `/metrics` to callers without a credential.
    pub metrics_port: Option<u16>,
    pub log_format: LogFormat,
    /// What one policy replica may spend on compiled sessions.
    pub policy_cache_mib: u64,
    pub allow_origin: Vec<String>,
    /// The rules of `permissions` and of every settings file.
    pub rules: Vec<Entry>,
    /// One for each of `rules`.
    pub rule_origins: Vec<RuleOrigin>,
    /// They hold in every tenant.
    pub policies: Vec<crate::Policy>,
    /// The top-level keys that the file has.
    pub keys: Vec<String>,
    pub settings: Vec<PathBuf>,
    pub additional_directories: Vec<String>,
    pub inert_variables: Vec<String>,
    pub programs: crate::ProgramFiles,
    /// Whether the file itself holds a token or a password.
    pub holds_credentials: bool,
    pub allow_reads: bool,
    pub approval_mode: Mode,
    pub max_approval_mode: Mode,
    /// The lowest mode that a settings file has asked for. No other settings file raises the mode
    /// past it.
    pub lowest_settings_mode: Option<Mode>,
    pub session_ttl: Duration,
    pub approval_timeout: Duration,
    /// For a tenant that has none of its own.
    pub approval_webhook: Option<crate::Webhook>,
    pub decision_log: DecisionLog,
    pub events: Events,
    pub shell: Shell,
    pub acp: Acp,
    pub skills: Skills,
    pub hooks: Hooks,
    pub oidc: Option<Oidc>,
    /// The settings of each tenant that has no entry in `tenants`.
    pub tenant_defaults: Tenant,
    /// Where a tenant with no `workspace` of its own gets a folder.
    pub tenant_workspaces: Option<PathBuf>,
    /// The MCP servers that the gateway runs or connects to.
    pub toolsets: BTreeMap<String, Toolset>,
    /// The named toolsets that agents run themselves.
    pub built_in_toolsets: BTreeMap<String, crate::BuiltIn>,
    pub agents: BTreeMap<String, Agent>,
    /// In a file of Docker Agent, the agent that it would start.
    pub preferred_agent: Option<String>,
    pub hosting: Hosting,
    pub limits: crate::Limits,
    pub sandbox: crate::Sandbox,
    pub tenants: BTreeMap<String, Tenant>,
    /// What still restricts the tenants whose entries a reload has removed.
    pub removed_tenants: BTreeMap<String, Tenant>,
    /// [`LiveConfig`](crate::LiveConfig) sets it.
    pub registry: Arc<crate::Registry>,
    /// Whether a JWT must name a tenant that the file or the registry has.
    pub refuses_unknown_tenants: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// How much of each tenant's decision log is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DecisionLog {
    pub max_entries: u64,
    /// As it is written. See [`Self::max_age`].
    pub max_age: Option<Duration>,
    /// Whether the policy service also prints each record.
    pub stdout: bool,
    /// The URL of a PostgreSQL database.
    pub archive: Option<Secret>,
}

impl DecisionLog {
    /// With an archive, the default outlasts a yearly audit.
    pub fn max_age(&self) -> Duration {
        let days = if self.archive.is_some() { 400 } else { 30 };
        self.max_age.unwrap_or(Duration::from_secs(days * DAY))
    }

    pub fn archive_port(&self) -> Option<u16> {
        let url = url::Url::parse(self.archive.as_ref()?.expose());
        Some(url.ok().and_then(|url| url.port()).unwrap_or(5432))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acp {
    /// For each credential.
    pub max_connections: usize,
    /// How long a client may be absent, or leave a full queue unread.
    pub idle_timeout: Duration,
}

impl Default for Acp {
    fn default() -> Self {
        Self {
            max_connections: 64,
            idle_timeout: Duration::from_secs(2 * 60),
        }
    }
}

/// Where the operator's skills are, and how far skills are trusted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Skills {
    pub folders: Vec<PathBuf>,
    /// The folders of the enabled extensions.
    pub extensions: Vec<PathBuf>,
    pub broad_grants: BroadGrants,
    pub fork_grants: bool,
    pub trust_external: bool,
    pub grant_ttl: Option<Duration>,
}

/// How a skill's broad entries, such as a bare `Bash`, are treated, from the loosest way to the
/// strictest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum BroadGrants {
    /// Granted, with a warning.
    #[default]
    Allow,
    /// Held until an admin approves the skill's digest.
    Approve,
    /// Dropped.
    Never,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Hooks {
    pub uncovered: Uncovered,
    /// Set by the hook command when it decides by itself. Skillgate then only adds to the agent's
    /// own judgement.
    pub are_local: bool,
}

/// The answer to a hook about a call that no rule matches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Uncovered {
    #[default]
    Ask,
    /// No opinion, so the agent's own checker decides.
    Defer,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::parse(&read_text(path, MAX_FILE_MIB)?, path)
    }

    /// Loads `path` if one is given, else `skillgate.yaml` in the current folder if it is there,
    /// else the defaults.
    pub fn load_or_default(path: Option<&Path>) -> Result<Self, ConfigError> {
        // A dangling link counts as present, so that its rules are not silently lost.
        let is_present = |path: &Path| path.symlink_metadata().is_ok();
        let default = Path::new(FILE_NAME);
        if path.is_some() || is_present(default) {
            return Self::load(path.unwrap_or(default));
        }
        let mut config = Self::default();
        if is_present(Path::new("skillgate.yml")) {
            config.warnings.push(format!(
                "skillgate.yml is not read; rename it to {FILE_NAME}, or pass --config"
            ));
        }
        Ok(config)
    }

    /// Reads `text` as the content of `file`. The settings files that it lists are read from disk.
    pub fn parse(text: &str, file: &Path) -> Result<Self, ConfigError> {
        let file = paths::absolute(file)?;
        if text.len() as u64 > MAX_FILE_MIB << 20 {
            return Err(FileError::too_large(&file, MAX_FILE_MIB).into());
        }
        let mut reader = Reader::new(&file);
        let root = yaml::parse(text.trim_start_matches('\u{feff}'))
            .map_err(|problem| problem.in_file(&file))?;
        let (config, mut errors) = root.mistakes.finish(reader.config(&root), &file);
        let mut config = config.unwrap_or_default();
        config.text = text.to_owned().into();
        config.note = reader.note();
        config.warnings = reader.warnings;
        config.file = Some(paths::without_dots(&file));
        let listed = std::mem::take(&mut config.settings);
        errors.extend(config.add_settings(&listed).err());
        let folders = std::mem::take(&mut config.programs.folders);
        match crate::ProgramFiles::load(folders, &mut config.warnings) {
            Ok(programs) => config.programs = programs,
            Err(error) => errors.push(error),
        }
        let in_file = |warning| format!("{}: {warning}", file.display());
        let unknown = config.unknown_names().into_iter().map(in_file);
        config.warnings.extend(unknown);
        let secrets = [
            &config.token,
            &config.service_token,
            &config.redis_password,
            &config.decision_log.archive,
        ];
        let tenants = config.tenants.values().chain([&config.tenant_defaults]);
        let has_webhook = tenants
            .map(|tenant| &tenant.approval_webhook)
            .chain([&config.approval_webhook])
            .any(Option::is_some);
        let redis_has_password = config
            .redis
            .as_ref()
            .is_some_and(|url| url.expose().contains('@'));
        let is_written = |value: &crate::EnvValue| matches!(value, crate::EnvValue::Text(_));
        let clonings = config.tenants.values().map(|tenant| &tenant.cloning);
        let has_git_token = (clonings.chain([&config.hosting.cloning]))
            .any(|cloning| cloning.credentials.values().any(is_written));
        config.holds_credentials = redis_has_password
            || has_webhook
            || has_git_token
            || secrets.iter().any(|secret| secret.is_some());
        ConfigError::unless_empty(errors).map(|()| config)
    }

    /// Adds the rules, folders and modes of agents' settings files. On an error nothing changes.
    /// Any file may lower the mode. Only the user's own may raise it, up to `max_approval_mode`.
    pub fn add_settings(&mut self, files: &[PathBuf]) -> Result<(), ConfigError> {
        let mut loaded = Vec::new();
        let mut errors = Vec::new();
        for file in files {
            match Settings::load(file) {
                Ok(settings) => loaded.push(settings),
                Err(error) => errors.push(error),
            }
        }
        ConfigError::unless_empty(errors)?;
        // The user's files go first, so that a project's mode is compared with the one they give.
        loaded.sort_by_key(|settings| !settings.is_users_own);
        for settings in loaded {
            if self.settings.contains(&settings.file) {
                continue;
            }
            self.warnings.extend_from_slice(&settings.warnings);
            self.adopt_mode(&settings);
            self.rules.extend(settings.rules);
            self.rule_origins.extend(settings.rule_origins);
            self.additional_directories
                .extend(settings.additional_directories);
            self.settings.push(settings.file);
        }
        Ok(())
    }

    fn adopt_mode(&mut self, settings: &Settings) {
        let Some(mode) = settings.mode else { return };
        let lowest = self.lowest_settings_mode.unwrap_or(mode).min(mode);
        self.lowest_settings_mode = Some(lowest);
        let refusal = if mode > self.approval_mode && !settings.is_users_own {
            "a project's file cannot raise the mode".to_owned()
        } else if mode > self.max_approval_mode {
            format!(
                "it is above `max_approval_mode` ({})",
                self.max_approval_mode
            )
        } else {
            self.approval_mode = lowest;
            return;
        };
        self.warnings.push(format!(
            "{}: the mode `{mode}` is ignored: {refusal}",
            settings.file.display()
        ));
    }

    /// The tenant's entry, what is left of one that was removed, or else `tenant_defaults`.
    pub fn tenant(&self, name: &str) -> &Tenant {
        self.tenants
            .get(name)
            .or_else(|| self.removed_tenants.get(name))
            .unwrap_or(&self.tenant_defaults)
    }

    /// The widest mode that a session of `tenant` may have.
    pub fn max_mode_of(&self, tenant: &str) -> Mode {
        let max = self.max_approval_mode;
        self.tenant(tenant)
            .max_approval_mode
            .unwrap_or(max)
            .min(max)
    }

    /// The agent of a session that names none: the preferred one, `main`, `root`, or else the only
    /// one.
    pub fn default_agent(&self) -> Option<&str> {
        let only = self.agents.keys().next().filter(|_| self.agents.len() == 1);
        [self.preferred_agent.as_deref(), Some("main"), Some("root")]
            .into_iter()
            .flatten()
            .find(|name| self.agents.contains_key(*name))
            .or(only.map(String::as_str))
    }

    /// As [`Self::default_agent`], among those that `tenant` may use.
    pub fn default_agent_of(&self, tenant: &str) -> Option<&str> {
        let permitted = &self.tenant(tenant).agents;
        self.default_agent()
            .filter(|usual| permitted.is_empty() || permitted.iter().any(|agent| agent == usual))
            .or(permitted.first().map(String::as_str))
    }

    /// Copies into `context` the settings that apply to every session of `agent`.
    pub fn apply_to(&self, context: &mut Context, agent: Option<&str>) {
        context.mode = self.approval_mode;
        context.agent_applies_mode = self.hooks.are_local;
        context.allow_reads = self.allow_reads;
        context
            .additional_directories
            .clone_from(&self.additional_directories);
        context.inert_variables.clone_from(&self.inert_variables);
        context.protected_paths = self.protected_paths();
        context.programs = self.programs.table.clone();
        let with_credentials = self.file.iter().filter(|_| self.holds_credentials);
        let key = self.tls.as_ref().map(|tls| &tls.key);
        context.credential_paths = with_links(
            with_credentials
                .chain(key)
                .chain(&self.store_files())
                .chain(&self.own_folders),
        );
        // An agent that a reload removed may have been read-only, so it is treated as such.
        let read_only_agent =
            agent.filter(|name| self.agents.get(*name).is_none_or(|agent| agent.readonly));
        context.read_only = read_only_agent.map(|name| Source::Agent {
            name: name.to_owned(),
        });
        let read_only_toolsets = self.toolsets.iter().filter(|(_, toolset)| toolset.readonly);
        context.read_only_servers = read_only_toolsets.map(|(name, _)| name.clone()).collect();
    }

    /// The embedded store's file, and the two that SQLite keeps beside it.
    pub fn store_files(&self) -> Vec<PathBuf> {
        let files = |folder: &PathBuf| {
            ["", "-wal", "-shm"].map(|end| folder.join(format!("{STORE_NAME}{end}")))
        };
        self.data.iter().flat_map(files).collect()
    }

    /// The files and folders through which an agent could change its own rights, and where their
    /// links lead.
    pub fn protected_paths(&self) -> Vec<String> {
        let lists = [
            &self.settings,
            &self.skills.folders,
            &self.skills.extensions,
            &self.programs.folders,
            &self.own_folders,
        ];
        let store = self.store_files();
        let own = self.file.iter().chain(&self.own_program).chain(&store);
        with_links(own.chain(lists.into_iter().flatten()))
    }
}

fn with_links<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> Vec<String> {
    let mut all = Vec::new();
    for path in paths {
        all.push(path.clone());
        all.extend(path.canonicalize().ok().filter(|real| real != path));
    }
    all.iter()
        .map(|path| path.to_string_lossy().into_owned())
        .collect()
}

impl Default for Config {
    fn default() -> Self {
        Self {
            file: None,
            text: Secret::default(),
            warnings: Vec::new(),
            note: None,
            revision: String::new(),
            edition: 0,
            hostname: None,
            port: None,
            tls: None,
            workspace: None,
            token: None,
            service_token: None,
            data: None,
            own_folders: Vec::new(),
            own_program: None,
            redis: None,
            redis_password: None,
            redis_ca: None,
            redis_replicas: 0,
            policy_url: Vec::new(),
            skills_url: Vec::new(),
            service_tls: Default::default(),
            peer_port: None,
            peer_url: None,
            enable_session_shell: false,
            metrics_port: None,
            log_format: LogFormat::Text,
            policy_cache_mib: 192,
            allow_origin: Vec::new(),
            rules: Vec::new(),
            rule_origins: Vec::new(),
            policies: Vec::new(),
            keys: Vec::new(),
            settings: Vec::new(),
            additional_directories: Vec::new(),
            inert_variables: Vec::new(),
            programs: Default::default(),
            holds_credentials: false,
            allow_reads: true,
            approval_mode: Mode::Default,
            max_approval_mode: Mode::Auto,
            lowest_settings_mode: None,
            session_ttl: Duration::from_secs(DAY),
            approval_timeout: Duration::from_secs(10 * 60),
            approval_webhook: None,
            decision_log: DecisionLog::default(),
            events: Events::default(),
            shell: Shell::default(),
            acp: Acp::default(),
            skills: Skills::default(),
            hooks: Hooks::default(),
            oidc: None,
            tenant_defaults: Tenant::default(),
            tenant_workspaces: None,
            toolsets: BTreeMap::new(),
            built_in_toolsets: BTreeMap::new(),
            agents: BTreeMap::new(),
            preferred_agent: None,
            hosting: Hosting::default(),
            limits: Default::default(),
            sandbox: Default::default(),
            tenants: BTreeMap::new(),
            removed_tenants: BTreeMap::new(),
            registry: Arc::default(),
            refuses_unknown_tenants: false,
        }
    }
}

impl Default for DecisionLog {
    fn default() -> Self {
        Self {
            max_entries: 100_000,
            max_age: None,
            stdout: false,
            archive: None,
        }
    }
}
