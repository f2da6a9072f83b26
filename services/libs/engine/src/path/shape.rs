//! One reading of a path rule: an anchor and segments, matched by walking the path once.

use super::segment::{Segment, literal_fit};
use super::{ANYWHERE, Anchors, below, segments};
use crate::text::{HOME, STAR, in_lowercase, lowercase};
use crate::wildcard::Fit;
use crate::{RuleError, limits};

/// Starts the index key of a rule that names a file or folder at any depth.
const FLOATING: u8 = b'n';

#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
enum Anchor {
    Root,
    Home,
    Workspace,
    Cwd,
}

impl Anchor {
    fn folder<'a>(self, anchors: &'a Anchors) -> &'a [u8] {
        match self {
            Self::Root => b"/",
            Self::Home => &anchors.home,
            Self::Workspace => &anchors.workspace,
            Self::Cwd => &anchors.cwd,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Shape {
    anchor: Anchor,
    /// Leading `..` segments.
    up: usize,
    pub segments: Vec<Segment>,
}

/// The keys under which the rules that can match a known path are indexed.
pub(crate) fn index_keys(anchors: &Anchors, path: &[u8], mut visit: impl FnMut(&[u8])) {
    let path = in_lowercase(path);
    let mut key = Vec::with_capacity(path.len() + 2);
    let mut visit_key = |tag: u8, text: &[u8]| {
        key.clear();
        key.push(tag);
        key.extend(text);
        key.push(b'/');
        visit(&key);
    };
    for anchor in [Anchor::Root, Anchor::Home, Anchor::Workspace, Anchor::Cwd] {
        if let Some(rest) = below(&path, &in_lowercase(anchor.folder(anchors))) {
            visit_key(anchor as u8, rest);
        }
    }
    segments(&path).for_each(|name| visit_key(FLOATING, name));
}

/// How far a path gets along a shape.
pub(super) enum Walk {
    /// It is a folder above the shape's anchor.
    Above,
    Unknown,
    /// Bit `n` is set if the path can have matched `n` segments: certainly, or depending on what its globs match.
    At {
        sure: u64,
        maybe: u64,
    },
}

impl Shape {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        let (anchor, rest) = if let Some(rest) = text.strip_prefix("//") {
            (Anchor::Root, rest)
        } else if let Some(rest) = text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            (Anchor::Home, rest)
        } else {
            (if text.starts_with('/') { Anchor::Workspace } else { Anchor::Cwd }, text)
        };
        let mut shape = Self { anchor, up: 0, segments: Vec::new() };
        if !text.contains('/') && !matches!(text, "." | ".." | "~") {
            shape.push(Segment::Deep);
        }
        for part in rest.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match (part, shape.segments.last()) {
                ("..", None) => shape.up += 1,
                ("..", Some(Segment::Name(_))) => drop(shape.segments.pop()),
                ("..", _) => return Err(RuleError::new("`..` cannot follow a wildcard")),
                _ => shape.push(Segment::parse(part)),
            }
            if shape.segments.len() > limits::RULE_SEGMENTS {
                return Err(RuleError::new("the path has more than 60 segments"));
            }
        }
        if text.ends_with('/') {
            shape.push(Segment::Deep);
        }
        Ok(shape)
    }

    pub fn push(&mut self, segment: Segment) {
        if !matches!((self.segments.last(), &segment), (Some(Segment::Deep), Segment::Deep)) {
            self.segments.push(segment);
        }
    }

    pub fn widen(mut self, text: &str) -> Self {
        let folder = text.strip_suffix("/**").or_else(|| text.strip_suffix('/'));
        if text == "**" || text.starts_with("**/") {
            self.anchor = Anchor::Root;
        } else if folder.is_some_and(|folder| !folder.contains('/') && !matches!(folder, "" | "." | ".." | "~")) {
            self.segments.insert(0, Segment::Deep);
        }
        self.push(Segment::Deep);
        self
    }

    pub fn key(&self) -> Vec<u8> {
        // An empty key is tried on every path. Where home is unknown, `~/x` might match in any folder.
        match self.segments.as_slice() {
            _ if self.up > 0 || self.anchor == Anchor::Home => Vec::new(),
            [Segment::Deep, Segment::Name(name), ..] => [&[FLOATING], lowercase(name).as_slice(), b"/"].concat(),
            all => {
                let names = all.iter().map_while(Segment::name).flat_map(|name| [lowercase(name), b"/".to_vec()]);
                [self.anchor as u8, b'/'].into_iter().chain(names.flatten()).collect()
            }
        }
    }

    /// The segments of the anchor, less those that `..` removes.
    pub fn base<'a>(&self, anchors: &'a Anchors) -> impl Iterator<Item = &'a [u8]> {
        let names = segments(self.anchor.folder(anchors));
        names.clone().take(names.count().saturating_sub(self.up))
    }

    pub fn fit(&self, anchors: &Anchors, path: &[u8], fold: bool) -> Fit {
        let end = 1 << self.segments.len();
        match self.walk(anchors, path, fold) {
            Walk::At { sure, .. } if sure & end != 0 => Fit::Yes,
            // Any rule might name what lies in a home that is not known.
            _ if self.anchor != Anchor::Home && path.contains(&HOME) => Fit::Might,
            Walk::At { maybe, .. } => Fit::might_if(maybe & end != 0),
            Walk::Unknown => Fit::Might,
            Walk::Above => Fit::No,
        }
    }

    pub fn walk(&self, anchors: &Anchors, path: &[u8], fold: bool) -> Walk {
        if path == ANYWHERE || self.anchor.folder(anchors) == ANYWHERE {
            return Walk::Unknown;
        }
        let start = self.close(1);
        let mut names = segments(path);
        let floats = self.anchor == Anchor::Home && !anchors.knows_home() && (self.up > 0 || !path.contains(&HOME));
        let mut anchored = if floats { Fit::Might } else { Fit::Yes };
        for folder in self.base(anchors).filter(|_| !floats) {
            match names.next() {
                None => return Walk::Above,
                Some([STAR, STAR]) => return Walk::Unknown,
                Some(name) => anchored = anchored.min(literal_fit(folder, name, fold)),
            }
            if anchored == Fit::No {
                return Walk::At { sure: 0, maybe: 0 };
            }
        }
        let (mut sure, mut maybe) = (if anchored == Fit::Yes { start } else { 0 }, start);
        for name in names {
            // zsh's `**` matches any number of folders that are not hidden, or none.
            let rounds = if name == [STAR, STAR] { self.segments.len() + 1 } else { 1 };
            for _ in 0..rounds {
                let kept = if rounds > 1 { maybe } else { 0 } | if floats { start } else { 0 };
                (sure, maybe) = self.step(sure, maybe, name, fold);
                maybe |= kept;
            }
            if maybe == 0 {
                break;
            }
        }
        Walk::At { sure, maybe }
    }

    fn step(&self, sure: u64, maybe: u64, name: &[u8], fold: bool) -> (u64, u64) {
        let (mut next_sure, mut next_maybe) = (0, 0);
        for (at, segment) in self.segments.iter().enumerate().filter(|(at, _)| maybe >> at & 1 == 1) {
            let reached = 1 << (at + usize::from(!matches!(segment, Segment::Deep)));
            let fit = segment.fit(name, fold);
            next_maybe |= if fit > Fit::No { reached } else { 0 };
            next_sure |= if fit == Fit::Yes && sure >> at & 1 == 1 { reached } else { 0 };
        }
        (self.close(next_sure), self.close(next_maybe))
    }

    /// Adds the positions reached by letting `**` match nothing.
    fn close(&self, states: u64) -> u64 {
        let deep = self.segments.iter().enumerate().filter(|(_, segment)| matches!(segment, Segment::Deep));
        deep.fold(states, |states, (at, _)| states | (states >> at & 1) << (at + 1))
    }

    pub fn includes(&self, other: &Self) -> bool {
        let floats = self.anchor == Anchor::Root && matches!(self.segments.first(), Some(Segment::Deep));
        let mut states = if floats || (self.anchor, self.up) == (other.anchor, other.up) { self.close(1) } else { 0 };
        for theirs in &other.segments {
            let reached = self.segments.iter().enumerate().map(|(at, ours)| match (ours, theirs) {
                _ if states >> at & 1 == 0 => 0,
                (Segment::Deep, _) => 1 << at,
                (_, Segment::Name(name)) if ours.fit(name, false) == Fit::Yes => 2 << at,
                (Segment::Glob(ours), Segment::Glob(theirs)) if ours.includes(theirs) => 2 << at,
                _ => 0,
            });
            states = self.close(reached.fold(0, |all, bit| all | bit));
        }
        states >> self.segments.len() & 1 == 1
    }
}
