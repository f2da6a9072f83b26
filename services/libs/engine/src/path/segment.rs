use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::{
    rule::escape_glob,
    text::{STAR, has_unknown, lowercase, show},
    wildcard::{Fit, Glob, has_glob_syntax, overlaps},
};

#[derive(Clone)]
pub enum Segment {
    /// `**`: any number of segments.
    Deep,
    /// Most names are stored inline, which avoids a cache miss per match.
    Name(SmallVec<[u8; 23]>),
    Glob(Arc<SegmentGlob>),
}

pub struct SegmentGlob {
    text: String,
    exact: Glob,
    folded: OnceLock<Glob>,
}

impl Segment {
    /// A malformed glob matches its own text.
    pub fn parse(text: &str) -> Self {
        if text == "**" {
            return Self::Deep;
        }
        if !has_glob_syntax(text) {
            return Self::Name(SmallVec::from_slice(text.as_bytes()));
        }
        let exact = Glob::new(text);
        if exact.is_literal() {
            return Self::Name(SmallVec::from_slice(exact.marked()));
        }
        Self::Glob(Arc::new(SegmentGlob {
            text: text.to_owned(),
            exact,
            folded: OnceLock::new(),
        }))
    }

    pub fn name(&self) -> Option<&[u8]> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Name(name) if name.spilled() => name.capacity(),
            Self::Deep | Self::Name(_) => 0,
            // The folded glob may be made later.
            Self::Glob(glob) => {
                size_of::<SegmentGlob>() + glob.text.len() + 2 * glob.exact.heap_bytes()
            }
        }
    }

    /// `None` for `**`.
    pub fn marked(&self) -> Option<&[u8]> {
        match self {
            Self::Deep => None,
            Self::Name(name) => Some(name),
            Self::Glob(glob) => Some(glob.exact.marked()),
        }
    }

    /// As a rule would write it.
    pub fn text(&self) -> String {
        match self {
            Self::Deep => "**".to_owned(),
            Self::Name(name) => escape_glob(&show(name)).into_owned(),
            Self::Glob(glob) => glob.text.clone(),
        }
    }

    /// How a segment of a call's path, which may be a glob too, fits. With `fold`, `name` is in
    /// lower case.
    pub fn fit(&self, name: &[u8], fold: bool) -> Fit {
        match self {
            Self::Deep => Fit::Yes,
            Self::Name(literal) => literal_fit(literal, name, fold),
            Self::Glob(glob) => glob.fit(name, fold),
        }
    }
}

pub fn literal_fit(literal: &[u8], name: &[u8], fold: bool) -> Fit {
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
        self.text == other.text || self.exact.includes(&other.exact)
    }

    fn fit(&self, name: &[u8], fold: bool) -> Fit {
        let marked = || {
            if fold {
                lowercase(self.exact.marked())
            } else {
                self.exact.marked().to_vec()
            }
        };
        if self.exact.marked() == [STAR] {
            return Fit::Yes;
        }
        let Ok(text) = str::from_utf8(name) else {
            return Fit::might_if(overlaps(&marked(), name));
        };
        let folded = || {
            self.folded
                .get_or_init(|| Glob::new(&self.text.to_lowercase()))
        };
        // In lower case a range such as `[Z-a]` is malformed.
        let matcher = fold
            .then(folded)
            .filter(|glob| !glob.is_literal())
            .unwrap_or(&self.exact);
        if matcher.is_match(text) {
            return Fit::Yes;
        }
        Fit::might_if(matcher.may_match_wide_characters(text))
    }
}
