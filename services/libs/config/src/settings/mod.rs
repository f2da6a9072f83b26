//! Agents' settings files, read as they are.

mod dialect;
mod obeyed;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use skillgate_engine::{Decision, Entry, Mode, Source};

use self::dialect::Dialect;
pub use self::obeyed::Obeyed;
use crate::{
    ConfigError, Node, Parsed, Problem, Reader, RuleOrigin, Value,
    document::{json, map::did_you_mean},
    paths,
    rules::written_items,
};
use skillgate_agents::{
    settings::{Keys, MAX_SETTINGS_MIB},
    with_common_rules,
};
use skillgate_text::read_text;

const RULE_LISTS: [(&str, Decision); 3] = [
    ("permissions.allow", Decision::Allow),
    ("permissions.ask", Decision::Ask),
    ("permissions.deny", Decision::Deny),
];
const PERMISSION_KEYS: [&str; 5] = [
    "allow",
    "ask",
    "deny",
    "defaultMode",
    "additionalDirectories",
];

/// What Skillgate takes from an agent's settings file.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub file: PathBuf,
    /// Whether the file is in an agent's folder in the home folder. Any other is a project's.
    pub is_users_own: bool,
    pub rules: Vec<Entry>,
    /// One for each of `rules`.
    pub rule_origins: Vec<RuleOrigin>,
    /// The mode that the file asks for. [`Config::add_settings`](crate::Config::add_settings)
    /// decides if it gets it.
    pub mode: Option<Mode>,
    pub additional_directories: Vec<String>,
    /// What was dropped or read differently, each with the file and line.
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let text = read_text(path, MAX_SETTINGS_MIB)?;
        let file = paths::absolute(path)?;
        let root = json::parse(&text).map_err(|problem| problem.in_file(&file))?;
        let (settings, errors) = root.mistakes.finish(read(&root, &file), &file);
        ConfigError::unless_empty(errors).map(|()| settings.unwrap_or_default())
    }

    /// Whether `text` holds no value. It then loads as a file with no settings.
    pub fn is_blank(text: &str) -> bool {
        json::parse(text).is_ok_and(|root| root.is_null())
    }
}

fn read(root: &Node, file: &Path) -> Parsed<Settings> {
    let mut reader = Reader::new(file);
    let is_users_own = is_users_own(reader.folder());
    let dialect = Dialect::of(reader.folder(), root)?;
    let file = paths::without_dots(file);
    let source = Source::Settings {
        file: file.to_string_lossy().into_owned(),
    };
    let rules = reader.settings_rules(root, dialect, is_users_own, &source)?;
    let mode = reader.settings_mode(root)?;
    let additional_directories = reader.settings_directories(root, is_users_own)?;
    reader.report_unread_keys(root)?;
    Ok(Settings {
        file,
        is_users_own,
        rules,
        rule_origins: reader.rule_origins,
        mode,
        additional_directories,
        warnings: reader.warnings,
    })
}

fn is_users_own(folder: &Path) -> bool {
    let (Some(home), Ok(folder)) = (std::env::home_dir(), folder.canonicalize()) else {
        return false;
    };
    with_common_rules().any(|agent| {
        home.join(agent.folder)
            .canonicalize()
            .is_ok_and(|own| own == folder)
    })
}

