//! The agents that have hooks, and where each keeps its settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use serde_json::Value;
use skillgate_config::read_text;

/// As for any settings file.
pub const MAX_SETTINGS_MIB: u64 = 16;

const SETTINGS: &str = "settings.json";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Agent {
    ClaudeCode,
    QwenCode,
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.pick("claude-code", "qwen-code"))
    }
}

impl Agent {
    pub fn pick<T>(self, claude: T, qwen: T) -> T {
        if self == Self::ClaudeCode { claude } else { qwen }
    }

    /// The project's folder, as the agent tells it to a hook.
    pub fn project(self) -> Option<PathBuf> {
        variable(self.pick("CLAUDE_PROJECT_DIR", "QWEN_PROJECT_DIR"))
    }

    pub fn user_settings(self) -> Option<PathBuf> {
        let usual = || Some(env::home_dir()?.join(self.folder()));
        Some(variable(self.pick("CLAUDE_CONFIG_DIR", "QWEN_HOME")).or_else(usual)?.join(SETTINGS))
    }

    pub fn project_settings(self, root: &Path) -> PathBuf {
        root.join(self.folder()).join(SETTINGS)
    }

    /// The files whose rules the agent obeys in `root`, whether they exist or not.
    pub fn settings_files(self, root: &Path) -> Vec<PathBuf> {
        let mut files = Vec::from_iter(self.user_settings());
        match self {
            Self::ClaudeCode => {
                // "Don't ask again" is saved at the top of the repository, even from a folder below it or a worktree.
                let local = [Some(root.to_owned()), main_checkout(root)].into_iter().flatten();
                files.push(self.project_settings(root));
                files.extend(local.map(|folder| folder.join(".claude/settings.local.json")));
            }
            Self::QwenCode if qwen_trusts(files.first(), root) => files.push(self.project_settings(root)),
            Self::QwenCode => {}
        }
        files.dedup();
        files
    }

    /// Whether the agent takes allow rules and directories from `file`. Until the person trusts a project, Claude Code
    /// takes only the ask and deny rules of its files.
    pub fn lets_widen(self, file: &Path, root: &Path) -> bool {
        let is_own = self.user_settings().is_some_and(|own| own.parent() == file.parent());
        self == Self::QwenCode || is_own || claude_trusts(root) || is_untracked_local(file)
    }

    pub fn folder(self) -> &'static str {
        self.pick(".claude", ".qwen")
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn main_checkout(folder: &Path) -> Option<PathBuf> {
    let top = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let of_worktree = || {
        let link = fs::read_to_string(top.join(".git")).ok()?;
        let own = top.join(link.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        let worktrees = own.parent().filter(|parent| parent.ends_with(".git/worktrees"))?;
        Some(worktrees.parent()?.parent()?.to_owned())
    };
    Some(of_worktree().unwrap_or_else(|| top.to_owned()))
}

/// Where "don't ask again" is saved. It is the person's own, unless it came with the repository.
fn is_untracked_local(file: &Path) -> bool {
    let Some(folder) = file.parent().filter(|_| file.ends_with("settings.local.json")) else { return false };
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "ls-files", "--", ":(icase)settings.local.json"]).current_dir(folder);
    let mut is_untracked = || git.output().is_ok_and(|listed| listed.status.success() && listed.stdout.is_empty());
    !file.is_symlink() && !folder.is_symlink() && (main_checkout(folder).is_none() || is_untracked())
}

/// Trust is recorded for a repository's main checkout. Outside one, it also covers the folders below.
fn claude_trusts(root: &Path) -> bool {
    let Some(home) = variable("CLAUDE_CONFIG_DIR").or_else(env::home_dir) else { return false };
    let state = read_json::<Value>(&home.join(".claude.json")).unwrap_or_default();
    let is_trusted = |folder: &Path| {
        let accepted = || state.get("projects")?.get(folder.to_str()?)?.get("hasTrustDialogAccepted")?.as_bool();
        accepted() == Some(true)
    };
    match main_checkout(root) {
        Some(top) => is_trusted(&top),
        None => root.ancestors().any(is_trusted),
    }
}

/// Qwen Code ignores the settings of a folder that the person has not trusted, so their rules must not come in by us.
fn qwen_trusts(user_settings: Option<&PathBuf>, root: &Path) -> bool {
    let Some(user_settings) = user_settings else { return true };
    let switch =
        read_json::<Value>(user_settings).and_then(|all| all.pointer("/security/folderTrust/enabled")?.as_bool());
    let list = variable("QWEN_CODE_TRUSTED_FOLDERS_PATH");
    let list = list.unwrap_or_else(|| user_settings.with_file_name("trustedFolders.json"));
    let choices = read_json::<BTreeMap<PathBuf, String>>(&list).unwrap_or_default();
    let reach = |(folder, level): (&PathBuf, &String)| {
        let folder = folder.canonicalize().ok()?;
        let folder = if level == "TRUST_PARENT" { folder.parent()? } else { &folder };
        root.starts_with(folder).then(|| (folder.components().count(), !level.starts_with("TRUST_")))
    };
    // The switch may also be on in a system file, so a refusal counts without it.
    choices.iter().filter_map(reach).max().map_or(switch != Some(true), |(_, is_refused)| !is_refused)
}

fn read_json<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    jsonc_parser::parse_to_serde_value(&read_text(file, MAX_SETTINGS_MIB).ok()?, &Default::default()).ok()
}
