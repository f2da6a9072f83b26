use super::{
    Anchors, Protected, comparable, names_protected_path, remainder::Remainder, segment::Segment,
    segments, shape::Shape,
};
use crate::{
    RuleError,
    index::Key,
    rule::malformed,
    scan::has_byte,
    text::{listed, lowercase, show},
    wildcard::Fit,
};

/// Folders at the root of a filesystem, which in `/x` suggest that `//x` was meant.
const ROOT_FOLDERS: &str = "Users home root etc tmp var usr opt mnt dev proc sys private Volumes";

/// A path specifier, read narrowly for allow rules and widely for deny and ask rules.
pub struct PathPattern {
    narrow: Option<Shape>,
    wide: Vec<Shape>,
}

fn is_windows_path(text: &str) -> bool {
    let bytes = text.as_bytes();
    let escapes_letter = |text: &str| {
        text.as_bytes()
            .windows(2)
            .any(|pair| matches!(pair, [b'\\', next] if next.is_ascii_alphanumeric()))
    };
    matches!(bytes, [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
        || (has_byte(bytes, b'\\')
            && (text.starts_with(r"\\") || escapes_letter(&text.replace(r"\\", ""))))
}

impl PathPattern {
    pub fn parse(text: &str, warnings: &mut Vec<String>) -> Result<Self, RuleError> {
        if text.starts_with('!') {
            return malformed("only `Tool(!path)`, in a deny or ask list, makes an exception");
        }
        if is_windows_path(text) {
            warnings.push("Windows paths are not supported".to_owned());
            let text = text.replace('\\', "/");
            return Ok(Self {
                narrow: None,
                wide: vec![Shape::parse(&text)?.widen(&text)],
            });
        }
        let first = text
            .strip_prefix('/')
            .and_then(|rest| rest.split('/').next());
        if first.is_some_and(|first| listed(ROOT_FOLDERS, first.as_bytes())) {
            warnings.push(format!(
                "in an allow rule `{text}` starts at the workspace root; `/{text}` is absolute"
            ));
        }
        let composed = show(&comparable(text.as_bytes(), false));
        let alternatives = alternatives(&composed)?;
        if !alternatives.is_empty() {
            warnings.push("braces list alternatives only in deny and ask rules".to_owned());
        }
        let mut wide = Vec::with_capacity(1);
        for text in [&composed].into_iter().chain(&alternatives) {
            wide.push(Shape::parse(text)?.widen(text));
            // People write `/etc/**` for an absolute path as often as `/docs/**` for one in the
            // workspace.
            if text.starts_with('/') && !text.starts_with("//") {
                let absolute = format!("/{text}");
                wide.push(Shape::parse(&absolute)?.widen(&absolute));
            }
        }
        Ok(Self {
            narrow: Some(Shape::parse(text)?),
            wide,
        })
    }

    /// Parses `Tool(!path)` as an allow rule's path, except that a bare name matches project-wide.
    pub fn parse_exception(text: &str) -> Result<Self, RuleError> {
        Ok(Self {
            narrow: Some(Shape::parse(text)?.in_whole_project(text)),
            wide: Vec::new(),
        })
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
        let shape_bytes = |shape: &Shape| {
            let segments: usize = shape.segments.iter().map(Segment::heap_bytes).sum();
            shape.segments.capacity() * size_of::<Segment>() + segments
        };
        let shapes: usize = self.narrow.iter().chain(&self.wide).map(shape_bytes).sum();
        self.wide.capacity() * size_of::<Shape>() + shapes
    }

    pub fn can_cover(&self) -> bool {
        self.narrow.is_some()
    }

    pub fn covers(&self, anchors: &Anchors, path: &[u8]) -> bool {
        let covers = |path: &[u8]| {
            self.narrow
                .as_ref()
                .is_some_and(|shape| shape.fit(anchors, path, None) == Fit::Yes)
        };
        covers(path) || anchors.original(path).is_some_and(|path| covers(&path))
    }

    pub fn restricts(&self, anchors: &Anchors, path: &[u8], fold: bool) -> Fit {
        let fit = |path: &[u8]| {
            let path = comparable(path, fold);
            self.wide
                .iter()
                .map(|shape| shape.fit(anchors, &path, Some(fold)))
                .max()
                .unwrap_or(Fit::No)
        };
        fit(path).max(anchors.original(path).map_or(Fit::No, |path| fit(&path)))
    }

    /// Whether the rule is written as a folder and all in it.
    pub fn names_folder(&self) -> bool {
        self.wide.iter().any(|shape| shape.names_folder)
    }

    /// Whether it is a name that matches at any depth.
    pub fn is_bare_name(&self) -> bool {
        self.narrow
            .as_ref()
            .is_some_and(|shape| shape.floats() && !shape.names_folder)
    }

    /// Whether the folder is above the one that the rule names, as `.` is for `secrets/**`.
    pub fn is_anchored_below(&self, anchors: &Anchors, folder: &[u8]) -> bool {
        let mut anchored = false;
        if let Some(shape) = self
            .narrow
            .as_ref()
            .filter(|shape| !shape.floats() && shape.names_folder)
        {
            shape.visit_remainders(anchors, folder, false, &mut |_| anchored = true);
        }
        anchored
    }

    /// Visits each way in which the wide reading can match something below the folder.
    pub fn visit_remainders<'p>(
        &'p self,
        anchors: &Anchors,
        folder: &[u8],
        fold: bool,
        visit: &mut dyn FnMut(Remainder<'p, '_>),
    ) {
        let below = |folder: &[u8], visit: &mut dyn FnMut(Remainder<'p, '_>)| {
            let folder = comparable(folder, fold);
            self.wide
                .iter()
                .for_each(|shape| shape.visit_remainders(anchors, &folder, fold, visit));
        };
        below(folder, visit);
        if let Some(original) = anchors.original(folder) {
            below(&original, visit);
        }
        for way in anchors.worktrees_below(folder) {
            below(&anchors.workspace, &mut |rest| {
                // A name that matches at any depth of the workspace has been visited already.
                if !rest.floats || !anchors.is_in_workspace(folder) {
                    visit(Remainder {
                        leading: segments(&way).chain(rest.leading).collect(),
                        ..rest
                    });
                }
            });
        }
    }

    /// Whether the rule names the protected folder or file without a wildcard.
    pub fn spells(&self, anchors: &Anchors, protected: &Protected) -> bool {
        self.narrow.as_ref().is_some_and(|shape| {
            let depth = shape.literal_depth(anchors);
            let names = || {
                shape
                    .segments
                    .iter()
                    .filter_map(Segment::name)
                    .map(lowercase)
            };
            depth >= protected.depth
                || !protected.names.is_empty()
                    && protected
                        .names
                        .iter()
                        .all(|wanted| names().any(|name| name == *wanted))
        })
    }

    pub fn names_protected_path(&self) -> bool {
        let names = self
            .narrow
            .iter()
            .flat_map(|shape| &shape.segments)
            .filter_map(Segment::name);
        names_protected_path(&names.collect::<Vec<_>>().join(&b'/'))
    }

    fn shapes(&self, wide: bool) -> &[Shape] {
        if wide {
            &self.wide
        } else {
            self.narrow.as_slice()
        }
    }

    pub fn keys(&self, wide: bool) -> Vec<Key> {
        self.shapes(wide).iter().map(Shape::key).collect()
    }

    /// Whether this rule matches all that `other` does, wherever the anchors are.
    pub fn includes(&self, wide: bool, other: &Self, other_wide: bool) -> bool {
        let others = other.shapes(other_wide);
        !others.is_empty()
            && others
                .iter()
                .all(|other| self.shapes(wide).iter().any(|shape| shape.includes(other)))
    }
}

/// `*.{pem,key}` as `*.pem` and `*.key`.
pub fn alternatives(text: &str) -> Result<Vec<String>, RuleError> {
    const MOST: usize = 64;
    if !has_byte(text.as_bytes(), b'{') {
        return Ok(Vec::new());
    }
    let mut done = Vec::new();
    let mut open = vec![text.to_owned()];
    while let Some(next) = open.pop() {
        let group = next
            .split_once('}')
            .and_then(|(left, after)| Some((left.rsplit_once('{')?, after)));
        match group.filter(|((before, inside), _)| inside.contains(',') && !before.ends_with('\\'))
        {
            Some(((before, inside), after)) => {
                open.extend(
                    inside
                        .split(',')
                        .take(MOST + 1)
                        .map(|part| format!("{before}{part}{after}")),
                );
            }
            None if next != text => done.push(next),
            None => {}
        }
        if done.len() + open.len() > MOST {
            return malformed("its braces list more than 64 alternatives");
        }
    }
    Ok(done)
}
