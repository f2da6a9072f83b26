//! Finds a git repository as git would, without running git: a repository's configuration can make
//! git run programs.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::read_small;

const MAX_POINTER_BYTES: u64 = 8 << 10;
const MAX_WORKTREES: usize = 1024;

pub struct Repository {
    /// The folder that holds `.git`.
    pub root: PathBuf,
    /// This worktree's own records, and those that all worktrees share.
    pub git_folder: PathBuf,
    pub common_folder: PathBuf,
}

/// The path in a file such as `.git` or `commondir`, which may be relative to the file's folder.
fn pointer(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = String::from_utf8(read_small(file, MAX_POINTER_BYTES)?).ok()?;
    file.parent()?
        .join(text.strip_prefix(prefix)?.trim())
        .canonicalize()
        .ok()
}

impl Repository {
    /// The repository that git would use in the folder. `None` also if that may be a bare one.
    pub fn around(folder: &Path) -> Option<Self> {
        for root in folder.ancestors() {
            if root.join(".git").symlink_metadata().is_ok() {
                return Self::at(root);
            }
            if root
                .join("HEAD")
                .symlink_metadata()
                .is_ok_and(|head| !head.is_dir())
            {
                return None;
            }
        }
        None
    }

    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_folder = if dot_git.is_dir() {
            dot_git.canonicalize().ok()?
        } else {
            pointer(&dot_git, "gitdir:")?
        };
        let common_folder =
            pointer(&git_folder.join("commondir"), "").unwrap_or_else(|| git_folder.clone());
        Some(Self {
            root: root.to_owned(),
            git_folder,
            common_folder,
        })
    }

    /// A worktree and the repository must point at each other, since either pointer could be
    /// forged.
    pub fn other_worktrees(&self) -> Vec<PathBuf> {
        let records = fs::read_dir(self.common_folder.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten();
        let linked = records.take(MAX_WORKTREES).filter_map(|record| {
            let root = pointer(&record.path().join("gitdir"), "")?
                .parent()?
                .to_owned();
            Self::at(&root)
                .is_some_and(|it| it.git_folder == record.path())
                .then_some(root)
        });
        let main = self
            .common_folder
            .parent()
            .filter(|_| self.common_folder.ends_with(".git"));
        let mut roots: Vec<_> = main.map(Path::to_owned).into_iter().chain(linked).collect();
        let own = roots.iter().position(|root| *root == self.root);
        own.map(|own| roots.swap_remove(own))
            .map_or_else(Vec::new, |_| roots)
    }
}