impl Reader<'_> {
    fn settings_rules(
        &mut self,
        root: &Node,
        dialect: Dialect,
        is_users_own: bool,
        source: &Source,
    ) -> Parsed<Vec<Entry>> {
        let mut entries = Vec::new();
        // One warning for each kind of difference, since a file may have dozens of rules of one
        // kind.
        let mut differences: BTreeMap<&str, (usize, Vec<String>)> = BTreeMap::new();
        for (path, decision) in RULE_LISTS
            .into_iter()
            .chain(of_any_agent(|keys| keys.rule_lists))
        {
            let Some(list) = root.lookup(path)? else {
                continue;
            };
            if let Some(item) = list
                .items()
                .find(|item| !matches!(&item.value, Value::Text(text) if text.quoted))
            {
                return Err(item.problem("each rule must be a string"));
            }
            for written in written_items(list)? {
                let text = dialect.respell(&written.text);
                let outcome = self.rule(&written, &text, decision, source, &entries);
                let Some(entry) = list.recover(outcome)?.flatten() else {
                    continue;
                };
                entries.push(entry);
                if let Some(difference) =
                    dialect.difference(&written.text, &text, decision, is_users_own)
                {
                    let (_, rules) = differences
                        .entry(difference)
                        .or_insert((written.line, Vec::new()));
                    rules.push(format!("`{}`", written.text));
                }
            }
        }
        for (difference, (line, rules)) in differences {
            self.warn(Problem::new(
                line,
                format!("{difference}: {}", rules.join(", ")),
            ));
        }
        Ok(entries)
    }

    /// The lowest of the modes that the file names.
    fn settings_mode(&mut self, root: &Node) -> Parsed<Option<Mode>> {
        let mut modes = Vec::new();
        for path in ["permissions.defaultMode"]
            .into_iter()
            .chain(of_any_agent(|keys| keys.modes))
        {
            match root.lookup(path)?.map(Node::mode) {
                Some(Ok(mode)) => modes.push(mode),
                Some(Err(problem)) => self.warn(ignored(problem)),
                None => {}
            }
        }
        Ok(modes.into_iter().min())
    }

    fn settings_directories(&mut self, root: &Node, is_users_own: bool) -> Parsed<Vec<String>> {
        let folder = self.folder();
        let in_agent_folder = with_common_rules().any(|agent| folder.ends_with(agent.folder));
        let project = folder
            .parent()
            .filter(|_| in_agent_folder)
            .unwrap_or(folder);
        let resolve = |node: &Node| match node.text()? {
            text if text.contains('\\') => Err(node.problem(format!("`{text}` is a Windows path"))),
            text if is_users_own && !text.starts_with(['/', '~']) => Err(node.problem(format!(
                "`{text}` is relative, and this file belongs to no project"
            ))),
            text => paths::resolve(node, text, project),
        };
        let mut directories = Vec::new();
        for path in ["permissions.additionalDirectories"]
            .into_iter()
            .chain(of_any_agent(|keys| keys.directories))
        {
            for node in root.lookup(path)?.into_iter().flat_map(Node::items) {
                match resolve(node) {
                    Ok(directory) => directories.push(directory.to_string_lossy().into_owned()),
                    Err(problem) => self.warn(ignored(problem)),
                }
            }
        }
        Ok(directories)
    }

    /// Warns of keys that look like permissions but are not applied. All others concern only the
    /// agent.
    fn report_unread_keys(&mut self, root: &Node) -> Parsed<()> {
        const UNREAD: &str = "Skillgate does not apply this setting";
        for member in root.pairs()? {
            let key = &*member.name;
            if ["allow", "ask", "deny"].contains(&key) {
                let problem = member
                    .node
                    .problem("this list belongs inside `permissions`");
                self.warn(ignored(problem));
            } else if key != "permissions" && did_you_mean(key, ["permissions"]).is_some() {
                self.warn(ignored(member.unknown(&["permissions"])));
            }
        }
        let permissions = root
            .lookup("permissions")?
            .map(Node::pairs)
            .transpose()?
            .unwrap_or_default();
        for member in permissions
            .iter()
            .filter(|member| !PERMISSION_KEYS.contains(&&*member.name))
        {
            self.warn(match did_you_mean(&member.name, PERMISSION_KEYS) {
                Some(_) => ignored(member.unknown(&PERMISSION_KEYS)),
                _ => member.node.problem(UNREAD),
            });
        }
        for path in of_any_agent(|keys| keys.not_applied) {
            if let Some(node) = root.lookup(path)? {
                self.warn(node.problem(UNREAD));
            }
        }
        Ok(())
    }
}

fn ignored(problem: Problem) -> Problem {
    Problem::new(problem.line, format!("ignored: {}", problem.message))
}

/// Every agent's keys are read in every file, so that a wrong guess at its agent loses no rule.
fn of_any_agent<T: Copy + 'static>(list: fn(&Keys) -> &'static [T]) -> impl Iterator<Item = T> {
    with_common_rules()
        .flat_map(move |agent| list(&agent.settings.keys))
        .copied()
}
