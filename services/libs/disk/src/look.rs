//! Looks for a restricted file among those that a program would reach.

use std::ffi::OsString;
use std::fs::{self, FileType};
use std::io::ErrorKind;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use skillgate_engine::{Filter, Ignored, Look, LookResult, Matcher};

use crate::ignores::{Ignores, Level};
use crate::repository::Repository;
use crate::{git_index, is_absent, links};

/// The clock is read once in this many entries.
const ENTRIES_A_TICK: usize = 256;

/// What is left for further looks.
#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    pub entries: usize,
}

/// Breaks with the look's result.
type Step<T = ()> = ControlFlow<LookResult, T>;

struct Looking<'l> {
    look: &'l Look,
    matcher: &'l Matcher<'l>,
    may_see: &'l dyn Fn(&Path) -> bool,
    deadline: Instant,
    entries: usize,
}

pub fn answer(
    look: &Look,
    matcher: &Matcher,
    may_see: &dyn Fn(&Path) -> bool,
    is_users_own: bool,
    budget: &mut Budget,
) -> LookResult {
    let deadline = Instant::now() + budget.time;
    let mut looking = Looking { look, matcher, may_see, deadline, entries: budget.entries };
    let result = looking.run(is_users_own).break_value().unwrap_or(LookResult::Nothing);
    *budget = Budget { time: deadline.saturating_duration_since(Instant::now()), entries: looking.entries };
    result
}

fn or_unknown<T>(value: Option<T>) -> Step<T> {
    value.map_or(Break(LookResult::Unknown), Continue)
}

