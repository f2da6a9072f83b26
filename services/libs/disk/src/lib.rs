//! Tells the engine, which reads no file, what is on the disk: where links lead, what kind of file
//! a path names, and whether a folder holds a restricted file. It runs wherever the workspace is.
//! It starts no program, and of a file's content it reads only ignore rules and git's own records.

mod git_index;
mod globs;
mod ignores;
mod links;
mod look;
mod remote;
mod repository;
mod temporary;
mod workspace;

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    fs,
    io::{ErrorKind, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use skillgate_engine::{
    Call, Context, Disk, DiskQuery, FileFacts, FileKind, LookResult, Looked, Policy, Verdict,
    paths_to_resolve,
};

use self::look::{Budget, Visible};
use self::repository::Repository;
pub use self::{remote::remote_of, workspace::WorkspaceFacts};

/// Time and entry limits, shared by all of one observer's scans.
pub const LOOK_TIME: Duration = Duration::from_secs(1);
pub const LOOK_ENTRIES: usize = 2_000_000;
/// How many entries are read to expand one call's globs. Past that, a glob could lead anywhere.
const GLOB_ENTRIES: usize = 500_000;

/// The most times a call is decided: for missing paths, for scans, for the answer, and once more in
/// case the rules change.
pub const ROUNDS: usize = 4;

/// What is known of the disk for one call.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Facts {
    /// The paths that pass through a symbolic link, each with the path that it leads to.
    pub resolved_paths: BTreeMap<String, String>,
    pub disk: Disk,
}

pub struct Observer<'c> {
    /// The workspace path should be canonical, or all its files resolve to outside it.
    context: &'c Context,
    /// If the disk is shared with others, the folders that hold their workspaces.
    others: Option<&'c [PathBuf]>,
    /// If the workspace is not on this disk, the disk says nothing about the call.
    has_workspace: bool,
    repository: OnceCell<Option<Repository>>,
    worktrees: OnceCell<Vec<PathBuf>>,
    budget: Budget,
}

impl<'c> Observer<'c> {
    /// For a single-user disk.
    pub fn new(context: &'c Context) -> Self {
        let budget = Budget {
            time: LOOK_TIME,
            entries: LOOK_ENTRIES,
        };
        let has_workspace = Path::new(&context.workspace).is_dir();
        Self {
            context,
            others: None,
            has_workspace,
            repository: OnceCell::new(),
            worktrees: OnceCell::new(),
            budget,
        }
    }

    /// For a shared disk. Answers reveal nothing outside the workspace and the temporary folder.
    pub fn among(context: &'c Context, others: &'c [PathBuf]) -> Self {
        Self {
            others: Some(others),
            ..Self::new(context)
        }
    }

    pub fn within(self, time: Duration, entries: usize) -> Self {
        Self {
            budget: Budget { time, entries },
            ..self
        }
    }

    /// The facts that go with a call when it is first decided.
    pub fn facts(&self, call: &Call) -> Facts {
        let mut facts = Facts::default();
        self.describe(paths_to_resolve(self.context, call), &mut facts);
        facts
    }

    pub fn describe(&self, paths: Vec<String>, facts: &mut Facts) {
        let is_inside = |path: &Path| {
            let worktrees = self.worktrees().iter().map(PathBuf::as_path);
            self.folders()
                .chain(worktrees)
                .any(|root| path.starts_with(root))
        };
        let is_protected =
            |path: &Path| skillgate_engine::is_protected(self.context, &path.to_string_lossy());
        let mut globs = globs::Finder {
            is_inside: &is_inside,
            is_protected: &is_protected,
            entries: GLOB_ENTRIES,
        };
        for written in paths {
            let (real, is_linked) = links::resolve(Path::new(&written));
            let destination = globs.destination(Path::new(&written));
            if let Some(path) = destination.as_ref().or(is_linked.then_some(&real)) {
                let path = path.to_string_lossy().into_owned();
                facts.resolved_paths.insert(written.clone(), path);
            }
            let found = self.file_facts(Path::new(&written), &real);
            for worktree in self
                .worktrees()
                .iter()
                .filter(|root| real.starts_with(root) || root.starts_with(&real))
            {
                let worktree = worktree.to_string_lossy().into_owned();
                if !facts.disk.worktrees.contains(&worktree) {
                    facts.disk.worktrees.push(worktree);
                }
            }
            facts.disk.files.insert(written, found);
        }
    }

