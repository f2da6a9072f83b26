//! The in-memory session in which the call is checked.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use skillgate_api::present;
use skillgate_config::Config;
use skillgate_core::Sharing;
use skillgate_disk::WorkspaceFacts;
use skillgate_engine::{Decision, Entry, Mode, Source};
use skillgate_proto::{
    policy::v1::{Call, Verdict, Workspace},
    skills::v1::Invoker,
    stored::Project,
};
use skillgate_store::Backend;
use skillgate_wire::{Door, ErrorCode};

use crate::{
    commands::{Result, offline},
    in_process, local, terminal,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct SessionArgs {
    /// Add an allow rule, such as 'Bash(git status *)'
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Add an ask rule
    #[arg(long, value_name = "RULE")]
    ask: Vec<String>,
    /// Add a deny rule
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Add the rules of a Claude Code or Qwen Code settings file
    #[arg(long, value_name = "FILE")]
    settings: Vec<PathBuf>,
    /// Decide as if this skill had been invoked; for a fork, in its child session
    #[arg(long, value_name = "NAME")]
    pub skill: Vec<String>,
    /// The configuration file [default: skillgate.yaml, if present]
    #[arg(long, value_name = "FILE", env = "SKILLGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Add the rules of this tenant of the configuration [default: default]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,

    /// The workspace [default: the configuration's, or the current folder]
    #[arg(
        long,
        value_name = "DIR",
        env = "SKILLGATE_WORKSPACE",
        help_heading = "Session"
    )]
    workspace: Option<PathBuf>,
    /// The session's working folder [default: the workspace]
    #[arg(long, value_name = "DIR", help_heading = "Session")]
    cwd: Option<PathBuf>,
    /// What `~` means in rules and calls [default: your home folder]
    #[arg(long, value_name = "DIR", help_heading = "Session")]
    home: Option<PathBuf>,
    /// plan, dont-ask, default, auto-edit, auto or yolo
    #[arg(
        long,
        visible_alias = "mode",
        value_name = "MODE",
        env = "SKILLGATE_APPROVAL_MODE",
        help_heading = "Session"
    )]
    pub approval_mode: Option<Mode>,
    /// Let reads inside the workspace and read-only commands pass without a rule (the default)
    #[arg(long, overrides_with = "no_allow_reads", help_heading = "Session")]
    allow_reads: bool,
    /// Make reads and read-only commands need a rule too
    #[arg(long, help_heading = "Session")]
    no_allow_reads: bool,
}

impl SessionArgs {
    /// Whether the flags describe another session than the one that an agent here would have.
    pub fn stands_alone(&self) -> bool {
        let places = [&self.config, &self.workspace, &self.cwd, &self.home];
        places.iter().any(|place| place.is_some())
            || !self.settings.is_empty()
            || self.tenant.is_some()
            || self.allow_reads
            || self.no_allow_reads
    }

    /// The rules that are given one by one.
    pub fn rules(&self) -> Result<Vec<Entry>> {
        let mut rules = Vec::new();
        for (decision, texts) in [
            (Decision::Allow, &self.allow),
            (Decision::Ask, &self.ask),
            (Decision::Deny, &self.deny),
        ] {
            rules.extend(offline::compile(texts, decision, &Source::CommandLine, "")?);
        }
        Ok(rules)
    }

    /// Opens the session in memory, invokes its skills, and says what a check of `call` would
    /// answer.
    pub async fn explain(&self, call: Call) -> Result<Verdict> {
        let config = self.config()?;
        let workspace = self.workspace(&config)?;
        let home = present(workspace.home.clone()).map(PathBuf::from);
        let url = offline::gateway_url(&config);
        let core = local::core(config, &Backend::in_memory()?, home, url)?;
        let who = local::person(Door::Unspecified)?;
        let project = if self.skill.is_empty() {
            Project::default()
        } else {
            skillgate_runner::read_project(&workspace)
        };
        let opened = core
            .open_session(&who, (workspace, project), Sharing::Own, Default::default())
            .await?;
        let mut id = opened.session.unwrap_or_default().id;
        let mut seen = BTreeSet::new();
        for name in self.skill.iter().filter(|name| seen.insert(*name)) {
            let invoked = match core.invoke(&who, &id, name, Invoker::User, false).await {
                Err(fault) if fault.code == ErrorCode::SkillNotInvocable => {
                    core.invoke(&who, &id, name, Invoker::Model, true).await?
                }
                invoked => invoked?,
            };
            for held in invoked.withheld {
                terminal::warn(&format!(
                    "skill `{name}`: `{}` is withheld: {}",
                    held.rule, held.reason
                ));
            }
            id = present(invoked.child_session_id).unwrap_or(id);
        }
        Ok(core.explain(&who, &id, call).await?)
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::load_or_default(self.config.as_deref())?;
        in_process::enter_tenant(&mut config, self.tenant.as_deref())?;
        config.add_settings(&self.settings)?;
        terminal::remarks(&config);
        config.rules.extend(self.rules()?);
        let mode = self.approval_mode.unwrap_or(config.approval_mode);
        let max = config.max_approval_mode;
        if config.file.is_some() && mode > max {
            terminal::warn(&format!(
                "a server would refuse `{mode}`, which is above `max_approval_mode` ({max})"
            ));
        }
        config.approval_mode = mode;
        config.max_approval_mode = max.max(mode);
        config.allow_reads = self.allow_reads || (config.allow_reads && !self.no_allow_reads);
        // A server would ask which of several agents is meant. Here the session has none of them.
        if config.default_agent().is_none() {
            config.agents.clear();
        }
        config.sandbox.enabled = Some(false);
        config.decision_log.stdout = false;
        Ok(config)
    }

    fn workspace(&self, config: &Config) -> Result<Workspace> {
        let root = real_folder(offline::workspace(self.workspace.as_deref(), config))?;
        let facts = WorkspaceFacts::detect(Path::new(&root));
        let home = self.home.clone().or_else(std::env::home_dir);
        Ok(Workspace {
            cwd: self.cwd.as_deref().map_or(Ok(root.clone()), real_folder)?,
            home: home
                .as_deref()
                .map(real_folder)
                .transpose()?
                .unwrap_or_default(),
            hosted: true,
            remote: skillgate_disk::remote_of(Path::new(&root), Path::new("/")),
            repository: facts.is_repository,
            case_insensitive: facts.ignores_case,
            root,
            ..Workspace::default()
        })
    }
}

/// Resolved paths are compared with these folders, so their links are followed too. A folder need
/// not exist.
fn real_folder(path: &Path) -> Result<String> {
    let unusable = |cause: &dyn std::fmt::Display| {
        format!("the folder `{}` cannot be used: {cause}", path.display())
    };
    let real = path
        .canonicalize()
        .or_else(|_| std::path::absolute(path))
        .map_err(|error| unusable(&error))?;
    if real.is_file() {
        return Err(unusable(&"it is a file").into());
    }
    Ok(real
        .to_str()
        .ok_or_else(|| unusable(&"its name is not UTF-8"))?
        .to_owned())
}
