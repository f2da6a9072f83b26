//! Path rules.

use super::segment::Segment;
use super::shape::{Shape, Walk};
use super::{Anchors, Protected, protections};
use crate::index::Key;
use crate::scan::has_byte;
use crate::text::{listed, lowercase, tail};
use crate::wildcard::Fit;
use crate::{Context, RuleError};

/// Folders at the root of a filesystem, which in `/x` suggest that `//x` was meant.
const ROOT_FOLDERS: &str = "Users home root etc tmp var usr opt mnt dev proc sys private Volumes";

/// A path specifier in its narrow reading, for allow rules, and its wide ones, for deny and ask rules.
#[derive(Debug)]
pub(crate) struct PathPattern {
    narrow: Option<Shape>,
    wide: Vec<Shape>,
}

fn is_windows_path(text: &str) -> bool {
    let bytes = text.as_bytes();
    let escapes_letter = |text: &str| {
        text.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', next] if next.is_ascii_alphanumeric()))
    };
    matches!(bytes, [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
        || (has_byte(bytes, b'\\') && (text.starts_with(r"\\") || escapes_letter(&text.replace(r"\\", ""))))
}

impl PathPattern {
    pub fn parse(text: &str, warnings: &mut Vec<String>) -> Result<Self, RuleError> {
        if text.starts_with('!') {
            return Err(RuleError::new("a path cannot be negated with `!`; use a deny rule"));
        }
        if is_windows_path(text) {
            warnings.push("Windows paths are not supported".to_owned());
            let text = text.replace('\\', "/");
            return Ok(Self { narrow: None, wide: vec![Shape::parse(&text)?.widen(&text)] });
        }
        let first = text.strip_prefix('/').and_then(|rest| rest.split('/').next());
        if first.is_some_and(|first| listed(ROOT_FOLDERS, first.as_bytes())) {
            warnings.push(format!("`{text}` starts at the workspace root; write `/{text}` for an absolute path"));
        }
        let narrow = Shape::parse(text)?;
        let mut wide = vec![narrow.clone().widen(text)];
        for alternative in alternatives(text)? {
            wide.push(Shape::parse(&alternative)?.widen(&alternative));
        }
        if wide.len() > 1 {
            warnings.push("braces list alternatives only in deny and ask rules".to_owned());
        }
        Ok(Self { narrow: Some(narrow), wide })
    }

    /// Docker's form, where `/x` is absolute and a final `*` crosses directories.
    pub fn parse_docker(text: &str, warnings: &mut Vec<String>) -> Result<Self, RuleError> {
        let root = if text.starts_with('/') { "/" } else { "" };
        let mut pattern = Self::parse(&format!("{root}{text}"), warnings)?;
        if let Some(shape) = pattern.narrow.as_mut().filter(|_| text.ends_with('*')) {
            shape.push(Segment::Deep);
        }
        Ok(pattern)
    }

    pub fn heap_bytes(&self) -> usize {
        let slots: usize = self.narrow.iter().chain(&self.wide).map(|shape| shape.segments.capacity()).sum();
        // The narrow reading shares its globs with the first wide one.
        let segments: usize = self.wide.iter().flat_map(|shape| &shape.segments).map(Segment::heap_bytes).sum();
        self.wide.capacity() * size_of::<Shape>() + slots * size_of::<Segment>() + segments
    }

    pub fn can_cover(&self) -> bool {
        self.narrow.is_some()
    }

    pub fn covers(&self, anchors: &Anchors, path: &[u8]) -> bool {
        self.narrow.as_ref().is_some_and(|shape| shape.fit(anchors, path, false) == Fit::Yes)
    }

    pub fn restricts(&self, anchors: &Anchors, path: &[u8], fold: bool) -> Fit {
        let folded = fold.then(|| lowercase(path));
        let path = folded.as_deref().unwrap_or(path);
        self.wide.iter().map(|shape| shape.fit(anchors, path, fold)).max().unwrap_or(Fit::No)
    }

    /// Whether the wide reading can match something below `root`.
    pub fn reaches_below(&self, anchors: &Anchors, root: &[u8], fold: bool, skips_hidden: bool) -> bool {
        let root = if fold { lowercase(root) } else { root.to_vec() };
        self.wide.iter().any(|shape| {
            let visible = |from: &[Segment]| !skips_hidden || !from.iter().any(Segment::is_hidden);
            match shape.walk(anchors, &root, fold) {
                Walk::Above => visible(&shape.segments),
                Walk::Unknown => true,
                Walk::At { maybe, .. } => {
                    (0..=shape.segments.len()).any(|at| maybe >> at & 1 == 1 && visible(tail(&shape.segments, at)))
                }
            }
        })
    }

    /// Whether the rule names the protected folder or file without a wildcard.
    pub fn spells(&self, anchors: &Anchors, protected: &Protected) -> bool {
        self.narrow.as_ref().is_some_and(|shape| {
            let depth = shape.base(anchors).count() + shape.segments.iter().map_while(Segment::name).count();
            let names = || shape.segments.iter().filter_map(Segment::name).map(lowercase);
            depth >= protected.depth || protected.names.iter().all(|wanted| names().any(|name| name == *wanted))
        })
    }

    pub fn names_protected_path(&self) -> bool {
        let names = self.narrow.iter().flat_map(|shape| &shape.segments).filter_map(Segment::name);
        !protections(&Context::new("/"), &names.collect::<Vec<_>>().join(&b'/')).is_empty()
    }

    fn shapes(&self, wide: bool) -> &[Shape] {
        if wide { &self.wide } else { self.narrow.as_slice() }
    }

    pub fn keys(&self, wide: bool) -> Vec<Key> {
        self.shapes(wide).iter().map(Shape::key).collect()
    }

    /// Whether this rule matches all that `other` does, wherever the anchors are.
    pub fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let others = other.shapes(other_wide);
        !others.is_empty() && others.iter().all(|other| self.shapes(wide).iter().any(|shape| shape.includes(other)))
    }
}

/// `*.{pem,key}` as `*.pem` and `*.key`.
fn alternatives(text: &str) -> Result<Vec<String>, RuleError> {
    const MOST: usize = 64;
    if !has_byte(text.as_bytes(), b'{') {
        return Ok(Vec::new());
    }
    let (mut done, mut open) = (Vec::new(), vec![text.to_owned()]);
    while let Some(next) = open.pop() {
        let group = next.split_once('}').and_then(|(left, after)| Some((left.rsplit_once('{')?, after)));
        match group.filter(|((before, inside), _)| inside.contains(',') && !before.ends_with('\\')) {
            Some(((before, inside), after)) => {
                open.extend(inside.split(',').take(MOST + 1).map(|part| format!("{before}{part}{after}")));
            }
            None if next != text => done.push(next),
            None => {}
        }
        if done.len() + open.len() > MOST {
            return Err(RuleError::new("its braces list more than 64 alternatives"));
        }
    }
    Ok(done)
}
