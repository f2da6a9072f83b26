//! The session in which the call is imagined.

use std::path::{Path, PathBuf};

use skillgate_config::Config;
use skillgate_disk::WorkspaceFacts;
use skillgate_engine::{Ceiling, Context, Decision, Entry, Mode, Source};

use crate::commands::Failure;
use crate::{offline, terminal};

#[derive(clap::Args)]
pub struct SessionArgs {
    /// Add an allow rule, such as 'Bash(git status *)'
    #[arg(long, value_name = "RULE", help_heading = "Rules")]
    allow: Vec<String>,
    /// Add an ask rule
    #[arg(long, value_name = "RULE", help_heading = "Rules")]
    ask: Vec<String>,
    /// Add a deny rule
    #[arg(long, value_name = "RULE", help_heading = "Rules")]
    deny: Vec<String>,
    /// Add the rules of a Claude Code or Qwen Code settings file
    #[arg(long, value_name = "FILE", help_heading = "Rules")]
    settings: Vec<PathBuf>,
    /// Decide as if this skill had been invoked; for a fork, in its child session
    #[arg(long, value_name = "NAME", help_heading = "Rules")]
    skill: Vec<String>,
    /// The configuration file [default: skillgate.yaml, if present]
    #[arg(long, value_name = "FILE", env = "SKILLGATE_CONFIG", help_heading = "Rules")]
    config: Option<PathBuf>,
    /// Add the rules of this tenant of the configuration [default: default]
    #[arg(long, value_name = "NAME", help_heading = "Rules")]
    tenant: Option<String>,

    /// The workspace [default: the configuration's, or the current folder]
    #[arg(long, value_name = "DIR", env = "SKILLGATE_WORKSPACE", help_heading = "Session")]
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
    approval_mode: Option<Mode>,
    /// Let reads inside the workspace and read-only commands pass without a rule (the default)
    #[arg(long, overrides_with = "no_allow_reads", help_heading = "Session")]
    allow_reads: bool,
    /// Make reads and read-only commands need a rule too
    #[arg(long, help_heading = "Session")]
    no_allow_reads: bool,
}

pub struct Session {
    pub context: Context,
    pub rules: Vec<Entry>,
    pub ceilings: Vec<Ceiling>,
}

impl SessionArgs {
    pub fn open(&self) -> Result<Session, Failure> {
        let mut config = Config::load_or_default(self.config.as_deref())?;
        offline::enter_tenant(&mut config, self.tenant.as_deref())?;
        config.add_settings(&self.settings)?;
        terminal::remarks(&config);

        let context = self.context(&config)?;
        let mut rules = std::mem::take(&mut config.rules);
        for (decision, texts) in
            [(Decision::Allow, &self.allow), (Decision::Ask, &self.ask), (Decision::Deny, &self.deny)]
        {
            rules.extend(offline::compile(texts, decision, &Source::CommandLine, "")?);
        }
        let mut session = Session { context, rules, ceilings: Vec::new() };
        session.invoke(&self.skill, &config)?;
        Ok(session)
    }

    fn context(&self, config: &Config) -> Result<Context, Failure> {
        let workspace =
            real_folder(self.workspace.as_deref().or(config.workspace.as_deref()).unwrap_or(Path::new(".")))?;
        let mut context = offline::context(config, &workspace);
        WorkspaceFacts::detect(Path::new(&workspace)).apply_to(&mut context);
        context.cwd = self.cwd.as_deref().map_or(Ok(workspace), real_folder)?;
        context.home = self.home.clone().or_else(std::env::home_dir).as_deref().map(real_folder).transpose()?;
        context.allow_reads = self.allow_reads || (config.allow_reads && !self.no_allow_reads);
        context.mode = self.approval_mode.unwrap_or(config.approval_mode);
        if config.file.is_some() && context.mode > config.max_approval_mode {
            let (mode, max) = (context.mode, config.max_approval_mode);
            terminal::warn(&format!("a server would refuse `{mode}`, which is above `max_approval_mode` ({max})"));
        }
        Ok(context)
    }
}

/// Resolved paths are compared with these folders, so their links are followed too. A folder need not exist.
fn real_folder(path: &Path) -> Result<String, Failure> {
    let unusable = |cause: &dyn std::fmt::Display| format!("the folder `{}` cannot be used: {cause}", path.display());
    let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| unusable(&error))?;
    if real.is_file() {
        return Err(unusable(&"it is a file").into());
    }
    Ok(real.to_str().ok_or_else(|| unusable(&"its name is not UTF-8"))?.to_owned())
}
