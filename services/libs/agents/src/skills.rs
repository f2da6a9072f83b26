//! Where an agent finds the skills that it runs by itself, and what running one does.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    Agent,
    settings::{home_of, up_to_repository},
};

pub struct Skills {
    /// The folders that it searches when it starts in `root`, in order of precedence.
    pub folders: fn(root: &Path) -> Vec<Folder>,
    /// It also finds its own skill folder below any folder of the project.
    pub are_nested: bool,
    /// The shell commands that it runs while it loads a skill's text, with no hook for them.
    pub inline_commands: fn(&Invocation<'_>) -> Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub holds: Holds,
    pub level: Level,
    pub plugin: Option<Plugin>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holds {
    /// Folders with a `SKILL.md`.
    Skills,
    /// Markdown files, each a command.
    Commands,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Project,
    User,
    Extension,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::User => "user",
            Self::Extension => "extension",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Plugin {
    /// The start of its skills' names.
    pub name: String,
    pub root: PathBuf,
}

/// One run of a skill.
pub struct Invocation<'a> {
    pub text: &'a str,
    pub arguments: &'a str,
    pub cwd: &'a Path,
    /// The names and values of the variables that the text may use.
    pub variables: &'a [(&'a str, &'a str)],
}

/// The agent's folders at each level of the repository, then its own in the home, then the `shared`
/// ones there.
pub(crate) fn usual_folders(agent: &Agent, root: &Path, shared: &[&str]) -> Vec<Folder> {
    let of_project = up_to_repository(root)
        .flat_map(|folder| agent.skill_folders.iter().map(|name| folder.join(name)));
    let own = home_of(agent).map(|home| home.join("skills"));
    let shared = shared
        .iter()
        .filter_map(|name| Some(std::env::home_dir()?.join(name)));
    let at = |level| move |path| Folder::new(path, Holds::Skills, level);
    let of_user = own.into_iter().chain(shared).map(at(Level::User));
    of_project.map(at(Level::Project)).chain(of_user).collect()
}

impl Folder {
    pub fn new(path: PathBuf, holds: Holds, level: Level) -> Self {
        Self {
            path,
            holds,
            level,
            plugin: None,
        }
    }
}

impl Plugin {
    pub(crate) fn folder(&self, path: &str, holds: Holds) -> Folder {
        let path = self.root.join(path).components().collect();
        Folder {
            plugin: Some(self.clone()),
            ..Folder::new(path, holds, Level::Extension)
        }
    }
}
