//! One segment of a path rule.

use std::sync::{Arc, OnceLock};

use globset::GlobMatcher;

use crate::text::{ONE, STAR, has_unknown, lowercase};
use crate::wildcard::{Fit, GlobText, matches, overlaps};

#[derive(Debug, Clone)]
pub(super) enum Segment {
    /// `**`: any number of segments.
    Deep,
    Name(Vec<u8>),
    Glob(Arc<SegmentGlob>),
}

#[derive(Debug)]
pub(super) struct SegmentGlob {
    text: String,
    /// The glob as marked text, to compare it with globs in commands.
    marked: Vec<u8>,
    exact: GlobMatcher,
    folded: OnceLock<Option<GlobMatcher>>,
}

impl Segment {
    /// A malformed glob matches its own text.
    pub fn parse(text: &str) -> Self {
        if text == "**" {
            return Self::Deep;
        }
        let glob = GlobText::new(text);
        if !has_unknown(&glob.marked) {
            return Self::Name(glob.marked);
        }
        match glob.compile() {
            Some(exact) => {
                let glob = SegmentGlob { text: text.to_owned(), marked: glob.marked, exact, folded: OnceLock::new() };
                Self::Glob(Arc::new(glob))
            }
            None => Self::Name(text.into()),
        }
    }

    pub fn name(&self) -> Option<&[u8]> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_hidden(&self) -> bool {
        match self {
            Self::Deep => false,
            Self::Name(name) => name.starts_with(b"."),
            Self::Glob(glob) => glob.marked.starts_with(b"."),
        }
    }

    /// How a segment of a call's path, which may be a glob too, fits. With `fold`, `name` is in lower case.
    pub fn fit(&self, name: &[u8], fold: bool) -> Fit {
        match self {
            Self::Deep => Fit::Yes,
            Self::Name(literal) => literal_fit(literal, name, fold),
            Self::Glob(glob) => glob.fit(name, fold),
        }
    }
}

pub(super) fn literal_fit(literal: &[u8], name: &[u8], fold: bool) -> Fit {
    if fold {
        literal_fit(&lowercase(literal), name, false)
    } else if has_unknown(name) {
        Fit::might_if(overlaps(literal, name))
    } else {
        Fit::yes_if(literal == name)
    }
}

impl SegmentGlob {
    pub fn includes(&self, other: &Self) -> bool {
        self.text == other.text || (!self.marked.contains(&ONE) && matches(&self.marked, &other.marked))
    }

    fn fit(&self, name: &[u8], fold: bool) -> Fit {
        let marked = || if fold { lowercase(&self.marked) } else { self.marked.clone() };
        let Ok(text) = str::from_utf8(name) else {
            return if self.marked == [STAR] { Fit::Yes } else { Fit::might_if(overlaps(&marked(), name)) };
        };
        let folded = || self.folded.get_or_init(|| GlobText::new(&self.text.to_lowercase()).compile()).as_ref();
        let matcher = fold.then(folded).flatten().unwrap_or(&self.exact);
        if matcher.is_match(text) {
            return Fit::Yes;
        }
        // In globset `?` is one byte, not one character.
        Fit::might_if(!text.is_ascii() && overlaps(&marked(), name))
    }
}
