//! A workspace's own skills. The process with access to the disk reads the files, and the skill
//! service parses them.

use skillgate_agents::project_skill_folders;
use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use skillgate_config::Config;

use crate::{
    Found, Level, Origin, Refusal, read_skill,
    walk::{MANIFEST, Walk},
};

pub const MAX_PROJECT_FILES: usize = 20_000;

/// The most that a project's manifests may hold together.
pub const MAX_PROJECT_BYTES: usize = 32 << 20;

/// A `SKILL.md` of a project, not yet parsed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProjectFile {
    /// Relative to the workspace.
    pub path: String,
    pub content: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProjectFiles {
    pub files: Vec<ProjectFile>,
    pub refused: Vec<Refusal>,
}

/// The root of the repository that holds `cwd`, if that is within the workspace.
pub fn repository_of<'p>(workspace: &Path, cwd: &'p Path) -> Option<&'p Path> {
    let mut folders = cwd.ancestors().take_while(|it| it.starts_with(workspace));
    folders.find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

/// Reads the manifests in the skill folders of the workspace, and of each folder from `cwd` up to
/// its repository's root. Files and refusals together stay within the project limits.
pub fn read_project(workspace: &Path, cwd: &Path) -> ProjectFiles {
    let repository = repository_of(workspace, cwd);
    let is_below =
        |it: &&Path| *it != workspace && repository.is_some_and(|root| it.starts_with(root));
    let below = cwd.ancestors().take_while(is_below);
    let below = Vec::from_iter(below.flat_map(|folder| folder.strip_prefix(workspace)));
    let mut project = ProjectFiles::default();
    let workspace = match fs::canonicalize(workspace) {
        Ok(real) => real,
        Err(error) => {
            project.refused.push(Refusal::new(
                ".",
                format!("cannot read the workspace: {error}"),
            ));
            return project;
        }
    };
    let relative = |path: &Path| {
        path.strip_prefix(&workspace)
            .unwrap_or(path)
            .to_string_lossy()
            .into_owned()
    };
    let mut walk = Walk::within(workspace.clone());
    let mut bytes_left = MAX_PROJECT_BYTES;
    let outcomes = skill_folders(below.into_iter().chain([Path::new("")]))
        .flat_map(|folder| walk.search_if_present(&workspace.join(folder)));
    for (count, outcome) in (1..).zip(outcomes) {
        let path = relative(
            outcome
                .as_ref()
                .map_or_else(|refusal| Path::new(&refusal.path), |file| &file.path),
        );
        if count > MAX_PROJECT_FILES {
            let reason = format!(
                "a project may have {MAX_PROJECT_FILES} skills; this and later ones were not read"
            );
            project.refused.push(Refusal::new(path, reason));
            break;
        }
        match outcome.and_then(|file| file.read()) {
            Err(refusal) => project.refused.push(Refusal { path, ..refusal }),
            Ok(content) if content.len() > bytes_left => {
                let reason = format!(
                    "the project's manifests would be over {} MiB in all",
                    MAX_PROJECT_BYTES >> 20
                );
                project.refused.push(Refusal::new(path, reason));
            }
            Ok(content) => {
                bytes_left -= content.len();
                project.files.push(ProjectFile { path, content });
            }
        }
    }
    project
}

/// Parses a project's manifests without touching the disk. The paths may come from a client, and
/// may be absolute.
pub fn load_project(project: ProjectFiles, workspace: &Path, cwd: &Path, config: &Config) -> Found {
    let below = cwd.strip_prefix(workspace).unwrap_or(Path::new(""));
    let searched: Vec<_> = skill_folders(below.ancestors()).collect();
    let mut found = Found {
        refused: project.refused,
        ..Found::default()
    };
    let mut placed = Vec::new();
    for file in &project.files {
        match place(&file.path, workspace, &searched) {
            Some((rank, folder)) => placed.push((rank, workspace.join(folder), file)),
            None => {
                let folders = Vec::from_iter(project_skill_folders()).join(", ");
                let reason = format!(
                    "a project's skill is NAME/{MANIFEST} in one of the workspace's {folders}"
                );
                found.refused.push(Refusal::new(&file.path, reason));
            }
        }
    }
    placed.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    for (_, directory, file) in placed {
        let origin = Origin::in_folder(Level::Project, &file.path, &directory);
        found.add(read_skill(&file.content, origin, config));
    }
    found
}

/// Whether [`read_project`] would find the manifest at this path in a workspace.
pub fn is_project_skill(relative: &Path) -> bool {
    project_skill_folders().any(|folder| relative.starts_with(folder))
}

/// The skill folders of each of `folders`, in order of precedence.
fn skill_folders<'p>(folders: impl Iterator<Item = &'p Path>) -> impl Iterator<Item = PathBuf> {
    folders.flat_map(|folder| project_skill_folders().map(|skills| folder.join(skills)))
}

/// Which skill folder holds `path`, and the skill's own folder relative to the workspace.
fn place(path: &str, workspace: &Path, searched: &[PathBuf]) -> Option<(usize, PathBuf)> {
    let written = Path::new(path);
    let relative = if written.is_absolute() {
        written.strip_prefix(workspace).ok()?
    } else {
        written
    };
    let relative: PathBuf = relative
        .components()
        .filter(|part| *part != Component::CurDir)
        .map(|part| matches!(part, Component::Normal(_)).then_some(part))
        .collect::<Option<_>>()?;
    let folder = relative
        .parent()
        .filter(|_| relative.ends_with(MANIFEST) && !path.contains(char::is_control))?;
    let rank = searched
        .iter()
        .position(|skills| folder.starts_with(skills) && folder != skills)?;
    Some((rank, folder.to_owned()))
}
