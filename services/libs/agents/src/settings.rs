//! Where an agent keeps its settings, and how it reads the rules in them.

use std::{
    env,
    path::{Path, PathBuf},
};

use skillgate_engine::{Decision, ToolKind};
use skillgate_text::read_text;

use crate::Agent;

pub const MAX_SETTINGS_MIB: u64 = 16;
const FILE_NAME: &str = "settings.json";

pub struct Layout {
    /// The variable that tells a hook the project's folder.
    pub project_variable: &'static str,
    /// The variable that moves the user's own settings.
    pub home_variable: &'static str,
    pub allows_comments: bool,
    /// The names of a project's settings files, within the agent's folder.
    pub file_names: &'static [&'static str],
    /// The project's files whose rules it obeys, whether they exist or not.
    pub project_files: fn(root: &Path) -> Vec<PathBuf>,
    /// Whether it takes allow rules and directories from one of those files.
    pub may_widen: fn(file: &Path, root: &Path) -> bool,
    pub keys: Keys,
    pub unescape: fn(&str) -> String,
    /// A warning, if it reads a rule differently from Skillgate.
    pub difference: fn(&RuleShape<'_>) -> Option<&'static str>,
}

/// The keys that an agent has beside those under `permissions`, as dotted paths.
pub struct Keys {
    /// Top-level keys that show a file to be this agent's, wherever it is.
    pub identifying: &'static [&'static str],
    pub rule_lists: &'static [(&'static str, Decision)],
    pub modes: &'static [&'static str],
    pub directories: &'static [&'static str],
    /// They narrow or widen what the agent does, but Skillgate does not apply them.
    pub not_applied: &'static [&'static str],
}

pub struct RuleShape<'a> {
    pub kind: ToolKind,
    /// The text in the parentheses.
    pub specifier: &'a str,
    pub allows: bool,
    pub is_users_own: bool,
}

impl RuleShape<'_> {
    pub fn is_path(&self) -> bool {
        matches!(self.kind, ToolKind::Read | ToolKind::Edit | ToolKind::Write)
    }
}

impl Agent {
    /// The agent that a settings file is read for when neither its folder nor its keys tell.
    pub fn assumed() -> &'static Self {
        &crate::claude_code::AGENT
    }

    /// The project's folder, as the agent tells it to a hook.
    pub fn project(&self) -> Option<PathBuf> {
        variable(self.settings.project_variable)
    }

    pub fn user_settings(&self) -> Option<PathBuf> {
        let usual = || Some(env::home_dir()?.join(self.folder));
        Some(
            variable(self.settings.home_variable)
                .or_else(usual)?
                .join(FILE_NAME),
        )
    }

    pub fn project_settings(&self, root: &Path) -> PathBuf {
        root.join(self.folder).join(FILE_NAME)
    }

    /// The files whose rules the agent obeys in `root`, whether they exist or not.
    pub fn settings_files(&self, root: &Path) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.user_settings());
        files.extend((self.settings.project_files)(root));
        files.dedup();
        files
    }

    /// Whether the agent takes allow rules and directories from `file`.
    pub fn may_widen(&self, file: &Path, root: &Path) -> bool {
        let is_users_own = self
            .user_settings()
            .is_some_and(|own| own.parent() == file.parent());
        is_users_own || (self.settings.may_widen)(file, root)
    }
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    jsonc_parser::parse_to_serde_value(
        &read_text(file, MAX_SETTINGS_MIB).ok()?,
        &Default::default(),
    )
    .ok()
}
