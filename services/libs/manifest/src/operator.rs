//! The skills that the operator provides to every workspace: the user, extension and bundled
//! levels.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use skillgate_config::Config;

use crate::{
    Found, Level, Origin, Refusal, Skill, read_skill,
    skill::digest_of,
    walk::{ManifestFile, Walk},
};

const BUNDLED: [(&str, &str); 1] = [("review", include_str!("../bundled/review/SKILL.md"))];

/// Reads the operator's folders, and parses again only the manifests that changed since the last
/// time.
#[derive(Debug)]
pub struct OperatorFolders {
    home: Option<PathBuf>,
    cache: HashMap<String, Arc<Skill>>,
}

impl OperatorFolders {
    pub fn new(home: Option<PathBuf>) -> Self {
        Self {
            home,
            cache: HashMap::new(),
        }
    }

    /// What the folders hold now. `config` must be the same each time.
    pub fn scan(&mut self, config: &Config) -> Found {
        let mut walk = Walk::default();
        let mut found = Found::default();
        let mut load = |outcomes: Vec<Result<ManifestFile, Refusal>>, extension: Option<&Path>| {
            for outcome in outcomes {
                match outcome.and_then(|file| self.load(&file, extension, config)) {
                    Ok(skill) => found.skills.push(skill),
                    Err(refusal) => found.refused.push(refusal),
                }
            }
        };
        if let Some(home) = &self.home {
            for folder in skillgate_agents::home_skill_folders() {
                load(walk.search_if_present(&home.join(folder)), None);
            }
        }
        for folder in &config.skills.folders {
            load(walk.search(folder), None);
        }
        for extension in &config.skills.extensions {
            load(walk.search(&extension.join("skills")), Some(extension));
        }
        for (name, text) in BUNDLED {
            let origin = Origin::stored(Level::Bundled, name);
            match self.cache.get(&origin.path).cloned() {
                Some(skill) => found.skills.push(skill),
                None => found.add(read_skill(text.as_bytes(), origin, config)),
            }
        }
        self.cache = found
            .skills
            .iter()
            .map(|skill| (skill.path.clone(), Arc::clone(skill)))
            .collect();
        found
    }

    fn load(
        &self,
        file: &ManifestFile,
        extension: Option<&Path>,
        config: &Config,
    ) -> Result<Arc<Skill>, Refusal> {
        let path = file.path.to_string_lossy();
        let content = file.read()?;
        if let Some(skill) = self
            .cache
            .get(&*path)
            .filter(|skill| skill.digest == digest_of(&content))
        {
            return Ok(Arc::clone(skill));
        }
        let level = if extension.is_some() {
            Level::Extension
        } else {
            Level::User
        };
        let mut origin = Origin::in_folder(level, &path, file.path.parent().unwrap_or(&file.path));
        origin.extension_root = extension.map(|root| root.to_string_lossy().into_owned());
        read_skill(&content, origin, config).map(Arc::new)
    }
}
