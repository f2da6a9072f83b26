//! Asks git about a settings file.

use std::{
    path::Path,
    process::{Command, Output},
};

/// `None` if git cannot say, or there is no repository.
pub fn is_tracked(file: &Path) -> Option<bool> {
    let (folder, rest) = in_existing_folder(file)?;
    let listed = git(
        folder,
        &["ls-files", "--", &format!(":(icase,literal){rest}")],
    )?;
    listed.status.success().then_some(!listed.stdout.is_empty())
}

/// `None` if git cannot say, or there is no repository.
pub fn is_ignored(file: &Path) -> Option<bool> {
    let (folder, rest) = in_existing_folder(file)?;
    let status = git(folder, &["check-ignore", "--quiet", "--", rest])?.status;
    status.code().filter(|code| *code < 2).map(|code| code == 0)
}

/// The file in which a repository keeps the patterns that only its own clone ignores.
pub fn exclude_file(top: &Path) -> Option<std::path::PathBuf> {
    let named = git(top, &["rev-parse", "--git-path", "info/exclude"])?;
    let path = String::from_utf8(named.stdout).ok()?;
    named.status.success().then(|| top.join(path.trim_end()))
}

fn in_existing_folder(file: &Path) -> Option<(&Path, &str)> {
    let folder = file.ancestors().skip(1).find(|folder| folder.is_dir())?;
    Some((folder, file.strip_prefix(folder).ok()?.to_str()?))
}

fn git(folder: &Path, args: &[&str]) -> Option<Output> {
    // A repository's own configuration could name a program to run as the monitor.
    Command::new("git")
        .args(["-c", "core.fsmonitor=false"])
        .args(args)
        .current_dir(folder)
        .output()
        .ok()
}
