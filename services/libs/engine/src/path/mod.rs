//! Absolute paths as marked text: globs stay in them as marks, and an unknown home is a first
//! segment of its own.

mod own;
mod pattern;
mod protected;
mod remainder;
mod segment;
mod shape;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

pub use own::is_agents_own;
pub use pattern::{PathPattern, alternatives};
pub use protected::{
    CREDENTIAL_FOLDERS, Protected, Reach, is_protected, names_protected_path, protections,
};
pub use remainder::{NameTest, Remainder};
pub use shape::visit_candidates;

use crate::{
    Context,
    facts::Word,
    limits,
    scan::{any_byte, any_pair},
    text::{
        HOME, STAR, TEXT, assigned_name, base_name, excerpt, has_unknown, in_lowercase,
        is_arbitrary, tail,
    },
    wildcard::overlaps,
};

/// A path about which nothing is known.
pub const ANYWHERE: &[u8] = &[TEXT];
pub const NULL_DEVICE: &[u8] = b"/dev/null";
const UNKNOWN_HOME: &[u8] = &[b'/', HOME];
/// Where in the workspace Claude Code makes its worktrees.
const AGENT_WORKTREES: &[u8] = b"/.claude/worktrees";

/// The session's folders, normalised.
pub struct Anchors<'a> {
    pub workspace: Cow<'a, [u8]>,
    pub cwd: Cow<'a, [u8]>,
    pub home: Cow<'a, [u8]>,
    pub additional: &'a [String],
    /// The worktrees that the disk has shown.
    pub worktrees: &'a [String],
}

impl<'a> Anchors<'a> {
    pub fn new(context: &'a Context, worktrees: &'a [String]) -> Self {
        let anchors = Self::of(&context.workspace, &context.cwd, context.home.as_deref());
        Self {
            additional: &context.additional_directories,
            worktrees,
            ..anchors
        }
    }

    pub fn of(workspace: &'a str, cwd: &'a str, home: Option<&'a str>) -> Self {
        let root = normalise(workspace.as_bytes());
        Self {
            cwd: if cwd == workspace {
                root.clone()
            } else {
                normalise(cwd.as_bytes())
            },
            workspace: root,
            home: home.map_or(UNKNOWN_HOME.into(), |home| normalise(home.as_bytes())),
            additional: &[],
            worktrees: &[],
        }
    }

    /// False if the session gave a folder that is not an absolute path.
    pub fn are_known(&self) -> bool {
        !self.is_anchor(ANYWHERE)
    }

    pub fn is_anchor(&self, path: &[u8]) -> bool {
        *self.workspace == *path || *self.cwd == *path || *self.home == *path
    }

    pub fn knows_home(&self) -> bool {
        *self.home != *UNKNOWN_HOME
    }

    /// Whether the path, and all that it can match, is in the workspace.
    pub fn is_inside(&self, path: &[u8]) -> bool {
        self.is_in_workspace(path)
            || is_in_any(path, self.additional)
            || is_in_any(path, self.worktrees)
    }

    fn is_in_workspace(&self, path: &[u8]) -> bool {
        below(path, &self.workspace).is_some()
    }

    /// For a path in a worktree, the path that it is a copy of in the workspace.
    pub fn original(&self, path: &[u8]) -> Option<Vec<u8>> {
        let in_agents_worktree = || {
            let named = below(path, &self.workspace)?
                .strip_prefix(AGENT_WORKTREES)?
                .strip_prefix(b"/")?;
            Some(tail(
                named,
                memchr::memchr(b'/', named).unwrap_or(named.len()),
            ))
        };
        // The workspace may itself be a worktree inside the main one.
        let outside = |root: &[u8]| !self.is_in_workspace(path) || self.is_in_workspace(root);
        let roots = self
            .worktrees
            .iter()
            .map(String::as_bytes)
            .filter(|root| outside(root));
        let rest = in_agents_worktree().or_else(|| {
            roots
                .filter_map(|root| below(path, root))
                .min_by_key(|it| it.len())
        })?;
        Some(join(&self.workspace, tail(rest, 1)))
    }

    /// The relative path to each worktree that can lie below the folder.
    fn worktrees_below(&self, folder: &[u8]) -> Vec<Vec<u8>> {
        let of_agents = [&self.workspace, AGENT_WORKTREES, &[b'/', STAR]].concat();
        let roots = self
            .worktrees
            .iter()
            .map(String::as_bytes)
            .chain([of_agents.as_slice()]);
        roots
            .filter_map(|root| below(root, folder))
            .filter(|way| !way.is_empty())
            .map(<[u8]>::to_vec)
            .collect()
    }
}

