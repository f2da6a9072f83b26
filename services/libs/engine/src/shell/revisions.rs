//! Git's own ways of naming files: revisions, line ranges and pathspecs.

use super::usage::{Usage, Value};
use crate::{
    Filter, Ignored, NameFilter, ToolKind,
    facts::{Purpose, Traversal},
    programs::Kind,
    text::{contains, has_unknown, is_glob, show, split_once, tail},
};

/// Whether the value of git's `-c` does no more than turn the pager or the colours off.
pub fn turns_pager_off(value: Value) -> bool {
    matches!(
        value.text(),
        b"core.pager=" | b"core.pager=cat" | b"color.ui=false" | b"color.ui=never"
    )
}

/// What a pathspec such as `:!docs` leaves out.
pub fn excluded_path(pathspec: &[u8]) -> Option<&[u8]> {
    [&b":!"[..], b":^", b":(exclude)"]
        .iter()
        .find_map(|magic| pathspec.strip_prefix(*magic))
}

/// Whether git itself, and not the shell, gives the byte a meaning in a pathspec.
fn is_wildcard(byte: u8) -> bool {
    b"*?[\\".contains(&byte)
}

impl Usage<'_, '_> {
    pub fn revision(&mut self, value: Value) {
        self.file(Kind::Read, value);
        let text = value.text();
        self.path_in_revision(text);
        if excluded_path(text).is_none()
            && (text.starts_with(b":(") || text.iter().copied().any(is_wildcard))
        {
            let filter = Filter {
                ignored: Ignored::Untracked,
                ..self.filter.clone()
            };
            for dir in self.report.dirs.clone().paths() {
                self.search_from(dir, text, filter.clone(), false);
            }
        }
    }

    /// `git diff` prints the files that differ from git's index. Only the disk can tell which those
    /// are.
    pub fn changed_files(&mut self, values: &[(Kind, Value)]) {
        if self.facts.disk.is_none() {
            return;
        }
        let operands = values
            .iter()
            .filter(|(kind, it)| *kind == Kind::Revision && excluded_path(it.text()).is_none());
        for dir in self.report.dirs.clone().paths() {
            let mut starts = Vec::new();
            for (_, value) in operands.clone() {
                let place = self.facts.locate(dir, value.path());
                let is_after_dashes = value
                    .at
                    .zip(self.dashes_at)
                    .is_some_and(|(at, dashes)| at > dashes);
                let is_path = is_after_dashes || place.exists();
                if value.text().starts_with(b":") || has_unknown(value.text()) {
                    starts.push(self.facts.locate(dir, b"."));
                } else if is_path {
                    starts.push(place);
                }
            }
            // Outside a repository, git compares two folders as `diff -r` does.
            let compares_folders = starts.len() == 2 && !self.facts.context.workspace_is_repository;
            if starts.is_empty() {
                let is_worktree = self.facts.anchors.original(dir).is_some();
                let root = if is_worktree {
                    dir.to_vec()
                } else {
                    self.facts.anchors.workspace.to_vec()
                };
                starts.push(self.facts.locate(&root, b"."));
            }
            let ignored = if compares_folders {
                Ignored::None
            } else {
                Ignored::Unchanged
            };
            let extent = Traversal::new(
                Purpose::MayPrint,
                Filter {
                    ignored,
                    ..self.filter.clone()
                },
            )
            .into();
            starts
                .into_iter()
                .for_each(|start| self.touch(start, ToolKind::Read, &extent));
        }
    }

    fn path_in_revision(&mut self, operand: &[u8]) {
        let Some(path) = revision_path(operand) else {
            return;
        };
        self.path(Kind::Read, path);
        if !path.starts_with(b"./") && !path.starts_with(b"../") {
            self.path_from(&self.facts.anchors.workspace.clone(), Kind::Read, path);
        }
    }

    /// `log -L 1,5:file` and `-L :function:file`. Either part may hold a colon.
    pub fn line_range(&mut self, value: Value) {
        for at in memchr::memchr_iter(b':', value.text()) {
            self.path(Kind::Read, tail(value.text(), at + 1));
        }
    }

    /// An operand of `git grep`: a path, a pattern that git matches at any depth, or a revision to
    /// search.
    pub fn pathspec(&mut self, value: Value) {
        let text = value.text();
        let is_pattern =
            text.starts_with(b":") || text.iter().any(|&byte| is_wildcard(byte) || is_glob(byte));
        let may_be_revision = value
            .at
            .is_some_and(|at| self.dashes_at.is_none_or(|dashes| at < dashes));
        if excluded_path(text).is_some() {
            // An exclusion adds no files beside other pathspecs. Alone, it searches the rest of the
            // folder.
            let mut others =
                tail(self.words, self.dashes_at.map_or(usize::MAX, |at| at + 1)).iter();
            let is_first = !std::mem::replace(&mut self.has_exclusion, true);
            if is_first
                && !others.any(|word| word.is_literal() && excluded_path(&word.text).is_none())
            {
                self.path(Kind::Search, b".");
            }
            return;
        }
        self.file(Kind::Search, value);
        self.path_in_revision(text);
        for dir in self.report.dirs.clone().paths() {
            let is_path = self.facts.locate(dir, value.path()).exists();
            // Before `--`, a word that is no file on the disk is a revision.
            let reads_history =
                may_be_revision && !is_path && text != b"." && !text.ends_with(b"/");
            if is_pattern || reads_history {
                self.search_from(
                    dir,
                    text,
                    self.filter.clone(),
                    reads_history && !text.starts_with(b"*"),
                );
            }
        }
    }

    /// Searches all that a pathspec could match.
    fn search_from(
        &mut self,
        dir: &[u8],
        pathspec: &[u8],
        mut filter: Filter,
        reads_history: bool,
    ) {
        let leaves_folder =
            pathspec.starts_with(b":") || pathspec.starts_with(b"/") || contains(pathspec, b"..");
        let start = if leaves_folder {
            self.facts.anchors.workspace.to_vec()
        } else {
            dir.to_vec()
        };
        // Whatever comes before its `*`, `src/*.rs` matches only names that end in `.rs`.
        let ending = tail(
            pathspec,
            memchr::memrchr(b'*', pathspec).unwrap_or(pathspec.len()),
        );
        let is_plain = |end: &[u8]| {
            !has_unknown(end) && !end.iter().any(|&byte| is_wildcard(byte) || byte == b'/')
        };
        if !pathspec.starts_with(b":")
            && !reads_history
            && ending.strip_prefix(b"*").is_some_and(is_plain)
        {
            filter.names.push(NameFilter::Include(show(ending)));
        }
        if let Some(place) = self.place(&start, b".", false) {
            self.touch(
                place,
                ToolKind::Read,
                &Traversal {
                    reads_history,
                    ..Traversal::new(Purpose::Prints, filter)
                }
                .into(),
            );
        }
    }
}

/// The path in `REV:path`, `:path` or `:2:path`. Colons in braces, as in `@{10:00}`, belong to the
/// revision.
fn revision_path(operand: &[u8]) -> Option<&[u8]> {
    let (revision, mut path) = split_once(operand, b':')?;
    if revision.contains(&b'{') && !revision.contains(&b'}') {
        path = split_once(split_once(path, b'}')?.1, b':')?.1;
    }
    match path {
        [b'0'..=b'3', b':', staged @ ..] if revision.is_empty() => Some(staged),
        // `:/text` searches commit messages, or is a path from the top.
        [b'/', from_top @ ..] => Some(from_top),
        _ => Some(path),
    }
}
