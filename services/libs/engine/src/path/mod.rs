//! Absolute paths as marked text: globs stay in them as marks, and an unknown home is a first segment of its own.

mod pattern;
mod protected;
mod segment;
mod shape;

use std::borrow::Cow;

pub(crate) use pattern::PathPattern;
pub(crate) use protected::{Protected, protections};
pub(crate) use shape::visit_candidates;

use crate::facts::Word;
use crate::scan::{any_byte, any_pair};
use crate::text::{HOME, STAR, TEXT, assigned_name, base_name, excerpt, has_unknown, is_arbitrary, tail};
use crate::wildcard::overlaps;
use crate::{Context, limits};

/// A path about which nothing is known.
pub(crate) const ANYWHERE: &[u8] = &[TEXT];
pub(crate) const NULL_DEVICE: &[u8] = b"/dev/null";
const UNKNOWN_HOME: &[u8] = &[b'/', HOME];

/// The session's folders, normalised.
#[derive(Debug)]
pub(crate) struct Anchors<'a> {
    pub workspace: Cow<'a, [u8]>,
    pub cwd: Cow<'a, [u8]>,
    pub home: Cow<'a, [u8]>,
    additional: &'a [String],
}

impl<'a> Anchors<'a> {
    pub fn new(context: &'a Context) -> Self {
        let workspace = normalise(context.workspace.as_bytes());
        Self {
            cwd: if context.cwd == context.workspace { workspace.clone() } else { normalise(context.cwd.as_bytes()) },
            workspace,
            home: context.home.as_ref().map_or(UNKNOWN_HOME.into(), |home| normalise(home.as_bytes())),
            additional: &context.additional_directories,
        }
    }

    /// False if the session gave a folder that is not an absolute path.
    pub fn are_known(&self) -> bool {
        [&self.workspace, &self.cwd, &self.home].iter().all(|folder| ***folder != *ANYWHERE)
    }

    pub fn knows_home(&self) -> bool {
        *self.home != *UNKNOWN_HOME
    }

    /// Whether the path, and all that it can match, is in the workspace.
    pub fn is_inside(&self, path: &[u8]) -> bool {
        below(path, &self.workspace).is_some() || is_in_any(path, self.additional)
    }
}

pub(crate) fn is_in_any(path: &[u8], folders: &[String]) -> bool {
    folders.iter().any(|folder| below(path, &normalise(folder.as_bytes())).is_some())
}

/// What follows `folder` in `path`: empty, or starting with a slash.
pub(crate) fn below<'p>(path: &'p [u8], folder: &[u8]) -> Option<&'p [u8]> {
    let rest = path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
    (path != ANYWHERE && matches!(rest.first(), None | Some(b'/'))).then_some(if rest == b"/" { b"" } else { rest })
}

pub(crate) fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/').filter(|segment| !segment.is_empty())
}

pub(crate) fn is_device(path: &[u8]) -> bool {
    below(path, b"/dev").or_else(|| below(path, b"/proc")).is_some()
}

/// `written` made absolute. `..` stays, because the system follows links before it.
pub(crate) fn join(dir: &[u8], written: &[u8]) -> Vec<u8> {
    match written.first() {
        _ if written.len() > limits::PATH_BYTES => ANYWHERE.to_vec(),
        Some(b'/') => written.to_vec(),
        Some(&HOME) => [b"/", written].concat(),
        None => dir.to_vec(),
        _ if written == b"." => dir.to_vec(),
        _ => [dir.strip_suffix(b"/").unwrap_or(dir), b"/", written].concat(),
    }
}

/// Removes `.`, `..` and doubled slashes. A path that is relative, or could lead anywhere, becomes `ANYWHERE`.
pub(crate) fn normalise(path: &[u8]) -> Cow<'_, [u8]> {
    if !path.starts_with(b"/") || path.len() > limits::PATH_BYTES || any_byte(path, is_arbitrary) {
        return ANYWHERE.into();
    }
    if !path.ends_with(b"/") && !any_pair(path, |first, second| (first == b'/') & matches!(second, b'.' | b'/')) {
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
            [b'.', ..] if has_unknown(segment) && overlaps(b"..", segment) => return ANYWHERE.into(),
            _ => {
                kept.push(b'/');
                kept.extend_from_slice(segment);
            }
        }
    }
    if kept.is_empty() { b"/".into() } else { kept.into() }
}

/// A tool's path field, in which agents expand a leading `~`.
pub(crate) fn expand_home<'p>(path: &'p str, context: &Context) -> Cow<'p, [u8]> {
    match path.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => [context.home.as_ref().map_or(&[HOME][..], String::as_bytes), rest.as_bytes()].concat().into(),
        None => path.as_bytes().into(),
    }
}

/// The path that a shell word names. Shells differ on `a=~/x`, which may have become `a=/home/me/x` by now, and zsh
/// turns `=ls` into the path of `ls`.
pub(crate) fn written_path(word: &Word) -> &[u8] {
    let text = word.text.as_slice();
    let expands =
        assigned_name(text).is_some() && text.windows(2).any(|pair| matches!(pair, [b'=' | b':', b'~' | b'/']));
    if expands || matches!(text, [b'=', _, ..]) { ANYWHERE } else { text }
}

pub(crate) fn display(path: &[u8]) -> String {
    match path {
        ANYWHERE => "a path that is not known".to_owned(),
        [b'/', HOME, ..] => excerpt(tail(path, 1), limits::ACTION_BYTES),
        _ => excerpt(path, limits::ACTION_BYTES),
    }
}
