//! Where an agent keeps its settings, and how it reads the rules in them.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use jsonc_parser::{ParseOptions, cst::CstRootNode, errors::ParseError};
use skillgate_engine::{Decision, ToolKind};
use skillgate_text::read_lossy;

use crate::{Agent, own_rules::OwnRules};

pub const MAX_SETTINGS_MIB: u64 = 16;

pub struct Layout {
    /// The variable that tells a hook the project's folder. With none, the hook starts there.
    pub project_variable: Option<&'static str>,
    /// The folder of the user's own settings.
    pub home: fn() -> Option<PathBuf>,
    /// The file that gets the hooks, within that folder or a project's.
    pub main_file: &'static str,
    pub allows_comments: bool,
    /// It cannot read a settings file that starts with a byte order mark.
    pub fails_on_mark: bool,
    /// The names of a project's settings files, within the agent's folder.
    pub file_names: &'static [&'static str],
    /// The name of a project's file that stays out of the repository, if the agent has one.
    pub personal_file: Option<&'static str>,
    /// The project's files whose rules it obeys, whether they exist or not.
    pub project_files: fn(root: &Path) -> Vec<PathBuf>,
    /// The files that an administrator sets, whether they exist or not. The first is the main one.
    pub managed_files: fn() -> Vec<PathBuf>,
    /// Where it records which folders the person trusts.
    pub trust_file: fn() -> Option<PathBuf>,
    pub trusts: fn(root: &Path) -> bool,
    /// Whether it takes allow rules and directories from one of the project's files.
    pub may_widen: fn(file: &Path, root: &Path) -> bool,
    /// False for an allow rule that it ignores, or that covers other calls here than there.
    pub obeys_allow: fn(rule: &str, Scope) -> bool,
    pub keys: Keys,
    pub unescape: fn(&str) -> String,
    /// A warning, if it reads a rule differently from Skillgate.
    pub difference: fn(&RuleShape<'_>) -> Option<&'static str>,
    /// Set if it has a rule language of its own. Its settings files then give no rules.
    pub own_rules: Option<OwnRules>,
}

impl Layout {
    /// What agents with a rule language of their own have in common.
    pub(crate) const APART: Self = Self {
        project_variable: None,
        home: || None,
        main_file: "settings.json",
        allows_comments: false,
        fails_on_mark: false,
        file_names: &[],
        personal_file: None,
        project_files: |_| Vec::new(),
        managed_files: Vec::new,
        trust_file: || None,
        trusts: |_| false,
        may_widen: |_, _| false,
        obeys_allow: |_, _| false,
        keys: Keys {
            identifying: &[],
            rule_lists: &[],
            modes: &[],
            directories: &[],
            not_applied: &[],
        },
        unescape: str::to_owned,
        difference: |_| None,
        own_rules: Some(OwnRules::NONE),
    };
}

/// Whose a settings file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Managed,
    User,
    Project,
    /// The shared file at the top of a repository, when the agent starts in a folder below. The
    /// agent does not read it, so only its restrictions count.
    Repository,
}

/// The keys that an agent has beside those under `permissions`, as dotted paths.
pub struct Keys {
    /// Top-level keys that show a file to be this agent's, wherever it is.
    pub identifying: &'static [&'static str],
    pub rule_lists: &'static [(&'static str, Decision)],
    pub modes: &'static [&'static str],
    pub directories: &'static [&'static str],
    /// They narrow or widen what the agent does, but Skillgate does not apply them.
    pub not_applied: &'static [&'static str],
}

pub struct RuleShape<'a> {
    pub kind: ToolKind,
    /// The text in the parentheses.
    pub specifier: &'a str,
    pub allows: bool,
    pub is_users_own: bool,
}

impl RuleShape<'_> {
    pub fn is_path(&self) -> bool {
        matches!(self.kind, ToolKind::Read | ToolKind::Edit | ToolKind::Write)
    }
}

