//! Finds the hooks that `init` has written, which say what governs a folder.

use std::path::{Path, PathBuf};

use skillgate_agents::{
    AGENTS, Agent,
    settings::{MAX_SETTINGS_MIB, Scope},
};
use skillgate_text::read_lossy;

pub struct Hooks {
    pub agent: &'static Agent,
    pub file: PathBuf,
    pub scope: Scope,
    /// The folder in which the agent must start for them to run.
    pub root: PathBuf,
    pub judge: Judge,
    pub missing_events: Vec<&'static str>,
}

#[derive(Clone, PartialEq)]
pub enum Judge {
    Local,
    /// With no URL, the hook takes it from the environment, or uses the default.
    Gateway(Option<String>),
}

impl Hooks {
    /// Every agent's, the most binding first: an administrator's, the project's, then the user's.
    pub fn around(folder: &Path) -> Vec<Self> {
        let mut all = Vec::new();
        for agent in AGENTS {
            let mut found = Self::at(agent, folder);
            // A person in a subfolder still means the project.
            if found.iter().all(|hooks| hooks.scope != Scope::Project) {
                let above = folder.ancestors().skip(1).map(|root| Self::at(agent, root));
                let mut above =
                    above.filter(|it| it.iter().any(|hooks| hooks.scope == Scope::Project));
                found = above.next().unwrap_or(found);
            }
            all.extend(found);
        }
        all.sort_by_key(|hooks| (hooks.scope != Scope::Managed, hooks.scope != Scope::Project));
        all
    }

    /// Those in one file.
    pub fn read(agent: &'static Agent, file: &Path, scope: Scope, root: &Path) -> Option<Self> {
        let text = read_lossy(file, MAX_SETTINGS_MIB).ok()?;
        let installed = agent.hooks.installer.find(agent, &text)?;
        let words = &installed.words;
        let apart = || {
            words
                .iter()
                .skip_while(|word| *word != "--url")
                .nth(1)
                .map(String::as_str)
        };
        let url = words
            .iter()
            .find_map(|word| word.strip_prefix("--url="))
            .or_else(apart);
        Some(Self {
            agent,
            file: file.to_owned(),
            scope,
            root: root.to_owned(),
            judge: match words.iter().any(|word| word == "--local") {
                true => Judge::Local,
                false => Judge::Gateway(url.map(str::to_owned)),
            },
            missing_events: installed.missing_events,
        })
    }

    fn at(agent: &'static Agent, root: &Path) -> Vec<Self> {
        let files = agent.settings_files(root).into_iter().rev();
        let read = files.filter(|(_, scope)| *scope != Scope::Repository);
        read.filter_map(|(file, scope)| Self::read(agent, &file, scope, root))
            .collect()
    }

    /// Whether they are in the project's file for the whole team.
    pub fn are_shared(&self) -> bool {
        let personal = self.agent.settings.personal_file;
        self.scope == Scope::Project && !personal.is_some_and(|name| self.file.ends_with(name))
    }

    /// The command that removes them.
    pub fn undo_command(&self) -> String {
        let flag = match self.scope {
            Scope::Managed => " --managed",
            Scope::User => " --user",
            _ if self.are_shared() => " --shared",
            _ => "",
        };
        format!("skillgate init {} --undo{flag}", self.agent.name)
    }
}
