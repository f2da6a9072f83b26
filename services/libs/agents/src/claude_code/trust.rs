//! Which of a project's settings Claude Code obeys.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::settings::{read_json, variable};

pub fn project_files(root: &Path) -> Vec<PathBuf> {
    // "Don't ask again" is saved at the top of the repository, even from a subfolder or a worktree.
    let folders = [Some(root.to_owned()), main_checkout(root)]
        .into_iter()
        .flatten();
    let local = folders.map(|folder| folder.join(".claude/settings.local.json"));
    [super::AGENT.project_settings(root)]
        .into_iter()
        .chain(local)
        .collect()
}

/// Until the person trusts a project, only the ask and deny rules of its files count.
pub fn may_widen(file: &Path, root: &Path) -> bool {
    is_trusted_project(root) || is_untracked_local(file)
}

fn main_checkout(folder: &Path) -> Option<PathBuf> {
    let top = folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    let of_worktree = || {
        let link = fs::read_to_string(top.join(".git")).ok()?;
        let own = top
            .join(link.strip_prefix("gitdir:")?.trim())
            .canonicalize()
            .ok()?;
        let worktrees = own
            .parent()
            .filter(|parent| parent.ends_with(".git/worktrees"))?;
        Some(worktrees.parent()?.parent()?.to_owned())
    };
    Some(of_worktree().unwrap_or_else(|| top.to_owned()))
}

/// Where "don't ask again" is saved. It is the person's own, unless it came with the repository.
fn is_untracked_local(file: &Path) -> bool {
    let Some(folder) = file
        .parent()
        .filter(|_| file.ends_with("settings.local.json"))
    else {
        return false;
    };
    let mut git = Command::new("git");
    git.args([
        "-c",
        "core.fsmonitor=false",
        "ls-files",
        "--",
        ":(icase)settings.local.json",
    ])
    .current_dir(folder);
    let mut is_untracked = || {
        git.output()
            .is_ok_and(|listed| listed.status.success() && listed.stdout.is_empty())
    };
    !file.is_symlink()
        && !folder.is_symlink()
        && (main_checkout(folder).is_none() || is_untracked())
}

/// Trust is recorded for a repository's main checkout. Outside one, it also covers the folders
/// below.
fn is_trusted_project(root: &Path) -> bool {
    let Some(home) = variable("CLAUDE_CONFIG_DIR").or_else(env::home_dir) else {
        return false;
    };
    let state = read_json::<Value>(&home.join(".claude.json")).unwrap_or_default();
    let is_trusted = |folder: &Path| {
        let accepted = || {
            state
                .get("projects")?
                .get(folder.to_str()?)?
                .get("hasTrustDialogAccepted")?
                .as_bool()
        };
        accepted() == Some(true)
    };
    match main_checkout(root) {
        Some(top) => is_trusted(&top),
        None => root.ancestors().any(is_trusted),
    }
}