impl Agent {
    /// The agent that a settings file is read for when neither its folder nor its keys tell.
    pub fn assumed() -> &'static Self {
        &crate::claude_code::AGENT
    }

    /// The project's folder, as the agent tells it to a hook.
    pub fn project(&self) -> Option<PathBuf> {
        match self.settings.project_variable {
            Some(name) => variable(name),
            None => env::current_dir().ok(),
        }
    }

    pub fn user_settings(&self) -> Option<PathBuf> {
        Some((self.settings.home)()?.join(self.settings.main_file))
    }

    pub fn project_settings(&self, root: &Path) -> PathBuf {
        root.join(self.folder).join(self.settings.main_file)
    }

    /// For an agent that reads its folder at each level of a trusted repository.
    pub(crate) fn settings_up_to_repository(&self, root: &Path) -> Vec<PathBuf> {
        let is_trusted = (self.settings.trusts)(root);
        let folders = up_to_repository(root).filter(|_| is_trusted);
        folders.map(|it| self.project_settings(it)).collect()
    }

    /// The settings files that count in `root`, whether they exist or not.
    pub fn settings_files(&self, root: &Path) -> Vec<(PathBuf, Scope)> {
        let tops = root
            .ancestors()
            .skip(1)
            .filter(|it| it.join(".git").exists());
        let of_repository = tops.map(|top| self.project_settings(top));
        let mut files: Vec<(PathBuf, _)> = Vec::new();
        for (paths, scope) in [
            ((self.settings.managed_files)(), Scope::Managed),
            (Vec::from_iter(self.user_settings()), Scope::User),
            ((self.settings.project_files)(root), Scope::Project),
            (of_repository.collect(), Scope::Repository),
        ] {
            for path in paths {
                if files.iter().all(|(listed, _)| *listed != path) {
                    files.push((path, scope));
                }
            }
        }
        files
    }

    /// The files whose rules count in `root`, whether they exist or not.
    pub fn rule_files(&self, root: &Path) -> Vec<(PathBuf, Scope)> {
        let Some(language) = &self.settings.own_rules else {
            return self.settings_files(root);
        };
        // Only restrictions are taken from these, so it does not matter whose they are.
        let files = (language.files)(root).into_iter();
        files.map(|file| (file, Scope::Repository)).collect()
    }

    /// Whether the agent takes allow rules and directories from `file`.
    pub fn may_widen(&self, file: &Path, scope: Scope, root: &Path) -> bool {
        match scope {
            Scope::Managed | Scope::User => true,
            Scope::Project => (self.settings.may_widen)(file, root),
            Scope::Repository => false,
        }
    }

    /// Checks that the text is JSON as strictly as the agent does.
    pub fn parse_settings(&self, text: &str) -> Result<(), ParseError> {
        let options = ParseOptions {
            allow_comments: self.settings.allows_comments,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
        };
        jsonc_parser::parse_to_value(text, &options).map(drop)
    }

    /// Why the agent cannot read `file`, if that is for its byte order mark.
    pub fn mark_problem(&self, file: &Path) -> Option<String> {
        let mut start = [0; 3];
        std::io::Read::read_exact(&mut std::fs::File::open(file).ok()?, &mut start).ok()?;
        (self.settings.fails_on_mark && start == "\u{feff}".as_bytes()).then(|| {
            let (name, file) = (self.name, file.display());
            format!("{name} cannot read {file}, which starts with a byte order mark; save it as plain UTF-8")
        })
    }

    /// Changes the text of a settings file, and keeps its comments, order and layout. It is read as
    /// strictly as the agent does, which would run with no hooks from a file that it cannot read.
    pub fn edit_settings(
        &self,
        text: &str,
        edit: impl FnOnce(&CstRootNode) -> Result<(), String>,
    ) -> Result<String, String> {
        // The editable tree accepts comments whatever the options say, so the text is first parsed
        // as a value.
        let root = self
            .parse_settings(text)
            .and_then(|()| CstRootNode::parse(text, &Default::default()));
        let root = root.map_err(|it| {
            let (name, line) = (self.name, it.line_display());
            format!("{name} cannot read it either: line {line}: {}", it.kind())
        })?;
        edit(&root)?;
        Ok(root.to_string())
    }
}

/// The nearest folder that holds a `.git`, from `folder` upwards.
pub fn repository_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

/// `folder`, and those above it up to the top of its repository.
pub fn up_to_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let top = repository_top(folder).unwrap_or(folder);
    folder.ancestors().take_while(move |it| it.starts_with(top))
}

/// As [`up_to_repository`], but through every repository that holds another. Otherwise `git init`
/// in a subfolder would shed the restrictions of the project around it.
pub fn up_to_outermost_repository(folder: &Path) -> impl Iterator<Item = &Path> {
    let tops = folder.ancestors().filter(|it| it.join(".git").exists());
    let top = tops.last().unwrap_or(folder);
    folder.ancestors().take_while(move |it| it.starts_with(top))
}

/// The folder of the agent's files in the home folder.
pub(crate) fn home_of(agent: &Agent) -> Option<PathBuf> {
    (agent.settings.home)()
}

/// The folder that a variable names, or else its usual place in the home folder.
pub(crate) fn moved_or_usual(name: &str, usual: &str) -> Option<PathBuf> {
    variable(name).or_else(|| Some(env::home_dir()?.join(usual)))
}

/// A folder's entries in the order of their names. None if it cannot be read.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listed.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// `None` if the file is absent, or holds no such JSON.
pub fn read_json<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    jsonc_parser::parse_to_serde_value(
        &read_lossy(file, MAX_SETTINGS_MIB).ok()?,
        &Default::default(),
    )
    .ok()
}
