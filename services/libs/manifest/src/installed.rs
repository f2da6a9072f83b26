//! The skills and commands that an agent finds on this machine, under the agent's names for them.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use ignore::WalkBuilder;
use skillgate_agents::{
    Agent,
    skills::{self, Folder, Holds},
};
use skillgate_config::Config;

use crate::{
    Level, Origin, Refusal, Skill, read_skill,
    walk::{MANIFEST, ManifestFile, Walk},
};

/// How many files and folders a search for nested skills, or through a folder of commands, reads.
const MAX_ENTRIES: usize = 200_000;

#[derive(Clone, Debug)]
pub struct Installed {
    pub name: String,
    pub path: PathBuf,
    pub level: skills::Level,
    pub plugin_root: Option<PathBuf>,
    /// What may stand before its name: that of its plugin, or the folder that a nested one is in.
    prefix: Option<String>,
}

/// All of them, in order of precedence.
pub fn installed_skills(agent: &Agent, root: &Path) -> Vec<Installed> {
    let mut all = usual(agent, root);
    all.extend(nested(agent, root, root));
    all
}

impl Installed {
    pub fn new(name: String, path: PathBuf, level: &str, plugin_root: Option<PathBuf>) -> Self {
        let levels = [skills::Level::User, skills::Level::Extension];
        let level = levels.into_iter().find(|it| it.name() == level);
        Self {
            name,
            path,
            level: level.unwrap_or_default(),
            plugin_root,
            prefix: None,
        }
    }

    /// The one that the agent runs for `name`, when it started in `root` and is now in `cwd`.
    pub fn find(agent: &Agent, root: &Path, cwd: &Path, name: &str) -> Option<Self> {
        let mut all = usual(agent, root);
        // Reading every file and walking the project take longer, so each waits until it is needed.
        let by_place = |it: &&Self| it.name == name;
        let by_declaration = |it: &&Self| {
            it.declared_name()
                .is_some_and(|own| it.qualified(&own) == name)
        };
        let found = all
            .iter()
            .find(by_place)
            .or_else(|| all.iter().find(by_declaration));
        if let Some(found) = found {
            return Some(found.clone());
        }
        all.splice(..0, nested(agent, root, cwd));
        let loosely = |it: &Self| {
            it.answers_to(name, &it.name)
                || it
                    .declared_name()
                    .is_some_and(|own| it.answers_to(name, &own))
        };
        all.into_iter().find(loosely)
    }

    /// The names of their folders, and those that they declare.
    pub fn names(agent: &Agent, root: &Path) -> HashSet<String> {
        let both = |it: Self| {
            [
                it.declared_name().map(|own| it.qualified(&own)),
                Some(it.name),
            ]
        };
        usual(agent, root)
            .into_iter()
            .flat_map(both)
            .flatten()
            .collect()
    }

    pub fn content(&self) -> Result<Vec<u8>, Refusal> {
        ManifestFile::at(self.path.clone()).read()
    }

    /// The skill's own folder. A command has none.
    pub fn directory(&self) -> Option<&Path> {
        self.path.parent().filter(|_| self.path.ends_with(MANIFEST))
    }

    pub fn parse(&self, content: &[u8], config: &Config) -> Result<Skill, Refusal> {
        let mut skill = read_skill(content, self.origin(), config)?;
        skill.name.clone_from(&self.name);
        skill.is_external = true;
        Ok(skill)
    }

    fn origin(&self) -> Origin {
        let level = match self.level {
            skills::Level::Project => Level::Project,
            skills::Level::User => Level::User,
            skills::Level::Extension => Level::Extension,
        };
        let path = self.path.to_string_lossy().into_owned();
        let mut origin = match self.directory() {
            Some(directory) => Origin::in_folder(level, &path, directory),
            None => Origin::stored(level, &self.name),
        };
        origin.path = path;
        let plugin_root = self.plugin_root.as_ref();
        origin.extension_root = plugin_root.map(|root| root.to_string_lossy().into_owned());
        origin
    }

