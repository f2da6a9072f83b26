//! What a skill's tool lists mean in a given workspace.

use skillgate_config::holds_several_rules;
use skillgate_engine::{Rule, ToolKind};

use crate::{Note, Refusal, Skill, ToolEntry};

/// A placeholder, since entries are checked at load, before the workspace is known.
const ANY_WORKSPACE: &str = "/workspace";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Withheld {
    pub entry: String,
    pub reason: String,
}

/// What invoking a skill asks for, with its variables expanded. Trust, mode and `broad_grants` may
/// still hold it back.
#[derive(Clone, Debug, Default)]
pub struct Rights {
    /// For the invoking session or, in a fork, for the child alone.
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    /// Set for a fork that has a tool list, even if no entry of it is valid.
    pub ceiling: Option<Vec<Rule>>,
    pub withheld: Vec<Withheld>,
}

impl Skill {
    /// Fails if a denial cannot be expressed for this workspace, since the skill must not run
    /// without it.
    pub fn rights(&self, workspace: &str, fork_grants: bool) -> Result<Rights, Refusal> {
        let deny = self
            .denials(workspace)
            .map_err(|note| Refusal::of(&self.path, note))?;
        let ceiling = (self.fork && self.allowed_tools.is_some()).then(Vec::new);
        let mut rights = Rights {
            deny,
            ceiling,
            ..Rights::default()
        };
        for entry in self.allowed_tools.iter().flatten() {
            let mut withhold = |reason| {
                rights.withheld.push(Withheld {
                    entry: entry.text.clone(),
                    reason,
                })
            };
            match self.rule(entry, workspace) {
                Err(reason) => withhold(reason),
                Ok(rule) => {
                    if let Some(ceiling) = &mut rights.ceiling {
                        push_once(ceiling, &rule);
                    }
                    match &self.withhold_reason {
                        _ if self.fork && !fork_grants => {}
                        Some(reason) => withhold(reason.clone()),
                        None => push_once(&mut rights.allow, &rule),
                    }
                }
            }
        }
        Ok(rights)
    }

    /// The entries, as written, that [`Self::rights`] would ask to grant.
    pub fn grantable_entries(&self, fork_grants: bool) -> impl Iterator<Item = &str> {
        let grants = self.withhold_reason.is_none() && (fork_grants || !self.fork);
        let entries = self.allowed_tools.iter().flatten();
        entries
            .filter(move |entry| grants && self.rule(entry, ANY_WORKSPACE).is_ok())
            .map(|entry| entry.text.as_str())
    }

