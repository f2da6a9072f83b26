//! Loaded skills, and refusals.

use std::fmt;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// Where a skill comes from, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Config,
    Tenant,
    Project,
    User,
    Extension,
    Bundled,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Config => "config",
            Self::Tenant => "tenant",
            Self::Project => "project",
            Self::User => "user",
            Self::Extension => "extension",
            Self::Bundled => "bundled",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Counted from 1. `None` for a skill that has no file of its own.
    pub line: Option<usize>,
    pub message: String,
}

impl Note {
    pub(crate) fn at(line: impl Into<Option<usize>>, message: impl Into<String>) -> Self {
        Self {
            line: line.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A manifest, or a folder of them, that did not load.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {}", self.note())]
pub struct Refusal {
    pub path: String,
    pub reason: String,
    /// Set when the cause lies in the file's text.
    pub line: Option<usize>,
}

impl Refusal {
    pub fn new(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            reason: reason.into(),
            line: None,
        }
    }

    pub(crate) fn of(path: &str, note: Note) -> Self {
        Self {
            line: note.line,
            ..Self::new(path, note.message)
        }
    }

    pub fn note(&self) -> Note {
        Note::at(self.line, &self.reason)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolEntry {
    /// As written.
    pub text: String,
    pub(crate) line: Option<usize>,
    /// Part of a mistyped entry, even if it parses alone.
    pub(crate) fragment: bool,
    /// Set if it could also be read as two entries.
    pub(crate) ambiguity: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub path: String,
    pub level: Level,
    /// The absolute path of the skill's folder, if it has one.
    pub directory: Option<String>,
    pub fork: bool,
    /// `None` if the key is absent. An empty list leaves a fork no tools.
    pub allowed_tools: Option<Vec<ToolEntry>>,
    pub disallowed_tools: Vec<ToolEntry>,
    pub toolsets: Vec<String>,
    pub user_invocable: bool,
    pub model_invocable: bool,
    /// SHA-256 of the whole file, in lower-case hex.
    pub digest: String,
    pub front_matter: Map<String, Value>,
    pub body: String,
    pub warnings: Vec<Note>,
    /// Set if it came from the disk of an agent that runs elsewhere, so that it needs trust at any
    /// level.
    pub is_external: bool,
    pub(crate) folder_name: String,
    pub(crate) extension_root: Option<String>,
    /// Set if the author may not have meant the tool list as a grant, which then grants nothing.
    pub(crate) withhold_reason: Option<String>,
    /// The top-level keys with their lines, and why the front matter is not plain YAML. Only strict
    /// lint needs them.
    pub(crate) keys: Vec<(String, usize)>,
    pub(crate) irregularity: Option<Note>,
}

pub fn digest_of(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}
