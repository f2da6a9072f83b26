//! Which of a project's settings Claude Code obeys.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    git,
    settings::{read_json, repository_top, variable},
};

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
    let top = repository_top(folder)?;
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
    !file.is_symlink()
        && !folder.is_symlink()
        && (main_checkout(folder).is_none() || git::is_tracked(file) == Some(false))
}

pub fn state_file() -> Option<PathBuf> {
    let home = variable("CLAUDE_CONFIG_DIR").or_else(env::home_dir)?;
    Some(home.join(".claude.json"))
}

/// Trust is recorded for a repository's main checkout. Outside one, it also covers the folders
/// below.
pub fn is_trusted_project(root: &Path) -> bool {
    let state: Value = state_file()
        .and_then(|file| read_json(&file))
        .unwrap_or_default();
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
