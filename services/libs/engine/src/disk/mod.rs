//! What the holder of the disk tells the engine, which reads no file itself.
//!
//! There are two steps. Facts about the paths that a call names come with the call. What a folder
//! holds matters only under some rules, so a verdict asks for that with a [`DiskQuery`], and the
//! call is then decided again.

mod filter;
mod matcher;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use filter::{Filter, Ignored, NameFilter, PathGlob};
pub use matcher::{FolderMatcher, Matcher, RestrictedPaths};

/// Disk facts for one call. The sender must also answer any [`DiskQuery`] in the verdict.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Disk {
    /// By path, as `paths_to_resolve` lists it. `None` for one that the holder cannot or may not
    /// see.
    pub files: BTreeMap<String, Option<FileFacts>>,
    /// The roots of the repository's other worktrees that those paths lie in or above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worktrees: Vec<String>,
    /// The agent's own id for the session, which names its folders.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_session: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub looked: Vec<Looked>,
}

/// What the engine still has to know before it can decide.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskQuery {
    /// Paths to resolve. The caller misses some if its program files differ from the engine's.
    pub paths: Vec<String>,
    pub looks: Vec<Look>,
}

/// What is at the end of a path, once its links are followed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileFacts {
    pub kind: FileKind,
    /// It is a folder in which git finds the workspace's own repository.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_repository: bool,
    /// It is in the temporary folder, and not in a home or a repository there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub temporary: bool,
    /// For a temporary file that belongs to this user: when it was made, in milliseconds since
    /// 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_at: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FileKind {
    Absent,
    /// Anything that exists and is no folder.
    File,
    Folder,
}

/// A request to scan the disk: would a program that starts at these paths reach a restricted file?
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Look {
    /// Absolute. If `glob` is empty the program starts here, and this may be a file or a link.
    pub path: String,
    /// The rest of a shell's glob, one segment each. [`Matcher::glob_matches`] tests a name, and
    /// `**` is any folders.
    pub glob: Vec<String>,
    /// How the program reads folders. `None` if it does not.
    pub filter: Option<Filter>,
    pub restricted: RestrictedPaths,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Looked {
    pub look: Look,
    pub result: LookResult,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum LookResult {
    Nothing,
    /// The first restricted file, and the rule that [`Matcher::restriction`] gave for it.
    Found {
        path: String,
        rule: String,
    },
    /// The scan hit its time or entry limit.
    TooLarge,
    /// The caller may not scan there. The call is judged as if there were no disk.
    Unknown,
}
