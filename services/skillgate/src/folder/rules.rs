//! The files whose rules hold for an agent that starts in a folder: its own settings and, with no
//! gateway, the person's and the project's `skillgate.yaml`.

use std::{
    cell::LazyCell,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use serde_json::Value;
use sha2::{Digest, Sha256};
use skillgate_agents::{
    Agent,
    hooks::SettingsFile,
    settings::{MAX_SETTINGS_MIB, Scope, repository_top, up_to_outermost_repository},
};
use skillgate_config::{Config, FILE_NAME, Obeyed};
use skillgate_engine::{Decision, ToolKind, escape_glob};
use skillgate_text::{read_lossy, read_text};

use super::yaml::Yaml;
use crate::{failure::Result, home};

const ONLY_MANAGED_RULES: &str = "allowManagedPermissionRulesOnly";

pub struct RuleFiles {
    agent: &'static Agent,
    root: PathBuf,
    is_local: bool,
    settings: Vec<(PathBuf, Scope, String)>,
    yamls: Vec<Yaml>,
}

/// One file, with only the rules that count.
pub struct InForce {
    pub rules: SettingsFile,
    pub warnings: Vec<String>,
    /// For one of the agent's settings files.
    pub settings: Option<(Scope, Value)>,
}

impl RuleFiles {
    pub fn read(agent: &'static Agent, root: &Path, is_local: bool) -> Result<Self> {
        let mut settings = Vec::new();
        for (file, scope) in agent.rule_files(root) {
            if !is_absent(file.metadata()) {
                let text = read_lossy(&file, MAX_SETTINGS_MIB)?;
                settings.push((file, scope, text));
            }
        }
        let mut yamls = Vec::new();
        if is_local {
            let of_project =
                up_to_outermost_repository(root).map(|folder| (folder.to_owned(), false));
            for (folder, is_own) in [(home::config()?, true)].into_iter().chain(of_project) {
                let file = folder.join(FILE_NAME);
                // A dangling link counts as present, so that its rules are not silently lost.
                if !is_absent(file.symlink_metadata()) {
                    let text = read_text(&file, MAX_SETTINGS_MIB)?;
                    yamls.push(Yaml::new(file, text, is_own));
                }
            }
        }
        Ok(Self {
            agent,
            root: root.to_owned(),
            is_local,
            settings,
            yamls,
        })
    }

    /// Changes whenever [`Self::in_force`] may.
    pub fn digest(&self) -> Result<String> {
        let mut digest = Sha256::new();
        let mut add = |part: &[u8]| {
            digest.update(part.len().to_be_bytes());
            digest.update(part);
        };
        // Another release may read the same files differently.
        add(env!("CARGO_PKG_VERSION").as_bytes());
        add(self.root.as_os_str().as_encoded_bytes());
        let project = repository_top(&self.root).unwrap_or(&self.root);
        add(project.as_os_str().as_encoded_bytes());
        let yamls = self.yamls.iter().map(|yaml| (&yaml.path, &yaml.text));
        for (path, text) in self
            .settings
            .iter()
            .map(|(path, _, text)| (path, text))
            .chain(yamls)
        {
            add(path.as_os_str().as_encoded_bytes());
            add(text.as_bytes());
        }
        for yaml in self.yamls.iter().filter(|yaml| !yaml.has_only_rules()) {
            add(&serde_json::to_vec(&yaml.rules()?)?);
        }
        // The record of trust can be large, so it is read only when it has changed.
        let trust = (self.agent.settings.trust_file)().filter(|_| self.is_local);
        let trust = trust.and_then(|file| file.metadata().ok());
        add(format!("{:?}", trust.map(|it| (it.len(), it.modified().ok()))).as_bytes());
        Ok(format!("{:x}", digest.finalize()))
    }

    /// What decides besides the rules, for a hook with no gateway.
    pub fn config(&self) -> Result<Config> {
        let (mut own, mut of_project) = (None, Vec::new());
        for yaml in self.yamls.iter().filter(|yaml| !yaml.has_only_rules()) {
            match yaml.is_own {
                true => own = Some(yaml.config()?),
                false => of_project.push(yaml.config()?),
            }
        }
        let project = repository_top(&self.root).unwrap_or(&self.root);
        let is_trusted = |file: &Config| {
            file.file.as_ref().is_some_and(|it| it.starts_with(project))
                && (self.agent.settings.trusts)(&self.root)
        };
        Ok(Config {
            own_folders: vec![home::config()?, home::state()?],
            own_program: std::env::current_exe().ok(),
            ..Config::for_local_hooks(own, &of_project, is_trusted)?
        })
    }

    fn obeyed(&self, file: &Path, scope: Scope, text: &str) -> Result<Obeyed> {
        Ok(match &self.agent.settings.own_rules {
            Some(language) => Obeyed::translate(self.agent, language, file, text),
            None => Obeyed::read(self.agent, file, scope, text)?,
        })
    }

    pub fn only_managed_rules_allow(&self) -> Result<bool> {
        for (file, scope, text) in &self.settings {
            if *scope == Scope::Managed && text.contains(ONLY_MANAGED_RULES) {
                let json = self.obeyed(file, *scope, text)?.json;
                if json
                    .get(ONLY_MANAGED_RULES)
                    .is_some_and(|it| *it != false && !it.is_null())
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn in_force(&self) -> Result<Vec<InForce>> {
        let Self { agent, root, .. } = self;
        let is_locked = self.only_managed_rules_allow()?;
        let locked = format!("managed settings set `{ONLY_MANAGED_RULES}`");
        let untrusted = format!(
            "this folder is not trusted yet; start {} here and accept its question",
            agent.name
        );
        let mut all = Vec::new();
        for (file, scope, text) in &self.settings {
            let Obeyed {
                rules,
                warnings,
                json,
            } = self.obeyed(file, *scope, text)?;
            let mut read = InForce {
                rules,
                warnings,
                settings: Some((*scope, json)),
            };
            if *scope == Scope::Repository {
                read.rules.narrow();
            } else if is_locked && *scope != Scope::Managed {
                read.drop_allow_rules(&locked);
            } else if read.rules.widens() && !agent.may_widen(file, *scope, root) {
                read.drop_allow_rules(&untrusted);
            }
            // The agent's own reading of an allow rule starts where the agent did.
            let project = match agent.settings.own_rules {
                Some(_) => repository_top(root),
                None => (file.ancestors().nth(2))
                    .filter(|_| matches!(scope, Scope::Project | Scope::Repository)),
            };
            if let Some(top) = project.filter(|it| it != root) {
                anchor(&mut read.rules, top, false);
            }
            all.push(read);
        }
        let is_trusted = LazyCell::new(|| (agent.settings.trusts)(root));
        let project = repository_top(root).unwrap_or(root);
        for yaml in &self.yamls {
            let mut warnings = yaml.config()?.warnings.clone();
            for rules in yaml.rules()? {
                let mut read = InForce {
                    rules,
                    warnings: std::mem::take(&mut warnings),
                    settings: None,
                };
                if is_locked {
                    read.drop_allow_rules(&locked);
                } else if !yaml.is_own && !yaml.path.starts_with(project) {
                    read.drop_allow_rules("it belongs to a repository around this one");
                } else if read.rules.widens() && !yaml.is_own && !*is_trusted {
                    read.drop_allow_rules(&untrusted);
                }
                // The person's own restrictions hold in all of a repository, wherever the agent starts.
                let top = if yaml.is_own {
                    repository_top(root)
                } else {
                    yaml.path.parent()
                };
                if let Some(top) = top.filter(|top| top != root) {
                    anchor(&mut read.rules, top, !yaml.is_own);
                }
                all.push(read);
            }
        }
        Ok(all)
    }
}

impl InForce {
    fn drop_allow_rules(&mut self, why: &str) {
        if self.rules.widens() {
            let path = &self.rules.path;
            self.warnings
                .push(format!("{path}: its allow rules do not count, since {why}"));
        }
        self.rules.narrow();
    }
}

/// A file that is there and cannot be read is an error, since it may hold deny rules.
fn is_absent<T>(found: std::io::Result<T>) -> bool {
    found.is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// For the file of a folder above the one that the agent started in: makes its paths start at `top`.
/// Restrictions also keep their usual meaning.
fn anchor(file: &mut SettingsFile, top: &Path, moves_allows: bool) {
    let top = top.to_string_lossy();
    if moves_allows {
        for rule in &mut file.allow {
            *rule = anchored(rule, &top).unwrap_or_else(|| rule.clone());
        }
    }
    for decision in [Decision::Ask, Decision::Deny] {
        let list = file.list(decision);
        // Each stays beside its original, since an exception applies to the rules before it.
        let both = |rule: String| [anchored(&rule, &top), Some(rule)];
        *list = list.drain(..).flat_map(both).flatten().collect();
    }
}

/// `None` unless the rule is about a relative path.
fn anchored(rule: &str, top: &str) -> Option<String> {
    use ToolKind::{Edit, List, Read, Search, Write};
    let (name, specifier) = rule.strip_suffix(')')?.split_once('(')?;
    let specifier = specifier.trim();
    let (sign, path) = specifier
        .strip_prefix('!')
        .map_or(("", specifier), |path| ("!", path));
    let is_about_paths = matches!(ToolKind::of(name)?, Read | Search | List | Edit | Write);
    if !is_about_paths || path == "*" || path.starts_with("//") || path.starts_with(['~', '$']) {
        return None;
    }
    let (depth, path) = match path.strip_prefix("./").or_else(|| path.strip_prefix('/')) {
        Some(path) => ("", path),
        None if path.trim_end_matches('/').contains('/') => ("", path),
        None => ("**/", path),
    };
    let top = escape_glob(top.trim_end_matches('/'));
    let rule = format!("{name}({sign}/{top}/{depth}{path})");
    skillgate_engine::Rule::parse(&rule).is_ok().then_some(rule)
}

#[cfg(test)]
mod tests {
    use super::anchored;

    #[test]
    fn relative_paths_start_at_the_top() {
        for (rule, expected) in [
            ("Read(.env)", Some("Read(//r\\[1]/**/.env)")),
            ("Edit(/src/**)", Some("Edit(//r\\[1]/src/**)")),
            ("Read(./keys/)", Some("Read(//r\\[1]/keys/)")),
            ("Read(!docs/a)", Some("Read(!//r\\[1]/docs/a)")),
            ("Read(~/.ssh/**)", None),
            ("Read(//etc/**)", None),
            ("Bash(./run)", None),
            ("Read", None),
        ] {
            assert_eq!(anchored(rule, "/r[1]").as_deref(), expected, "{rule}");
        }
    }
}
