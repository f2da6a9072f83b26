//! Rules in an agent's own language, and what they are in Skillgate's.

use std::path::{Path, PathBuf};

use skillgate_engine::{Decision, Rule};

use crate::AGENTS;

/// How many rules one file may give. Each is compared with every other.
pub const MAX_RULES: usize = 5_000;

pub struct OwnRules {
    /// The files that it obeys when it starts in `root`, whether they exist or not.
    pub files: fn(root: &Path) -> Vec<PathBuf>,
    /// Whether a file of this name is in its language.
    pub claims: fn(name: &str) -> bool,
    pub(crate) parse: fn(text: &str) -> Result<Vec<OwnRule>, String>,
}

#[derive(Clone, Debug)]
pub struct OwnRule {
    pub line: usize,
    /// How a message names it.
    pub written: String,
    pub decision: Decision,
    /// The same in Skillgate's language, or why there is none.
    pub ours: Result<String, &'static str>,
    /// Skillgate's name for its tool, or `*`.
    pub tool: String,
    /// What it matches, with `*` for any text. `*` alone is all of the tool.
    pub(crate) pattern: String,
    /// In the agent a higher rank wins, where in Skillgate the stricter rule does.
    pub(crate) rank: i64,
}

impl OwnRules {
    pub(crate) const NONE: Self = Self {
        files: |_| Vec::new(),
        claims: |_| false,
        parse: |_| Ok(Vec::new()),
    };

    /// The language that a file is in, by its name.
    pub fn of(file: &Path) -> Option<&'static Self> {
        let name = file.file_name()?.to_str()?.to_lowercase();
        let mut all = AGENTS.iter().flat_map(|agent| &agent.settings.own_rules);
        all.find(|language| (language.claims)(&name))
    }

    /// Fails with the line and the cause if `text` is not in the language.
    pub fn translate(&self, text: &str) -> Result<Vec<OwnRule>, String> {
        let mut rules = (self.parse)(text)?;
        if rules.len() > MAX_RULES {
            return Err(format!("it has over {MAX_RULES} rules"));
        }
        for rule in &mut rules {
            if rule.ours.as_ref().is_ok_and(|it| Rule::parse(it).is_err()) {
                rule.ours = Err("Skillgate cannot spell its pattern");
            }
        }
        drop_where(
            &mut rules,
            "a rule that outranks it makes exceptions",
            |rule, other| other.rank > rule.rank && other.decision < rule.decision,
        );
        drop_where(
            &mut rules,
            "a stricter rule that does not map limits it",
            |rule, other| {
                let is_stricter =
                    rule.decision == Decision::Allow && other.decision > rule.decision;
                is_stricter && other.rank >= rule.rank && other.ours.is_err()
            },
        );
        Ok(rules)
    }
}

impl OwnRule {
    /// Something that cannot be read as a rule, and so may restrict any call.
    pub(crate) fn unread(line: usize, written: String, why: &'static str) -> Self {
        Self {
            line,
            written,
            decision: Decision::Ask,
            ours: Err(why),
            tool: "*".to_owned(),
            pattern: "*".to_owned(),
            rank: i64::MIN,
        }
    }

    /// Whether it picks out some of a tool's calls. Any other only sets the agent's default.
    pub fn is_scoped(&self) -> bool {
        self.pattern != "*"
    }

    /// Goes by the text before the first wildcard and after the last, so it errs towards yes.
    fn may_overlap(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|rule| {
            let pieces = || rule.pattern.split(['*', '?']);
            let [start, end] =
                [pieces().next(), pieces().next_back()].map(Option::unwrap_or_default);
            (start.trim_end(), end)
        });
        (self.tool == other.tool || self.tool == "*" || other.tool == "*")
            && (ours.0.starts_with(theirs.0) || theirs.0.starts_with(ours.0))
            && (ours.1.ends_with(theirs.1) || theirs.1.ends_with(ours.1))
    }
}

fn drop_where(rules: &mut [OwnRule], why: &'static str, beats: fn(&OwnRule, &OwnRule) -> bool) {
    let before = rules.to_vec();
    for rule in rules.iter_mut().filter(|rule| rule.ours.is_ok()) {
        if before
            .iter()
            .any(|other| beats(rule, other) && rule.may_overlap(other))
        {
            rule.ours = Err(why);
        }
    }
}

/// The rule for commands that start with these words.
pub(crate) fn command_prefix(words: &[String]) -> Result<String, &'static str> {
    let line = shlex::try_join(words.iter().map(String::as_str));
    let line = line.ok().filter(|line| !line.is_empty());
    Ok(format!("Bash({} *)", line.ok_or("it names no command")?))
}

/// The line of a byte of `text`, counted from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|it| *it == b'\n').count()
}
