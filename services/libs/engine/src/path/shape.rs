//! One reading of a path rule: an anchor and segments, matched by walking the path once.

use std::borrow::Cow;

use super::{
    ANYWHERE, Anchors, below, comparable, normalise,
    remainder::Remainder,
    segment::{Segment, literal_fit},
    segments,
};
use crate::{
    RuleError,
    index::{Key, KeySpace, PrefixIndex, Visit},
    limits,
    rule::malformed,
    scan::has_byte,
    text::{HOME, STAR, head, tail},
    wildcard::Fit,
};

#[derive(Clone, Copy, PartialEq)]
enum Anchor {
    Root,
    Home,
    Workspace,
    Cwd,
    /// The workspace, the session's folder and each additional directory.
    Project,
}

impl Anchor {
    fn folder<'a>(self, anchors: &'a Anchors) -> &'a [u8] {
        match self {
            Self::Root => b"/",
            Self::Home => &anchors.home,
            Self::Workspace | Self::Project => &anchors.workspace,
            Self::Cwd => &anchors.cwd,
        }
    }
}

#[derive(Clone)]
pub struct Shape {
    anchor: Anchor,
    /// Leading `..` segments.
    up: usize,
    pub segments: Vec<Segment>,
    /// Whether the rule names a folder and all in it, as `dir/` and `dir/**` do.
    pub names_folder: bool,
}

/// The anchors that are indexed. `Home` is not: if it is unknown, `~/x` might match anywhere.
const INDEXED_ANCHORS: [(Anchor, KeySpace); 3] = [
    (Anchor::Root, KeySpace::BelowRoot),
    (Anchor::Workspace, KeySpace::BelowWorkspace),
    (Anchor::Cwd, KeySpace::BelowCwd),
];

/// Appends text in index key form: lower case, with a trailing slash.
fn push_to_key(key: &mut Vec<u8>, text: &[u8]) {
    key.extend_from_slice(&comparable(text, true));
    key.push(b'/');
}

/// Visits the rules in `index` that can match a known path.
pub fn visit_candidates(index: &PrefixIndex, anchors: &Anchors, path: &[u8], visit: Visit) {
    index.prefixes_of(KeySpace::AnyPath, b"", visit);
    let mut key = Vec::with_capacity(path.len() + 1);
    push_to_key(&mut key, path);
    for (anchor, shelf) in INDEXED_ANCHORS {
        if index.has(shelf)
            && let Some(rest) = below(&key, &comparable(anchor.folder(anchors), true))
        {
            index.prefixes_of(shelf, tail(rest, 1), visit);
        }
    }
    if index.has(KeySpace::AnyDepth) {
        for (at, _) in key.iter().enumerate().filter(|(_, byte)| **byte == b'/') {
            index.prefixes_of(KeySpace::AnyDepth, tail(&key, at + 1), visit);
        }
    }
}

/// How far a path gets along a shape.
enum Walk {
    /// It is a folder above the shape's anchor.
    Above,
    Unknown,
    /// Bit `n` is set if the path can have matched `n` segments: certainly, or depending on what
    /// its globs match.
    At {
        sure: u64,
        maybe: u64,
    },
}

/// Adds the positions reached by letting `**` match nothing.
fn close(states: u64, deep: u64) -> u64 {
    states | (states & deep) << 1
}