/// Normalises to NFC for deny and ask rules, since macOS treats `é` and `e` + `´` as one name.
fn comparable(text: &[u8], fold: bool) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return if fold {
            in_lowercase(text)
        } else {
            text.into()
        };
    }
    let mut composed = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        composed.extend(chunk.valid().nfc().collect::<String>().into_bytes());
        composed.extend_from_slice(chunk.invalid());
    }
    if fold {
        in_lowercase(&composed).into_owned().into()
    } else {
        composed.into()
    }
}

pub fn is_in_any(path: &[u8], folders: &[String]) -> bool {
    folders
        .iter()
        .any(|folder| below(path, &normalise(folder.as_bytes())).is_some())
}

/// What follows `folder` in `path`: empty, or starting with a slash.
pub fn below<'p>(path: &'p [u8], folder: &[u8]) -> Option<&'p [u8]> {
    let rest = path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
    (path != ANYWHERE && matches!(rest.first(), None | Some(b'/'))).then_some(if rest == b"/" {
        b""
    } else {
        rest
    })
}

pub fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/')
        .filter(|segment| !segment.is_empty())
}

pub fn is_device(path: &[u8]) -> bool {
    below(path, b"/dev")
        .or_else(|| below(path, b"/proc"))
        .is_some()
}

/// `written` made absolute. `..` stays, because the system follows links before it.
pub fn join(dir: &[u8], written: &[u8]) -> Vec<u8> {
    match written.first() {
        _ if written.len() > limits::PATH_BYTES => ANYWHERE.to_vec(),
        Some(b'/') => written.to_vec(),
        Some(&HOME) => [b"/", written].concat(),
        None => dir.to_vec(),
        _ if written == b"." => dir.to_vec(),
        _ => [dir.strip_suffix(b"/").unwrap_or(dir), b"/", written].concat(),
    }
}

/// Removes `.`, `..` and doubled slashes. A path that is relative, or could lead anywhere, becomes
/// `ANYWHERE`.
pub fn normalise(path: &[u8]) -> Cow<'_, [u8]> {
    if !path.starts_with(b"/") || path.len() > limits::PATH_BYTES || any_byte(path, is_arbitrary) {
        return ANYWHERE.into();
    }
    if !path.ends_with(b"/")
        && !any_pair(path, |first, second| {
            (first == b'/') & matches!(second, b'.' | b'/')
        })
    {
        return path.into();
    }
    let mut kept = Vec::with_capacity(path.len());
    for segment in segments(path) {
        match segment {
            b"." => {}
            b".." => {
                let left = base_name(&kept);
                // zsh's `**` can match no folder at all, so the `..` after it can climb one higher.
                if matches!(left, [HOME] | [STAR, STAR, ..]) {
                    return ANYWHERE.into();
                }
                kept.truncate(kept.len().saturating_sub(left.len() + 1));
            }
            [b'.', ..] if has_unknown(segment) && overlaps(b"..", segment) => {
                return ANYWHERE.into();
            }
            _ => {
                kept.push(b'/');
                kept.extend_from_slice(segment);
            }
        }
    }
    if kept.is_empty() {
        b"/".into()
    } else {
        kept.into()
    }
}

pub fn marked_home(context: &Context) -> &[u8] {
    context.home.as_ref().map_or(&[HOME], String::as_bytes)
}

/// What follows a leading `~` that stands for the home.
fn after_tilde(path: &str) -> Option<&str> {
    path.strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn file_path(url: &url::Url) -> Option<String> {
    url.to_file_path().ok()?.into_os_string().into_string().ok()
}

/// A tool's path field, in which agents expand a leading `~`.
pub fn expand_home<'p>(path: &'p str, context: &Context) -> Cow<'p, [u8]> {
    match after_tilde(path) {
        Some(rest) => [marked_home(context), rest.as_bytes()].concat().into(),
        None => path.as_bytes().into(),
    }
}

/// The path that a shell word names. Shells differ on `a=~/x`, which may have become `a=/home/me/x`
/// by now, and zsh turns `=ls` into the path of `ls`.
pub fn written_path(word: &Word) -> &[u8] {
    let text = word.text.as_slice();
    let expands = assigned_name(text).is_some()
        && text
            .windows(2)
            .any(|pair| matches!(pair, [b'=' | b':', b'~' | b'/']));
    if expands || matches!(text, [b'=', _, ..]) {
        ANYWHERE
    } else {
        text
    }
}

pub fn display(path: &[u8]) -> String {
    match path {
        ANYWHERE => "a path that is not known".to_owned(),
        [b'/', HOME, ..] => excerpt(tail(path, 1), limits::ACTION_BYTES),
        _ => excerpt(path, limits::ACTION_BYTES),
    }
}
