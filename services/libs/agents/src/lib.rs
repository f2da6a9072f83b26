//! What Skillgate knows about each coding agent. An agent is one folder that defines `AGENT`.

pub mod git;
pub mod hooks;
pub mod own_rules;
pub mod profile;
pub mod settings;
pub mod skills;
mod trusted_folders;

macro_rules! register {
    ($($folder:ident,)+) => {
        $(mod $folder;)+
        pub static AGENTS: &[&Agent] = &[$(&$folder::AGENT),+];
    };
}

// When two agents' folders have a skill of the same name, the agent listed first wins.
register! {
    qwen_code,
    claude_code,
    codex,
    copilot,
    gemini,
    opencode,
}

pub struct Agent {
    /// Its name in commands and routes.
    pub name: &'static str,
    /// The name of its executable.
    pub program: &'static str,
    /// The folder of its settings in a project.
    pub folder: &'static str,
    /// Where it looks for skills, in a project. The first is its own.
    pub skill_folders: &'static [&'static str],
    pub skills: skills::Skills,
    pub settings: settings::Layout,
    pub hooks: hooks::Hooks,
    /// The JSON of its [`profile::Profile`], if a gateway can host it.
    pub profile: Option<&'static str>,
}

impl Agent {
    pub fn named(name: &str) -> Option<&'static Self> {
        AGENTS.iter().copied().find(|agent| agent.name == name)
    }

    /// In alphabetical order.
    pub fn names() -> Vec<&'static str> {
        let mut names: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
        names.sort_unstable();
        names
    }

    /// Whether its program is on `PATH`, or it has made its folder in the home.
    pub fn is_installed(&self) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).any(|folder| folder.join(self.program).is_file())
            || (self.settings.home)().is_some_and(|home| home.is_dir())
    }

    pub fn own_skill_folder(&self) -> &'static str {
        self.skill_folders.first().unwrap_or(&self.folder)
    }
}

/// The agents whose settings files hold rules in Skillgate's own language.
pub fn with_common_rules() -> impl Iterator<Item = &'static Agent> {
    let is_common = |agent: &&Agent| agent.settings.own_rules.is_none();
    AGENTS.iter().copied().filter(is_common)
}

/// The folders of skills that a gateway reads below a home folder, in order of precedence.
pub fn home_skill_folders() -> impl Iterator<Item = &'static str> {
    let hosted = AGENTS.iter().filter(|agent| agent.profile.is_some());
    hosted.flat_map(|agent| agent.skill_folders).copied()
}

/// The folders of skills below a project, in order of precedence.
pub fn project_skill_folders() -> impl Iterator<Item = &'static str> {
    home_skill_folders().chain([".github/skills"])
}
