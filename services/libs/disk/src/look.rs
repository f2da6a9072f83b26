//! Looks for a restricted file among those that a program would reach.

use std::{
    ffi::OsString,
    fs::{self, FileType},
    io::ErrorKind,
    ops::ControlFlow::{self, Break, Continue},
    path::{Path, PathBuf},
    sync::Arc,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use skillgate_engine::{Filter, Ignored, Look, LookResult, Matcher};

use crate::{
    git_index,
    ignores::{Ignores, Level},
    is_absent, links,
    repository::Repository,
};

/// The budget is checked once in this many entries.
const ENTRIES_PER_CHECK: usize = 256;
/// The fewest folders that are worth a thread.
const FOLDERS_PER_THREAD: usize = 32;
const MAX_THREADS: usize = 4;

/// What is left for further looks.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    pub entries: usize,
}

/// The part of the disk that an answer may reveal.
pub enum Visible {
    All,
    Below(Vec<PathBuf>),
}

impl Visible {
    pub fn has(&self, real: &Path) -> bool {
        match self {
            Self::All => true,
            Self::Below(roots) => roots.iter().any(|root| real.starts_with(root)),
        }
    }
}

/// Breaks with the look's result.
type Step<T = ()> = ControlFlow<LookResult, T>;

struct Scan<'l> {
    look: &'l Look,
    matcher: &'l Matcher<'l>,
    visible: &'l Visible,
    deadline: Instant,
    /// How many entries it may read, and has read.
    entries: usize,
    spent: AtomicUsize,
}

pub fn answer(
    look: &Look,
    matcher: &Matcher,
    visible: &Visible,
    budget: &mut Budget,
) -> LookResult {
    let deadline = Instant::now() + budget.time;
    let looking = Scan {
        look,
        matcher,
        visible,
        deadline,
        entries: budget.entries,
        spent: AtomicUsize::new(0),
    };
    let result = looking.run().break_value().unwrap_or(LookResult::Nothing);
    *budget = Budget {
        time: deadline.saturating_duration_since(Instant::now()),
        entries: budget.entries.saturating_sub(looking.spent.into_inner()),
    };
    result
}

fn or_unknown<T>(value: Option<T>) -> Step<T> {
    value.map_or(Break(LookResult::Unknown), Continue)
}