    pub fn answer(&mut self, query: DiskQuery, facts: &mut Facts) {
        self.describe(query.paths, facts);
        let visible = self.visible();
        for look in query.looks {
            let result = match look.matcher() {
                Ok(matcher) if self.has_workspace => {
                    look::answer(&look, &matcher, &visible, &mut self.budget)
                }
                _ => LookResult::Unknown,
            };
            facts.disk.looked.push(Looked { look, result });
        }
    }

    /// Decides a call with all that the engine asks for.
    pub fn decide(&mut self, policy: &Policy, call: &Call) -> Verdict {
        let mut facts = self.facts(call);
        // The rules cannot change here, so each round leaves less to ask.
        loop {
            let mut call = *call;
            call.resolved_paths = Some(&facts.resolved_paths);
            call.disk = Some(&facts.disk);
            let mut verdict = skillgate_engine::decide(policy, &call);
            match verdict.disk_query.take() {
                Some(query) => self.answer(query, &mut facts),
                None => return verdict,
            }
        }
    }

    fn repository(&self) -> Option<&Repository> {
        self.repository
            .get_or_init(|| Repository::around(Path::new(&self.context.workspace)))
            .as_ref()
    }

    fn worktrees(&self) -> &[PathBuf] {
        self.worktrees.get_or_init(|| {
            let own = self
                .repository()
                .filter(|repository| repository.root == Path::new(&self.context.workspace));
            own.map(Repository::other_worktrees).unwrap_or_default()
        })
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        let additional = &self.context.additional_directories;
        std::iter::once(&self.context.workspace)
            .chain(additional)
            .map(Path::new)
    }

    fn visible(&self) -> Visible {
        let own = self.folders().map(PathBuf::from);
        self.others.map_or(Visible::All, |_| {
            Visible::Below(own.chain(self.worktrees().iter().cloned()).collect())
        })
    }

    fn file_facts(&self, written: &Path, real: &Path) -> Option<FileFacts> {
        // A workspace link into the temporary folder does not count as a scratch file.
        let leaves_by_link = || {
            written
                .ancestors()
                .any(|above| above.starts_with(&self.context.workspace) && above.is_symlink())
        };
        let temporary = !real.starts_with(&self.context.workspace)
            && !leaves_by_link()
            && temporary::holds(real, self.context, self.others.unwrap_or_default());
        if !self.has_workspace || (!temporary && !self.visible().has(real)) {
            return None;
        }
        let found = match fs::symlink_metadata(real) {
            Ok(found) => Some(found),
            Err(error) if is_absent(&error) && real != Path::new(links::UNRESOLVABLE) => None,
            Err(_) => return None,
        };
        let kind = match &found {
            None => FileKind::Absent,
            Some(found) if found.is_dir() => FileKind::Folder,
            Some(_) => FileKind::File,
        };
        let is_same = |own: &Repository| {
            Repository::around(real)
                .is_some_and(|it| it.root == own.root || self.worktrees().contains(&it.root))
        };
        Some(FileFacts {
            kind,
            same_repository: kind == FileKind::Folder && self.repository().is_some_and(is_same),
            temporary,
            made_at: found
                .filter(|_| temporary)
                .and_then(|found| temporary::made_at(&found)),
        })
    }
}

fn is_absent(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The content of a regular file of at most `limit` bytes. Opening anything else could block for
/// ever.
fn read_small(path: &Path, limit: u64) -> Option<Vec<u8>> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = fs::File::options()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)
        .ok()?;
    file.metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= limit)?;
    let mut content = Vec::new();
    file.take(limit)
        .read_to_end(&mut content)
        .ok()
        .map(|_| content)
}
