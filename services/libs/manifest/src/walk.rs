//! Finds the manifests below a folder without hanging on what else is there.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, FileType},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use crate::{
    Refusal,
    read::{MAX_FILE_BYTES, too_large},
};

pub const MANIFEST: &str = "SKILL.md";

const MAX_DEPTH: usize = 64;
const MAX_FOLDER_ENTRIES: usize = 1_000_000;

pub struct ManifestFile {
    /// With links not resolved.
    pub path: PathBuf,
    /// With links followed.
    real: PathBuf,
}

impl ManifestFile {
    pub fn at(path: PathBuf) -> Self {
        Self {
            real: path.clone(),
            path,
        }
    }

    pub fn read(&self) -> Result<Vec<u8>, Refusal> {
        let refusal = |reason: String| Refusal::new(self.path.to_string_lossy(), reason);
        let unreadable = |error: io::Error| refusal(format!("cannot read the file: {error}"));
        // Opening a FIFO waits for a writer unless told not to, and the file may have become one
        // since the walk.
        let file = fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&self.real)
            .map_err(unreadable)?;
        let mut content = Vec::new();
        file.take(MAX_FILE_BYTES as u64 + 1)
            .read_to_end(&mut content)
            .map_err(unreadable)?;
        if content.len() > MAX_FILE_BYTES {
            Err(refusal(too_large()))
        } else {
            Ok(content)
        }
    }
}

/// A search that visits each target once, however many links lead to it.
#[derive(Default)]
pub struct Walk {
    /// Links may not lead out of this real path.
    boundary: Option<PathBuf>,
    /// Any folder is searched, not only one that is meant to hold skills.
    whole_tree: bool,
    seen: HashSet<PathBuf>,
    entries: usize,
    outcomes: Vec<Result<ManifestFile, Refusal>>,
}

impl Walk {
    pub fn within(boundary: PathBuf) -> Self {
        Self {
            boundary: Some(boundary),
            ..Self::default()
        }
    }

    pub fn whole_tree() -> Self {
        Self {
            whole_tree: true,
            ..Self::default()
        }
    }

    /// The manifests below `root`, in the order of their paths.
    pub fn search(&mut self, root: &Path) -> Vec<Result<ManifestFile, Refusal>> {
        match self.follow(root) {
            Ok((real, _)) => self.folder(root, real, 0),
            Err(reason) => self.refuse(root, reason),
        }
        std::mem::take(&mut self.outcomes)
    }

    /// Like [`Self::search`], for a folder that need not exist.
    pub fn search_if_present(&mut self, root: &Path) -> Vec<Result<ManifestFile, Refusal>> {
        if fs::symlink_metadata(root).is_err_and(|error| is_absent(&error)) {
            Vec::new()
        } else {
            self.search(root)
        }
    }

    /// Like [`Self::search`], but `root` may be one manifest, and it is an error if it cannot be
    /// reached.
    pub fn search_file_or_folder(
        mut self,
        root: &Path,
    ) -> io::Result<Vec<Result<ManifestFile, Refusal>>> {
        let kind = fs::metadata(root)?.file_type();
        if kind.is_dir() {
            return Ok(self.search(root));
        }
        self.manifest(root.to_owned(), root.to_owned(), kind);
        Ok(self.outcomes)
    }

    fn folder(&mut self, path: &Path, real: PathBuf, depth: usize) {
        if self.entries > MAX_FOLDER_ENTRIES || !self.seen.insert(real.clone()) {
            return;
        }
        if depth > MAX_DEPTH {
            return self.refuse(
                path,
                format!("the folder lies more than {MAX_DEPTH} levels deep"),
            );
        }
        let entries = match self.list(&real) {
            Ok(entries) => entries,
            Err(reason) => return self.refuse(path, reason),
        };
        if let Some((_, kind)) = entries.iter().find(|(name, _)| name == MANIFEST) {
            self.manifest(path.join(MANIFEST), real.join(MANIFEST), *kind);
            // A skill's subfolders hold its resources, which may include sample manifests.
            if depth > 0 && !self.whole_tree {
                return;
            }
        } else if let Some((name, _)) = entries
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(MANIFEST))
        {
            self.refuse(
                &path.join(name),
                format!("a manifest's name is `{MANIFEST}`, in that letter case"),
            );
        }
        for (name, kind) in entries
            .iter()
            .filter(|(name, _)| name != ".git" && name != MANIFEST)
        {
            let child = path.join(name);
            let real_child = real.join(name);
            if kind.is_dir() {
                self.folder(&child, real_child, depth + 1);
            } else if kind.is_symlink() {
                match self.follow(&real_child) {
                    Ok((target, kind)) if kind.is_dir() => self.folder(&child, target, depth + 1),
                    Err(reason) if !self.whole_tree || depth == 0 || path.ends_with("skills") => {
                        self.refuse(&child, reason)
                    }
                    _ => {}
                }
            }
        }
    }

    fn list(&mut self, real: &Path) -> Result<Vec<(OsString, FileType)>, String> {
        let unreadable = |error: io::Error| format!("cannot read the folder: {error}");
        let mut entries = Vec::new();
        for entry in fs::read_dir(real).map_err(unreadable)? {
            self.entries += 1;
            if self.entries > MAX_FOLDER_ENTRIES {
                return Err(format!(
                    "the search stopped here, after {MAX_FOLDER_ENTRIES} files and folders"
                ));
            }
            entries.push(
                entry
                    .and_then(|entry| Ok((entry.file_name(), entry.file_type()?)))
                    .map_err(unreadable)?,
            );
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn manifest(&mut self, path: PathBuf, real: PathBuf, kind: FileType) {
        let target = if kind.is_symlink() {
            self.follow(&real)
        } else {
            Ok((real, kind))
        };
        match target {
            Err(reason) => self.refuse(&path, reason),
            Ok((_, kind)) if !kind.is_file() => self.refuse(&path, "it is not a regular file"),
            Ok(_) if path.to_str().is_none() => self.refuse(&path, "its path is not UTF-8"),
            Ok((real, _)) => self.outcomes.extend(
                self.seen
                    .insert(real.clone())
                    .then_some(Ok(ManifestFile { path, real })),
            ),
        }
    }

    fn follow(&self, path: &Path) -> Result<(PathBuf, FileType), String> {
        let unreachable = |error: io::Error| format!("cannot reach it: {error}");
        let real = fs::canonicalize(path).map_err(unreachable)?;
        if self
            .boundary
            .as_ref()
            .is_some_and(|boundary| !real.starts_with(boundary))
        {
            return Err("it is a link that leaves the workspace".to_owned());
        }
        let kind = fs::metadata(&real).map_err(unreachable)?.file_type();
        Ok((real, kind))
    }

    fn refuse(&mut self, path: &Path, reason: impl Into<String>) {
        self.outcomes
            .push(Err(Refusal::new(path.to_string_lossy(), reason)));
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
