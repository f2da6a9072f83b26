//! Which settings file gets the hooks, and how a personal one stays out of the repository.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use skillgate_agents::{Agent, git, settings::repository_top};
use skillgate_engine::escape_glob;

use crate::commands::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// The person's own settings for this project.
    Personal,
    Shared,
    User,
    Managed,
}

impl Choice {
    pub fn file(self, agent: &Agent, root: &Path) -> Result<PathBuf> {
        let file = match (self, agent.settings.personal_file) {
            // The last one is read in every folder and worktree of the repository.
            (Self::Personal, Some(name)) => (agent.settings.project_files)(root)
                .into_iter()
                .rfind(|file| file.ends_with(name)),
            (Self::Personal | Self::Shared, _) => Some(agent.project_settings(root)),
            (Self::User, _) => agent.user_settings(),
            (Self::Managed, _) => {
                let none = || format!("{} has no managed place for hooks; use --user", agent.name);
                Some(
                    (agent.settings.managed_files)()
                        .into_iter()
                        .next()
                        .ok_or_else(none)?,
                )
            }
        };
        Ok(file.ok_or("cannot find your home folder; set HOME")?)
    }
}

/// Keeps the file out of commits, in this clone alone.
pub fn exclude(file: &Path) -> io::Result<()> {
    if git::is_ignored(file) != Some(false) {
        return Ok(());
    }
    edit_exclusions(file, |lines, line| lines.push(line))
}

pub fn stop_excluding(file: &Path) -> io::Result<()> {
    edit_exclusions(file, |lines, line| lines.retain(|it| *it != line))
}

fn edit_exclusions(file: &Path, edit: impl FnOnce(&mut Vec<Vec<u8>>, Vec<u8>)) -> io::Result<()> {
    let Some((top, list)) =
        repository_top(file).and_then(|top| Some((top, git::exclude_file(top)?)))
    else {
        return Ok(());
    };
    let before = match fs::read(&list) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let lines = before.split_inclusive(|byte| *byte == b'\n');
    let ended = |line: &[u8]| [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
    let mut lines: Vec<_> = lines.map(ended).collect();
    let count = lines.len();
    let relative = file.strip_prefix(top).unwrap_or(file).to_string_lossy();
    edit(
        &mut lines,
        format!("/{}\n", escape_glob(&relative)).into_bytes(),
    );
    if lines.len() == count {
        return Ok(());
    }
    fs::create_dir_all(list.parent().unwrap_or(top))?;
    fs::write(list, lines.concat())
}
