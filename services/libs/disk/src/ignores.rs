//! Which entries a program such as ripgrep skips, by globs, ignore files, types and hidden names.
//!
//! The `ignore` crate's walker is not used: it tests every file, while a scan needs to test only
//! folders and the few files that a rule restricts.

use std::{ffi::OsStr, path::Path, sync::Arc};

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use skillgate_engine::{Filter, Ignored};

use crate::{read_small, repository::Repository};

const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// In order of precedence: a rule in an earlier kind of file wins, even over a nearer file.
pub const FILES: [&str; 3] = [".rgignore", ".ignore", ".gitignore"];

/// The ignore files of one folder, and of those above it.
#[derive(Default)]
pub struct Level {
    /// Those of `FILES`, then the repository's `info/exclude`.
    files: [Option<Gitignore>; 4],
    is_repository: bool,
    in_repository: bool,
    above: Option<Arc<Self>>,
}

impl Level {
    fn and_above(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |level| level.above.as_deref())
    }
}

pub struct Ignores {
    ignored: Ignored,
    skips_hidden: bool,
    negations_win: bool,
    globs: Override,
    types: Types,
    /// The user's own rules for every repository.
    global: Option<Gitignore>,
}

impl Ignores {
    /// `None` if a glob or a type is not understood.
    pub fn new(filter: &Filter, is_users_own: bool) -> Option<Self> {
        let mut globs = OverrideBuilder::new(&filter.base);
        for glob in &filter.globs {
            globs
                .case_insensitive(glob.ignore_case)
                .ok()?
                .add(&glob.glob)
                .ok()?;
        }
        let mut types = TypesBuilder::new();
        if !filter.types.is_empty() {
            filter
                .types
                .iter()
                .fold(types.add_defaults(), |types, name| types.select(name));
        }
        Some(Self {
            ignored: filter.ignored,
            skips_hidden: filter.skips_hidden,
            negations_win: filter.negations_win,
            globs: globs.build().ok()?,
            types: types.build().ok()?,
            global: (is_users_own && filter.ignored != Ignored::None)
                .then(|| Gitignore::global().0),
        })
    }

    /// The ignore rules inherited from `folder`'s ancestors. `None` if a file cannot be read.
    pub fn above(&self, folder: &Path) -> Option<Arc<Level>> {
        let parents: Vec<_> = folder.ancestors().skip(1).collect();
        parents
            .into_iter()
            .rev()
            .try_fold(Arc::default(), |above, parent| {
                self.enter(&above, parent, &|name| parent.join(name).exists())
            })
    }

    /// `has` says whether the folder has an entry of some name.
    pub fn enter(
        &self,
        above: &Arc<Level>,
        folder: &Path,
        has: &dyn Fn(&str) -> bool,
    ) -> Option<Arc<Level>> {
        let only_negations = self.ignored == Ignored::None;
        if (only_negations && !self.negations_win) || !(has(".git") || FILES.into_iter().any(has)) {
            return Some(Arc::clone(above));
        }
        let is_repository = has(".git");
        let obeyed =
            |name: &&str| has(name) && (self.ignored == Ignored::Ripgrep || *name == ".gitignore");
        let [own, plain, git] =
            FILES.map(|name| Some(name).filter(obeyed).map(|name| folder.join(name)));
        let exclude = is_repository
            .then(|| Repository::at(folder))
            .flatten()
            .map(|it| it.common_folder.join("info/exclude"));
        let mut level = Level {
            is_repository,
            in_repository: is_repository || above.in_repository,
            above: Some(Arc::clone(above)),
            ..Level::default()
        };
        for (slot, file) in level.files.iter_mut().zip([own, plain, git, exclude]) {
            if let Some(file) = file.filter(|file| file.is_file()) {
                *slot = Some(read(folder, &file, only_negations)?);
            }
        }

        Some(Arc::new(level))
    }

    pub fn skips(&self, level: &Level, path: &Path, is_folder: bool) -> bool {
        let by_glob = self.globs.matched(path, is_folder);
        if !by_glob.is_none() {
            return by_glob.is_ignore();
        }
        let by_file = self.by_file(level, path, is_folder);
        let by_type = self.types.matched(path, is_folder);
        let is_hidden = path
            .file_name()
            .map(OsStr::as_encoded_bytes)
            .is_some_and(|name| name.starts_with(b"."));
        by_file.is_ignore()
            || by_type.is_ignore()
            || (self.skips_hidden && is_hidden && by_file.is_none() && by_type.is_none())
    }

    /// Whether a negation undoes the program's own filters for this entry, in or outside a
    /// repository.
    pub fn brings_back(&self, level: &Level, path: &Path, is_folder: bool) -> bool {
        let mut files = level
            .and_above()
            .flat_map(|level| level.files.iter().flatten());
        self.negations_win && files.any(|file| file.matched(path, is_folder).is_whitelist())
    }

    fn by_file(&self, level: &Level, path: &Path, is_folder: bool) -> Match<()> {
        // Git's files count only in a repository, and only up to its root.
        let in_repository = level
            .and_above()
            .position(|level| level.is_repository)
            .map_or(0, |root| root + 1);
        let of_kind = |kind: usize| {
            let reach = if kind < 2 { usize::MAX } else { in_repository };
            level
                .and_above()
                .take(reach)
                .filter_map(move |level| level.files.get(kind)?.as_ref())
        };
        let files = (0..4)
            .flat_map(of_kind)
            .chain(self.global.iter().filter(|_| level.in_repository));
        files
            .map(|file| file.matched(path, is_folder).map(drop))
            .find(|found| !found.is_none())
            .unwrap_or(Match::None)
    }
}

/// Like ripgrep, skips invalid globs and stops at a line that is not UTF-8.
fn read(folder: &Path, file: &Path, only_negations: bool) -> Option<Gitignore> {
    let content = read_small(file, MAX_IGNORE_BYTES)?;
    let mut rules = GitignoreBuilder::new(folder);
    let lines = content
        .split(|&byte| byte == b'\n')
        .map_while(|line| str::from_utf8(line).ok());
    for line in lines.filter(|line| !only_negations || line.starts_with('!')) {
        rules
            .add_line(None, line.strip_suffix('\r').unwrap_or(line))
            .ok();
    }
    rules.build().ok()
}