impl Shape {
    pub fn parse(text: &str) -> Result<Self, RuleError> {
        let (anchor, rest) = if let Some(rest) = text.strip_prefix("//") {
            (Anchor::Root, rest)
        } else if let Some(rest) = super::after_tilde(text) {
            (Anchor::Home, rest)
        } else if text.starts_with('/') {
            (Anchor::Workspace, text)
        } else {
            (Anchor::Cwd, text)
        };
        let mut shape = Self {
            anchor,
            up: 0,
            segments: Vec::with_capacity(4),
            names_folder: false,
        };
        if !text.contains('/') && !matches!(text, "." | ".." | "~") {
            shape.push(Segment::Deep);
        }
        for part in rest.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match (part, shape.segments.last()) {
                ("..", None) => shape.up += 1,
                ("..", Some(Segment::Name(_))) => drop(shape.segments.pop()),
                ("..", _) => return malformed("`..` cannot follow a wildcard"),
                _ => shape.push(Segment::parse(part)),
            }
            if shape.segments.len() > limits::RULE_SEGMENTS {
                return malformed("the path has more than 60 segments");
            }
        }
        if text.ends_with('/') {
            shape.push(Segment::Deep);
        }
        shape.names_folder = matches!(shape.segments.last(), None | Some(Segment::Deep));
        Ok(shape)
    }

    pub fn push(&mut self, segment: Segment) {
        if !matches!(
            (self.segments.last(), &segment),
            (Some(Segment::Deep), Segment::Deep)
        ) {
            self.segments.push(segment);
        }
    }

    pub fn widen(mut self, text: &str) -> Self {
        let folder = text.strip_suffix("/**").or_else(|| text.strip_suffix('/'));
        if text == "**" || text.starts_with("**/") {
            self.anchor = Anchor::Root;
        } else if folder
            .is_some_and(|folder| !folder.contains('/') && !matches!(folder, "" | "." | ".." | "~"))
        {
            self.segments.insert(0, Segment::Deep);
        }
        self.push(Segment::Deep);
        self.in_whole_project(text)
    }

    /// Lets a name that matches at any depth do so outside the session's folder too.
    pub fn in_whole_project(mut self, text: &str) -> Self {
        if self.anchor == Anchor::Cwd && self.floats() && !text.starts_with("./") && self.up == 0 {
            self.anchor = Anchor::Project;
        }
        self
    }

    pub fn floats(&self) -> bool {
        matches!(self.segments.first(), Some(Segment::Deep))
    }

    fn starts<'a>(&self, anchors: &'a Anchors) -> impl Iterator<Item = Cow<'a, [u8]>> {
        let others = (self.anchor == Anchor::Project).then(|| {
            let cwd = below(&anchors.cwd, &anchors.workspace)
                .is_none()
                .then_some(Cow::from(&*anchors.cwd));
            cwd.into_iter().chain(
                anchors
                    .additional
                    .iter()
                    .map(|folder| normalise(folder.as_bytes())),
            )
        });
        [self.anchor.folder(anchors).into()]
            .into_iter()
            .chain(others.into_iter().flatten())
    }

    pub fn key(&self) -> Key {
        let shelved = INDEXED_ANCHORS
            .iter()
            .find(|(anchor, _)| *anchor == self.anchor && self.up == 0);
        let (shelf, leading) = match (self.segments.as_slice(), shelved) {
            ([Segment::Deep, name @ Segment::Name(_), ..], _) if self.anchor != Anchor::Home => {
                (KeySpace::AnyDepth, std::slice::from_ref(name))
            }
            (all, Some((_, shelf))) => (*shelf, all),
            (_, None) => return (KeySpace::AnyPath, Vec::new()),
        };
        let mut key = Vec::new();
        leading
            .iter()
            .map_while(Segment::name)
            .for_each(|name| push_to_key(&mut key, name));
        (shelf, key)
    }

    /// The segments of the anchor, less those that `..` removes.
    fn base<'a>(&self, start: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        let names = segments(start);
        names.clone().take(names.count().saturating_sub(self.up))
    }

    /// How many leading segments of a path the shape gives without a wildcard.
    pub fn literal_depth(&self, anchors: &Anchors) -> usize {
        self.base(self.anchor.folder(anchors)).count()
            + self.segments.iter().map_while(Segment::name).count()
    }

    /// `wide` is `None` for allow rules, and `Some(fold_case)` for deny and ask rules.
    pub fn fit(&self, anchors: &Anchors, path: &[u8], wide: Option<bool>) -> Fit {
        let end = 1 << self.segments.len();
        let fits = self.starts(anchors).map(|start| {
            let start = if wide.is_some() {
                comparable(&start, false)
            } else {
                Cow::from(&*start)
            };
            match self.walk(anchors, &start, path, wide == Some(true)) {
                Walk::At { sure, .. } if sure & end != 0 => Fit::Yes,
                // If the home is unknown, any rule might match a path in it.
                _ if self.anchor != Anchor::Home && has_byte(path, HOME) => Fit::Might,
                Walk::At { maybe, .. } => Fit::might_if(maybe & end != 0),
                Walk::Unknown => Fit::Might,
                Walk::Above => Fit::No,
            }
        });
        fits.max().unwrap_or(Fit::No)
    }

    /// Visits what a wide shape has left to match below `folder`, which must be `comparable`.
    pub fn visit_remainders<'p>(
        &'p self,
        anchors: &Anchors,
        folder: &[u8],
        fold: bool,
        visit: &mut dyn FnMut(Remainder<'p, '_>),
    ) {
        let named = head(&self.segments, self.segments.len().saturating_sub(1));
        // `./config` may well be a folder. `./live.yml`, `./.env` and a bare name are taken for
        // files.
        let looks_like_file =
            |name: &[u8]| tail(name, 1).contains(&b'.') || name.starts_with(b".env");
        let ends_in_file = !self.names_folder
            && named
                .last()
                .and_then(Segment::marked)
                .is_some_and(|name| self.floats() || looks_like_file(name));
        let rest = |leading, at: usize| Remainder {
            leading,
            segments: tail(named, at),
            ends_in_file: ends_in_file && at < named.len(),
            floats: self.floats() && at == 0 && !named.is_empty(),
        };
        let starts: Vec<Vec<u8>> = self
            .starts(anchors)
            .map(|start| comparable(&start, false).into_owned())
            .collect();
        for start in &starts {
            match self.walk(anchors, start, folder, fold) {
                Walk::Above => visit(rest(
                    self.base(start).skip(segments(folder).count()).collect(),
                    0,
                )),
                Walk::Unknown => visit(rest(Vec::new(), named.len())),
                Walk::At { maybe, .. } => {
                    // Skip the position after a `**`, since the `**` itself covers it.
                    let positions = maybe & !((maybe & self.deep()) << 1);
                    (0..=named.len())
                        .filter(|at| positions >> at & 1 == 1)
                        .for_each(|at| visit(rest(Vec::new(), at)));
                }
            }
        }
    }

    fn walk(&self, anchors: &Anchors, anchor: &[u8], path: &[u8], fold: bool) -> Walk {
        if path == ANYWHERE || anchor == ANYWHERE {
            return Walk::Unknown;
        }
        let deep = self.deep();
        let start = close(1, deep);
        let floats = self.anchor == Anchor::Home
            && !anchors.knows_home()
            && (self.up > 0 || !path.contains(&HOME));
        // Fast path: the path starts with the anchor's exact text.
        let rest = below(path, anchor).filter(|_| self.up == 0 && !fold && !floats);
        let mut names = segments(rest.unwrap_or(path));
        let mut anchored = if floats { Fit::Might } else { Fit::Yes };
        for folder in (!floats && rest.is_none())
            .then(|| self.base(anchor))
            .into_iter()
            .flatten()
        {
            match names.next() {
                None => return Walk::Above,
                Some([STAR, STAR]) => return Walk::Unknown,
                Some(name) => anchored = anchored.min(literal_fit(folder, name, fold)),
            }
            if anchored == Fit::No {
                return Walk::At { sure: 0, maybe: 0 };
            }
        }
        let mut sure = if anchored == Fit::Yes { start } else { 0 };
        let mut maybe = start;
        for name in names {
            // zsh's `**` matches any number of folders that are not hidden, or none.
            let rounds = if name == [STAR, STAR] {
                self.segments.len() + 1
            } else {
                1
            };
            for _ in 0..rounds {
                let kept = if rounds > 1 { maybe } else { 0 } | if floats { start } else { 0 };
                let (next_sure, next_maybe) = self.step(sure, maybe, name, fold);
                sure = close(next_sure, deep);
                maybe = close(next_maybe, deep) | kept;
            }
            if maybe == 0 {
                break;
            }
        }
        Walk::At { sure, maybe }
    }

    fn step(&self, sure: u64, maybe: u64, name: &[u8], fold: bool) -> (u64, u64) {
        let mut next_sure = 0;
        let mut next_maybe = 0;
        for (at, segment) in self
            .segments
            .iter()
            .enumerate()
            .filter(|(at, _)| maybe >> at & 1 == 1)
        {
            let reached = 1 << (at + usize::from(!matches!(segment, Segment::Deep)));
            let fit = segment.fit(name, fold);
            if fit > Fit::No {
                next_maybe |= reached;
            }
            if fit == Fit::Yes && sure >> at & 1 == 1 {
                next_sure |= reached;
            }
        }
        (next_sure, next_maybe)
    }

    /// The positions of `**`, no two of which are neighbours.
    fn deep(&self) -> u64 {
        self.segments.iter().rev().fold(0, |deep, segment| {
            deep << 1 | u64::from(matches!(segment, Segment::Deep))
        })
    }

    pub fn includes(&self, other: &Self) -> bool {
        let in_project = matches!(other.anchor, Anchor::Cwd | Anchor::Workspace) && other.up == 0;
        let floats = self.floats()
            && (self.anchor == Anchor::Root || (self.anchor == Anchor::Project && in_project));
        let deep = self.deep();
        let mut states = if floats || (self.anchor, self.up) == (other.anchor, other.up) {
            close(1, deep)
        } else {
            0
        };
        for theirs in &other.segments {
            let reached = self
                .segments
                .iter()
                .enumerate()
                .map(|(at, ours)| match (ours, theirs) {
                    _ if states >> at & 1 == 0 => 0,
                    (Segment::Deep, _) => 1 << at,
                    (_, Segment::Name(name)) if ours.fit(name, false) == Fit::Yes => 2 << at,
                    (Segment::Glob(ours), Segment::Glob(theirs)) if ours.includes(theirs) => {
                        2 << at
                    }
                    _ => 0,
                });
            states = close(reached.fold(0, |all, bit| all | bit), deep);
        }
        states >> self.segments.len() & 1 == 1
    }
}
