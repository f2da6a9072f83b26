//! The skills that the operator provides to every workspace: the user, extension and bundled
//! levels.

use std::{
    collections::{HashMap, HashSet},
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
    /// By name, the manifest that had it at the last scan.
    holders: HashMap<String, String>,
}

impl OperatorFolders {
    pub fn new(home: Option<PathBuf>) -> Self {
        Self {
            home,
            cache: HashMap::new(),
            holders: HashMap::new(),
        }
    }

    /// Call this when the configuration changes, since manifests are checked against it.
    pub fn parse_again(&mut self) {
        self.cache.clear();
    }

    /// What the folders hold now.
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
        self.hold_names(&mut found, config);
        self.cache = found
            .skills
            .iter()
            .map(|skill| (skill.path.clone(), Arc::clone(skill)))
            .collect();
        found
    }

    /// While a skill's manifest is being saved, a weaker skill of the same name must not take its
    /// place, since that one may grant more.
    fn hold_names(&mut self, found: &mut Found, config: &Config) {
        let extensions = config.skills.extensions.iter();
        let roots: Vec<_> = extensions
            .chain(&config.skills.folders)
            .chain(&self.home)
            .collect();
        let loaded: HashSet<_> = found.skills.iter().map(|skill| &skill.path).collect();
        self.holders.retain(|_, path| {
            let is_searched = |folder: &Path| roots.iter().any(|root| folder.starts_with(root));
            let folder = Path::new(path).parent();
            !loaded.contains(path) && folder.is_some_and(|it| is_searched(it) && it.is_dir())
        });
        found.held = self.holders.keys().cloned().collect();
        found.skills.retain(|skill| {
            // An extension's skill also answers to its name without the prefix.
            let bare = skill.name.split_once(':').map(|(_, bare)| bare);
            let mut names = [skill.name.as_str()].into_iter().chain(bare);
            let Some(holder) = names.find_map(|name| self.holders.get(name)) else {
                return true;
            };
            let reason = format!(
                "its name belongs to {holder}, which does not load; mend that file, or remove its \
                 folder"
            );
            found.refused.push(Refusal::new(&skill.path, reason));
            false
        });
        for skill in &found.skills {
            if !self.holders.contains_key(&skill.name) {
                self.holders.insert(skill.name.clone(), skill.path.clone());
            }
        }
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
        // Cut this early, a manifest would load with none of its restrictions.
        let is_cut = skillgate_text::decode(&content).is_ok_and(|it| "--".starts_with(it.trim()));
        if is_cut {
            return Err(Refusal::new(&*path, "the file is empty"));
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