impl Looking<'_> {
    fn run(&mut self, is_users_own: bool) -> Step {
        let sweep = match &self.look.filter {
            Some(filter) => Some((filter, or_unknown(Ignores::new(filter, is_users_own))?)),
            None => None,
        };
        for start in self.expand()? {
            let (real, is_linked) = links::resolve(&start);
            let is_folder = real.is_dir();
            // A program that reads no folder still meets the rule on the folder's own name.
            if (!is_folder || !self.look.glob.is_empty()) && start.symlink_metadata().is_ok() {
                self.check(&start)?;
                if is_linked {
                    self.check(&real)?;
                }
            }
            let Some((filter, ignores)) = &sweep else { continue };
            for folder in [Some(&start), Some(&real).filter(|_| is_linked)].into_iter().flatten() {
                match filter.ignored {
                    Ignored::Untracked => self.tracked(folder)?,
                    _ if is_folder => self.walk(folder, filter, ignores)?,
                    _ => {}
                }
            }
        }
        Continue(())
    }

    fn spend(&mut self) -> Step {
        self.entries = self.entries.saturating_sub(1);
        let is_late = self.entries.is_multiple_of(ENTRIES_A_TICK) && Instant::now() >= self.deadline;
        if self.entries == 0 || is_late { Break(LookResult::TooLarge) } else { Continue(()) }
    }

    fn check(&self, path: &Path) -> Step {
        let path = path.to_string_lossy();
        let found = |rule: &str| Break(LookResult::Found { path: path.to_string(), rule: rule.to_owned() });
        self.matcher.restriction(&path).map_or(Continue(()), found)
    }

    /// A folder's entries. The program could not read one that is missing or closed either.
    fn entries(&mut self, folder: &Path) -> Step<Vec<(OsString, FileType)>> {
        if Instant::now() >= self.deadline {
            return Break(LookResult::TooLarge);
        }
        let listing = match fs::read_dir(folder) {
            Ok(listing) => listing,
            Err(error) if is_absent(&error) || error.kind() == ErrorKind::PermissionDenied => {
                return Continue(Vec::new());
            }
            Err(_) => return Break(LookResult::TooLarge),
        };
        let mut entries = Vec::new();
        for entry in listing {
            self.spend()?;
            match entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))) {
                Ok(entry) => entries.push(entry),
                Err(error) if is_absent(&error) => {}
                Err(_) => return Break(LookResult::TooLarge),
            }
        }
        Continue(entries)
    }

    fn require_visible(&self, folder: &Path) -> Step {
        or_unknown((self.may_see)(&links::resolve(folder).0).then_some(()))
    }

    /// The paths that the look's glob matches, or its own path if it has none.
    fn expand(&mut self) -> Step<Vec<PathBuf>> {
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
                        if is_deep && kind.is_dir() { &mut paths } else { &mut matched }.push(folder.join(name));
                    }
                }
                matched.extend(is_deep.then_some(folder));
            }
            paths = matched;
        }
        paths.sort_unstable();
        Continue(paths)
    }

    fn tracked(&mut self, start: &Path) -> Step {
        self.require_visible(start)?;
        let repository = or_unknown(Repository::around(start).filter(|it| (self.may_see)(&it.root)))?;
        let Ok(wanted) = start.strip_prefix(&repository.root) else { return Break(LookResult::Unknown) };
        let mut visit = |path: &Path| {
            let mut step = || {
                self.spend()?;
                let path = path.starts_with(wanted).then(|| repository.root.join(path));
                path.filter(|path| !self.matcher.skips_file(&path.to_string_lossy()))
                    .map_or(Continue(()), |it| self.check(&it))
            };
            step().break_value()
        };
        or_unknown(git_index::find(&repository, &mut visit))?.map_or(Continue(()), Break)
    }

    fn walk(&mut self, start: &Path, filter: &Filter, ignores: &Ignores) -> Step {
        self.require_visible(start)?;
        let trail = if filter.follows_links { vec![links::resolve(start).0] } else { Vec::new() };
        let mut pending = vec![Folder { path: start.to_owned(), trail, above: or_unknown(ignores.above(start))? }];
        while let Some(Folder { path: folder, trail, above }) = pending.pop() {
            let names = self.matcher.in_folder(&folder.to_string_lossy());
            if names.is_none() && !filter.follows_links {
                continue;
            }
            let entries = self.entries(&folder)?;
            let hidden = entries.iter().map(|(name, _)| name).filter(|it| it.as_encoded_bytes().starts_with(b"."));
            let hidden: Vec<_> = hidden.collect();
            let level = ignores.enter(&above, &folder, &|wanted| hidden.iter().any(|name| *name == wanted));
            let level = or_unknown(level)?;
            let real_folder = trail.last();
            for (name, kind) in &entries {
                let name_text = name.to_string_lossy();
                // What lies behind a link may be restricted under either name.
                let is_linked = real_folder.is_some_and(|real| kind.is_symlink() || *real != folder);
                if !kind.is_dir() && !is_linked && !names.as_ref().is_some_and(|names| names.may_restrict(&name_text)) {
                    continue;
                }
                let path = folder.join(name);
                let real = real_folder.map(|real| real.join(name));
                let real = real.map(|real| if kind.is_symlink() { links::resolve(&real).0 } else { real });
                let is_folder = kind.is_dir() || (kind.is_symlink() && real.as_ref().is_some_and(|real| real.is_dir()));
                let is_filtered = match is_folder {
                    true => self.matcher.skips_folder(&name_text),
                    false => self.matcher.skips_file(&path.to_string_lossy()),
                };
                if is_filtered || ignores.skips(&level, &path, is_folder) {
                    continue;
                }
                if !is_folder {
                    [path].into_iter().chain(real).try_for_each(|path| self.check(&path))?;
                } else if real.as_ref().is_none_or(|real| !trail.contains(real)) {
                    real.iter().filter(|_| kind.is_symlink()).try_for_each(|real| self.require_visible(real))?;
                    pending.push(Folder {
                        path,
                        trail: trail.iter().cloned().chain(real).collect(),
                        above: Rc::clone(&level),
                    });
                }
            }
        }
        Continue(())
    }
}

/// A folder that a walk has yet to read.
struct Folder {
    /// As the program reaches it.
    path: PathBuf,
    /// If the program follows links: the real folders on its way there, so that a circle ends.
    trail: Vec<PathBuf>,
    above: Rc<Level>,
}
