//! Git's own ways of naming files: revisions, line ranges and pathspecs.

use super::usage::{Usage, Value};
use crate::facts::{Purpose, Sweep};
use crate::programs::Kind;
use crate::text::{contains, has_unknown, is_glob, show, split_once, tail};
use crate::{FileKind, NameFilter, ToolKind};

/// Whether the value of git's `-c` does no more than turn the pager or the colours off.
pub(super) fn turns_pager_off(value: Value) -> bool {
    matches!(value.text(), b"core.pager=" | b"core.pager=cat" | b"color.ui=false" | b"color.ui=never")
}

/// What a pathspec such as `:!docs` leaves out.
pub(super) fn excluded_path(pathspec: &[u8]) -> Option<&[u8]> {
    [&b":!"[..], b":^", b":(exclude)"].iter().find_map(|magic| pathspec.strip_prefix(*magic))
}

impl Usage<'_, '_> {
    pub(super) fn revision(&mut self, value: Value) {
        self.file(Kind::Read, value);
        self.path_in_revision(value.text());
    }

    fn path_in_revision(&mut self, operand: &[u8]) {
        let Some(path) = revision_path(operand) else { return };
        self.path(Kind::Read, path);
        if !path.starts_with(b"./") && !path.starts_with(b"../") {
            self.path_from(&self.facts.anchors.workspace.clone(), Kind::Read, path);
        }
    }

    /// `log -L 1,5:file` and `-L :function:file`. Either part may hold a colon.
    pub(super) fn line_range(&mut self, value: Value) {
        for at in memchr::memchr_iter(b':', value.text()) {
            self.path(Kind::Read, tail(value.text(), at + 1));
        }
    }

    /// An operand of `git grep`: a path, a pattern that git matches at any depth, or a revision to search.
    pub(super) fn pathspec(&mut self, value: Value) {
        let text = value.text();
        let is_pattern = text.starts_with(b":") || text.iter().any(|&byte| b"*?[\\".contains(&byte) || is_glob(byte));
        let may_be_revision = value.at.is_some_and(|at| self.dashes_at.is_none_or(|dashes| at < dashes));
        if excluded_path(text).is_some() {
            // Beside other pathspecs it adds nothing. Alone, it leaves the rest of the folder.
            let mut others = tail(self.words, self.dashes_at.map_or(usize::MAX, |at| at + 1)).iter();
            if !others.any(|word| word.is_literal() && excluded_path(&word.text).is_none()) {
                self.path(Kind::Search, b".");
            }
            return;
        }
        self.file(Kind::Search, value);
        self.path_in_revision(text);
        for dir in self.report.dirs.clone().paths() {
            let is_path = self.facts.locate(dir, value.path()).kind().is_some_and(|kind| kind != FileKind::Absent);
            // Before `--`, a word that is no file on the disk is a revision.
            let reads_history = may_be_revision && !is_path && text != b"." && !text.ends_with(b"/");
            if is_pattern || reads_history {
                self.search_from(dir, text, reads_history && !text.starts_with(b"*"));
            }
        }
    }

    /// Searches all that a pathspec could match.
    fn search_from(&mut self, dir: &[u8], pathspec: &[u8], reads_history: bool) {
        let leaves_folder = pathspec.starts_with(b":") || pathspec.starts_with(b"/") || contains(pathspec, b"..");
        let start = if leaves_folder { self.facts.anchors.workspace.to_vec() } else { dir.to_vec() };
        let mut filter = self.filter.clone();
        let ending =
            pathspec.strip_prefix(b"*").filter(|end| !has_unknown(end) && !end.iter().any(|it| b"*?[\\/".contains(it)));
        filter.names.extend(ending.map(|_| NameFilter::Include(show(pathspec))));
        if let Some(place) = self.place(&start, b".", false) {
            self.touch(place, ToolKind::Read, &Sweep { reads_history, ..Sweep::new(Purpose::Prints, filter) }.into());
        }
    }
}

/// The path in `REV:path`, `:path` or `:2:path`. Colons in braces, as in `@{10:00}`, belong to the revision.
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
