//! What is left of a path rule below a folder: the names that a file there must have for the rule
//! to match it.

use super::{comparable, segment::Segment, tail};
use crate::{
    rule::escape_glob,
    text::{head, show},
    wildcard::Fit,
};

pub struct Remainder<'p, 'a> {
    /// The folders on the way down to the rule's anchor.
    pub leading: Vec<&'a [u8]>,
    /// Omits the trailing `**` that deny and ask rules get. Empty if everything below matches.
    pub segments: &'p [Segment],
    /// Whether the last segment is taken for a file's name.
    pub ends_in_file: bool,
    /// Whether the rule matches at any depth, as a bare name does.
    pub floats: bool,
}

impl Remainder<'_, '_> {
    /// The names of folders and of the file, as marked text.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.folders().chain(self.file())
    }

    pub fn folders(&self) -> impl Iterator<Item = &[u8]> {
        let folders = head(
            self.segments,
            self.segments
                .len()
                .saturating_sub(usize::from(self.ends_in_file)),
        );
        self.leading
            .iter()
            .copied()
            .chain(folders.iter().filter_map(Segment::marked))
    }

    /// `None` if the file could have any name.
    pub fn file(&self) -> Option<&[u8]> {
        self.segments
            .last()
            .filter(|_| self.ends_in_file)
            .and_then(Segment::marked)
    }

    pub fn as_gitignore(&self) -> String {
        let leading = self
            .leading
            .iter()
            .map(|name| escape_glob(&show(name)).replace(r"\*", "*"));
        let parts: Vec<String> = leading
            .chain(self.segments.iter().map(Segment::text))
            .collect();
        match parts.as_slice() {
            [] => "*".to_owned(),
            [deep, name] if deep == "**" && !name.starts_with(['!', '#']) => name.clone(),
            [first, ..] if parts.len() == 1 || first.starts_with(['!', '#']) => {
                format!("/{}", parts.join("/"))
            }
            _ => parts.join("/"),
        }
    }
}

/// Which entries of one folder could complete a match.
pub struct NameTest<'p> {
    fold: bool,
    any: bool,
    segments: Vec<&'p Segment>,
}

impl<'p> NameTest<'p> {
    pub fn new(fold: bool) -> Self {
        Self {
            fold,
            any: false,
            segments: Vec::new(),
        }
    }

    pub fn add(&mut self, rest: &Remainder<'p, '_>) {
        let starts_deep = matches!(rest.segments.first(), Some(Segment::Deep));
        match (
            rest.leading.len(),
            tail(rest.segments, usize::from(starts_deep)),
        ) {
            (0 | 1, []) => self.any = true,
            (0, [last]) => self.segments.push(last),
            _ => {}
        }
    }

    pub fn may_match(&self, name: &[u8]) -> bool {
        let name = comparable(name, self.fold);
        self.any
            || self
                .segments
                .iter()
                .any(|segment| segment.fit(&name, self.fold) > Fit::No)
    }
}