    /// Each entry as written, with the rule that it would ask to grant or why it would not.
    pub fn grants<'a>(
        &'a self,
        workspace: &'a str,
        fork_grants: bool,
    ) -> impl Iterator<Item = (&'a str, Result<Rule, String>)> {
        let entries = self.allowed_tools.iter().flatten();
        entries
            .filter(move |_| fork_grants || !self.fork)
            .map(|entry| {
                let withheld = self.withhold_reason.clone();
                (
                    entry.text.as_str(),
                    withheld.map_or_else(|| self.rule(entry, workspace), Err),
                )
            })
    }

    /// Adds a warning for each entry that may not do what it seems to, and fails on an invalid
    /// denial.
    pub(crate) fn check_entries(&mut self) -> Result<(), Note> {
        let mut notes = Vec::new();
        let denials = self.denials(ANY_WORKSPACE)?;
        for (entry, rule) in self.disallowed_tools.iter().zip(denials) {
            notes.extend(warnings_about(entry, &rule));
        }
        let mut any_valid = false;
        for entry in self.allowed_tools.iter().flatten() {
            match self.rule(entry, ANY_WORKSPACE) {
                Err(reason) => notes.push(Note::at(
                    entry.line,
                    format!("`{}` matches nothing: {reason}", entry.text),
                )),
                Ok(rule) => {
                    any_valid = true;
                    notes.extend(warnings_about(entry, &rule));
                    if rule.is_broad() && !self.fork && self.withhold_reason.is_none() {
                        let message = format!(
                            "`{}` is a broad grant: it can lead to any action",
                            entry.text
                        );
                        notes.push(Note::at(entry.line, message));
                    }
                }
            }
        }
        if self.fork && self.allowed_tools.is_some() && !any_valid {
            notes.push(Note::at(
                self.line_of("context"),
                "the tool list has no valid entry, so the fork inherits no tools",
            ));
        }
        self.warnings.extend(notes);
        Ok(())
    }

    pub(crate) fn line_of(&self, key: &str) -> Option<usize> {
        self.keys
            .iter()
            .rfind(|(written, _)| written == key)
            .map(|(_, line)| *line)
    }

    fn denials(&self, workspace: &str) -> Result<Vec<Rule>, Note> {
        let denial = |entry: &ToolEntry| {
            self.rule(entry, workspace)
                .and_then(refuse_garbled_name)
                .map_err(|reason| {
                    Note::at(
                        entry.line,
                        format!(
                            "`{}` in `disallowed-tools` is invalid: {reason}",
                            entry.text
                        ),
                    )
                })
        };
        self.disallowed_tools.iter().map(denial).collect()
    }

    fn rule(&self, entry: &ToolEntry, workspace: &str) -> Result<Rule, String> {
        if entry.fragment {
            return Err(
                "it is part of an entry whose `(` does not directly follow the tool's name"
                    .to_owned(),
            );
        }
        if let Some(reason) = &entry.ambiguity {
            return Err(reason.clone());
        }
        if let Some(odd) = entry.text.chars().find(|c| is_invisible(*c)) {
            return Err(format!(
                "it holds U+{:04X}, which only looks like a space or like nothing",
                u32::from(odd)
            ));
        }
        if holds_several_rules(&entry.text) {
            return Err("it holds several rules; make each an item of its own".to_owned());
        }
        let mut variables = vec![("CLAUDE_PROJECT_DIR", workspace)];
        variables.extend(
            self.directory
                .as_deref()
                .map(|path| ("CLAUDE_SKILL_DIR", path)),
        );
        variables.extend(
            self.extension_root
                .as_deref()
                .map(|path| ("CLAUDE_PLUGIN_ROOT", path)),
        );
        let mut used = entry
            .text
            .split("${")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        if let Some(unresolved) = used.find(|used| variables.iter().all(|(name, _)| name != used)) {
            return Err(format!("`${{{unresolved}}}` has no value for this skill"));
        }
        Rule::parse_with(&entry.text, &variables).map_err(|error| error.to_string())
    }
}

/// `Edit;Write`, `-Edit` and `“Edit”` parse as the names of unknown tools, and would deny nothing.
fn refuse_garbled_name(rule: Rule) -> Result<Rule, String> {
    let name = rule.text().split('(').next().unwrap_or_default();
    let words = name.split(|c: char| !c.is_alphanumeric() && !"_-./:".contains(c));
    let meant = words
        .map(|word| word.trim_matches(['-', '.', ':']))
        .find(|word| ToolKind::of(word).is_some());
    match meant.filter(|_| !rule.names_known_tool()) {
        Some(tool) => Err(format!(
            "the characters around `{tool}` make it the name of no tool"
        )),
        None => Ok(rule),
    }
}

/// Invisible characters from pasted text. A deny rule with one would never match.
fn is_invisible(character: char) -> bool {
    (character.is_whitespace() && !character.is_ascii())
        || matches!(character, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

fn warnings_about(entry: &ToolEntry, rule: &Rule) -> Vec<Note> {
    let mut messages = rule.warnings();
    if messages.is_empty() && !rule.names_known_tool() {
        messages.push("no tool that Skillgate knows has this name".to_owned());
    }
    messages
        .into_iter()
        .map(|message| Note::at(entry.line, format!("`{}`: {message}", entry.text)))
        .collect()
}

fn push_once(rules: &mut Vec<Rule>, rule: &Rule) {
    if rules.iter().all(|known| known.text() != rule.text()) {
        rules.push(rule.clone());
    }
}
