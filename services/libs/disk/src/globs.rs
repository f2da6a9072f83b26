//! Where the links among a shell glob's matches lead.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use globset::Glob;

use crate::links;

/// Finds a link among a glob's matches that matters to a decision.
pub struct Finder<'f> {
    pub is_inside: &'f dyn Fn(&Path) -> bool,
    pub is_protected: &'f dyn Fn(&Path) -> bool,
    /// How many more entries it may read.
    pub entries: usize,
}

impl Finder<'_> {
    /// Where a match leads, if a link takes it out of the workspace or, failing that, to a
    /// protected path. The only wildcards are `*` and `?`. No folder outside the workspace is read.
    pub fn destination(&mut self, glob: &Path) -> Option<PathBuf> {
        let segments: Vec<_> = glob.components().collect();
        let first = segments.iter().position(has_wildcard)?;
        let start = links::resolve(&segments.iter().take(first).collect::<PathBuf>()).0;
        let mut pending = Vec::from_iter((self.is_inside)(&start).then_some((start, first, false)));
        let mut protected = None;
        while let Some((path, matched, is_linked)) = pending.pop() {
            let Some(segment) = segments.get(matched) else {
                protected =
                    protected.or_else(|| (is_linked && (self.is_protected)(&path)).then_some(path));
                continue;
            };
            let Some(matches) = self.matches(&path, segment) else {
                return Some(links::UNRESOLVABLE.into());
            };
            for (path, is_link) in matches {
                let real = if is_link {
                    links::resolve(&path).0
                } else {
                    path
                };
                let rest = segments.iter().skip(matched + 1);
                if is_link && !(self.is_inside)(&real) && (rest.len() == 0 || !real.is_file()) {
                    return Some(rest.fold(real, |path, segment| path.join(segment)));
                } else if is_link || is_linked || rest.len() > 0 {
                    pending.push((real, matched + 1, is_linked || is_link));
                }
            }
        }
        protected
    }

    /// The folder's entries that match, each with whether it is a link. `None` if there are too
    /// many to read.
    fn matches(&mut self, folder: &Path, segment: &Component) -> Option<Vec<(PathBuf, bool)>> {
        if !has_wildcard(segment) {
            let path = folder.join(segment);
            return Some(vec![(path.clone(), path.is_symlink())]);
        }
        let text = segment.as_os_str().to_string_lossy();
        // To globset a `?` is one byte, so it is read as `*`.
        let parts: Vec<_> = text.split(['*', '?']).map(globset::escape).collect();
        let matcher = Glob::new(&parts.join("*").replace("**", "*").replace('\\', "*"))
            .ok()?
            .compile_matcher();
        let mut matches = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            self.entries = self.entries.checked_sub(1)?;
            let name = entry.file_name();
            if (text.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
                && matcher.is_match(&name)
            {
                matches.push((
                    entry.path(),
                    entry.file_type().is_ok_and(|kind| kind.is_symlink()),
                ));
            }
        }
        Some(matches)
    }
}

fn has_wildcard(segment: &Component) -> bool {
    segment
        .as_os_str()
        .as_encoded_bytes()
        .iter()
        .any(|byte| b"*?".contains(byte))
}
