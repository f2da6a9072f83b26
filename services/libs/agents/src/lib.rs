//! What Skillgate knows about each coding agent. An agent is one folder that defines `AGENT`.

pub mod git;
pub mod hooks;
pub mod profile;
pub mod settings;
pub mod skills;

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
}

pub struct Agent {
    /// Its name in commands and routes.
    pub name: &'static str,
    /// The folder of its settings, in a project and in the home folder.
    pub folder: &'static str,
    /// Where it looks for skills, in a project and in the home folder. The first is its own.
    pub skill_folders: &'static [&'static str],
    pub skills: skills::Skills,
    pub settings: settings::Layout,
    pub hooks: hooks::Hooks,
    /// The JSON of its [`profile::Profile`].
    pub profile: &'static str,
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

    pub fn own_skill_folder(&self) -> &'static str {
        self.skill_folders.first().unwrap_or(&self.folder)
    }
}

/// The folders of skills below a home folder, in order of precedence.
pub fn home_skill_folders() -> impl Iterator<Item = &'static str> {
    AGENTS.iter().flat_map(|agent| agent.skill_folders).copied()
}

/// The folders of skills below a project, in order of precedence.
pub fn project_skill_folders() -> impl Iterator<Item = &'static str> {
    home_skill_folders().chain([".github/skills"])
}