    fn declared_name(&self) -> Option<String> {
        let skill = read_skill(&self.content().ok()?, self.origin(), &Config::default()).ok()?;
        Some(skill.front_matter.get("name")?.as_str()?.to_owned())
    }

    fn qualified(&self, own: &str) -> String {
        format!("{}{own}", self.prefix.as_deref().unwrap_or_default())
    }

    /// Whether `wanted` is the name `own`, with or without the prefix on either.
    fn answers_to(&self, wanted: &str, own: &str) -> bool {
        let bare = |name| {
            self.prefix
                .as_deref()
                .and_then(|it| str::strip_prefix(name, it))
                .unwrap_or(name)
        };
        bare(wanted) == bare(own)
    }
}

fn usual(agent: &Agent, root: &Path) -> Vec<Installed> {
    let mut walk = Walk::default();
    let folders = (agent.skills.folders)(root);
    folders
        .iter()
        .flat_map(|folder| search(&mut walk, folder))
        .collect()
}

/// Those in the folders below `root`, the ones around `cwd` first.
fn nested(agent: &Agent, root: &Path, cwd: &Path) -> Vec<Installed> {
    if !agent.skills.are_nested {
        return Vec::new();
    }
    // The agent passes over what git ignores, and knows no other ignore file.
    let mut tree = WalkBuilder::new(root);
    tree.ignore(false)
        .hidden(false)
        .filter_entry(|it| it.file_name() != ".git");
    let entries = tree.build().take(MAX_ENTRIES).flatten();
    let mut parents: Vec<_> = entries
        .filter(|it| it.depth() > 0 && it.file_type().is_some_and(|kind| kind.is_dir()))
        .map(ignore::DirEntry::into_path)
        .filter(|parent| parent.join(agent.own_skill_folder()).is_dir())
        .collect();
    parents.sort_by_key(|parent| (!cwd.starts_with(parent), parent.clone()));
    let mut walk = Walk::default();
    let mut all = Vec::new();
    for parent in parents {
        let path = parent.join(agent.own_skill_folder());
        let relative = parent.strip_prefix(root).unwrap_or(&parent);
        for mut skill in search(
            &mut walk,
            &Folder::new(path, Holds::Skills, skills::Level::Project),
        ) {
            skill.prefix = Some(format!("{}:", relative.display()));
            all.push(skill);
        }
    }
    all
}

fn search(walk: &mut Walk, folder: &Folder) -> Vec<Installed> {
    let named: Vec<_> = match folder.holds {
        Holds::Skills => {
            let files = walk.search_if_present(&folder.path).into_iter().flatten();
            let named = |file: ManifestFile| {
                Some((
                    file.path.parent()?.file_name()?.to_str()?.to_owned(),
                    file.path,
                ))
            };
            files.filter_map(named).collect()
        }
        Holds::Commands => commands(&folder.path),
    };
    let plugin = folder.plugin.as_ref();
    let prefix = plugin.map(|plugin| format!("{}:", plugin.name));
    let installed = |(name, path)| Installed {
        name: format!("{}{name}", prefix.as_deref().unwrap_or_default()),
        path,
        level: folder.level,
        plugin_root: plugin.map(|plugin| plugin.root.clone()),
        prefix: prefix.clone(),
    };
    named.into_iter().map(installed).collect()
}

/// `ops/ship.md` is the command `ops:ship`. `folder` may also be one file.
fn commands(folder: &Path) -> Vec<(String, PathBuf)> {
    let named = |path: PathBuf| {
        let base = if path == folder {
            folder.parent()?
        } else {
            folder
        };
        let name = path
            .strip_prefix(base)
            .ok()?
            .to_str()?
            .strip_suffix(".md")?;
        path.is_file()
            .then(|| (name.replace('/', ":"), path.clone()))
    };
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    let entries = walk.build().take(MAX_ENTRIES).flatten();
    entries
        .filter_map(|entry| named(entry.into_path()))
        .collect()
}