impl Scan<'_> {
    fn run(&self) -> Step {
        let sweep = match &self.look.filter {
            Some(filter) => Some((
                filter,
                or_unknown(Ignores::new(filter, matches!(self.visible, Visible::All)))?,
            )),
            None => None,
        };
        for start in self.expand()? {
            let (real, is_linked) = links::resolve(&start);
            let is_folder = real.is_dir();
            // A folder that a glob matches is checked by name, even if the program does not read
            // it.
            if (!is_folder || !self.look.glob.is_empty()) && start.symlink_metadata().is_ok() {
                self.check(&start)?;
                if is_linked {
                    self.check(&real)?;
                }
            }
            let Some((filter, ignores)) = &sweep else {
                continue;
            };
            for folder in [Some(&start), Some(&real).filter(|_| is_linked)]
                .into_iter()
                .flatten()
            {
                match filter.ignored {
                    Ignored::Untracked | Ignored::Unchanged => {
                        self.tracked(folder, filter.ignored)?
                    }
                    _ if is_folder => self.walk(folder, filter, ignores)?,
                    _ => {}
                }
            }
        }
        Continue(())
    }

    fn spend(&self, entries: usize) -> Step {
        let is_spent = self.spent.fetch_add(entries, Relaxed) + entries > self.entries
            || Instant::now() >= self.deadline;
        if is_spent {
            Break(LookResult::TooLarge)
        } else {
            Continue(())
        }
    }

    /// Counts an entry, charging the budget in batches.
    fn tick(&self, count: &mut usize) -> Step {
        *count += 1;
        if count.is_multiple_of(ENTRIES_PER_CHECK) {
            self.spend(ENTRIES_PER_CHECK)
        } else {
            Continue(())
        }
    }

    fn check(&self, path: &Path) -> Step {
        let path = path.to_string_lossy();
        let found = |rule: &str| {
            Break(LookResult::Found {
                path: path.to_string(),
                rule: rule.to_owned(),
            })
        };
        self.matcher.restriction(&path).map_or(Continue(()), found)
    }

    /// A missing or unreadable folder counts as empty, since the program cannot read it either.
    fn entries(&self, folder: &Path) -> Step<Vec<(OsString, FileType)>> {
        let listing = match fs::read_dir(folder) {
            Ok(listing) => listing,
            Err(error) if is_absent(&error) || error.kind() == ErrorKind::PermissionDenied => {
                return Continue(Vec::new());
            }
            Err(_) => return Break(LookResult::TooLarge),
        };
        let mut entries = Vec::new();
        let mut count = 0;
        for entry in listing {
            self.tick(&mut count)?;
            match entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))) {
                Ok(entry) => entries.push(entry),
                Err(error) if is_absent(&error) => {}
                Err(_) => return Break(LookResult::TooLarge),
            }
        }
        self.spend(count % ENTRIES_PER_CHECK)?;
        Continue(entries)
    }

    fn require_visible(&self, folder: &Path) -> Step {
        or_unknown(self.visible.has(&links::resolve(folder).0).then_some(()))
    }

    /// The paths that the look's glob matches, or its own path if it has none.
    fn expand(&self) -> Step<Vec<PathBuf>> {
        let mut paths = vec![PathBuf::from(&self.look.path)];
        for (position, segment) in self.look.glob.iter().enumerate() {
            let mut matched = Vec::new();
            // In zsh `**` is any number of folders, and in bash it is `*`.
            let is_deep = segment == "**";
            while let Some(folder) = paths.pop() {
                if !folder.is_dir() {
                    continue;
                }
                self.require_visible(&folder)?;
                for (name, kind) in self.entries(&folder)? {
                    if self.matcher.glob_matches(position, &name.to_string_lossy()) {
                        if is_deep && kind.is_dir() {
                            &mut paths
                        } else {
                            &mut matched
                        }
                        .push(folder.join(name));
                    }
                }
                matched.extend(is_deep.then_some(folder));
            }
            paths = matched;
        }
        paths.sort_unstable();
        Continue(paths)
    }

    fn tracked(&self, start: &Path, ignored: Ignored) -> Step {
        self.require_visible(start)?;
        let repository =
            or_unknown(Repository::around(start).filter(|it| self.visible.has(&it.root)))?;
        let Ok(wanted) = start.strip_prefix(&repository.root) else {
            return Break(LookResult::Unknown);
        };
        let mut count = 0;
        let mut visit = |path: &Path, stat: git_index::Stat| {
            let mut step = || {
                self.tick(&mut count)?;
                let path = path.starts_with(wanted).then(|| repository.root.join(path));
                match path.filter(|path| !self.matcher.skips_file(&path.to_string_lossy())) {
                    Some(path)
                        if self.check(&path).is_break()
                            && !(ignored == Ignored::Unchanged && stat.matches(&path)) =>
                    {
                        self.check(&path)
                    }
                    _ => Continue(()),
                }
            };
            step().break_value()
        };
        or_unknown(git_index::find(&repository, &mut visit))?.map_or(Continue(()), Break)
    }

    /// Breadth-first, so that the file found is among the nearest, and always the same.
    fn walk(&self, start: &Path, filter: &Filter, ignores: &Ignores) -> Step {
        self.require_visible(start)?;
        let trail = if filter.follows_links {
            vec![links::resolve(start).0]
        } else {
            Vec::new()
        };
        let mut level = vec![Folder {
            path: start.to_owned(),
            trail,
            above: or_unknown(ignores.above(start))?,
        }];
        let read_all = |folders: &[Folder]| {
            let mut below = Vec::new();
            folders
                .iter()
                .try_for_each(|folder| self.read(folder, filter, ignores, &mut below))?;
            Continue(below)
        };
        while !level.is_empty() {
            level = if level.len() < FOLDERS_PER_THREAD * 2 {
                read_all(&level)?
            } else {
                in_threads(&level, &read_all)?
            };
        }
        Continue(())
    }

    /// Checks a folder's files, and adds its folders to `pending`.
    fn read(
        &self,
        folder: &Folder,
        filter: &Filter,
        ignores: &Ignores,
        pending: &mut Vec<Folder>,
    ) -> Step {
        let Folder {
            path: folder,
            trail,
            above,
        } = folder;
        let names = self.matcher.in_folder(&folder.to_string_lossy());
        if names.is_none() && !filter.follows_links {
            return Continue(());
        }
        let entries = self.entries(folder)?;
        let hidden = entries
            .iter()
            .map(|(name, _)| name)
            .filter(|it| it.as_encoded_bytes().starts_with(b"."));
        let hidden: Vec<_> = hidden.collect();
        let level = ignores.enter(above, folder, &|wanted| {
            hidden.iter().any(|name| *name == wanted)
        });
        let level = or_unknown(level)?;
        let real_folder = trail.last();
        for (name, kind) in &entries {
            let name_text = name.to_string_lossy();
            // What lies behind a link may be restricted under either name.
            let is_linked = real_folder.is_some_and(|real| kind.is_symlink() || real != folder);
            if !kind.is_dir()
                && !is_linked
                && !names
                    .as_ref()
                    .is_some_and(|names| names.may_restrict(&name_text))
            {
                continue;
            }
            let path = folder.join(name);
            let real = real_folder.map(|real| match real.join(name) {
                link if kind.is_symlink() => links::resolve(&link).0,
                real => real,
            });
            let is_folder = kind.is_dir()
                || (kind.is_symlink() && real.as_ref().is_some_and(|real| real.is_dir()));
            let is_filtered = match is_folder {
                true => self.matcher.skips_folder(&name_text),
                false => self.matcher.skips_file(&path.to_string_lossy()),
            };
            if (is_filtered && !ignores.brings_back(&level, &path, is_folder))
                || ignores.skips(&level, &path, is_folder)
            {
                continue;
            }
            if !is_folder {
                [path]
                    .into_iter()
                    .chain(real)
                    .try_for_each(|path| self.check(&path))?;
            } else if real.as_ref().is_none_or(|real| !trail.contains(real)) {
                real.iter()
                    .filter(|_| kind.is_symlink())
                    .try_for_each(|real| self.require_visible(real))?;
                pending.push(Folder {
                    path,
                    trail: trail.iter().cloned().chain(real).collect(),
                    above: level.clone(),
                });
            }
        }
        Continue(())
    }
}

/// A walk spends most of its time in system calls, which run well in parallel.
fn in_threads(
    folders: &[Folder],
    read_all: &(dyn Fn(&[Folder]) -> Step<Vec<Folder>> + Sync),
) -> Step<Vec<Folder>> {
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MAX_THREADS);
    thread::scope(|scope| {
        let shares = folders.chunks(folders.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
        let started: Vec<_> = shares
            .map(|share| thread::Builder::new().spawn_scoped(scope, || read_all(share)))
            .collect();
        started.into_iter().try_fold(Vec::new(), |mut all, thread| {
            all.extend(
                thread
                    .ok()
                    .and_then(|thread| thread.join().ok())
                    .unwrap_or(Break(LookResult::TooLarge))?,
            );
            Continue(all)
        })
    })
}

struct Folder {
    /// As the program reaches it.
    path: PathBuf,
    /// When following links, the real ancestors, to detect cycles.
    trail: Vec<PathBuf>,
    above: Arc<Level>,
}
