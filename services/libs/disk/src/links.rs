use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use crate::is_absent;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A longer name cannot be a file, so failing to stat it is no error.
const MAX_NAME_CHARS: usize = 255;

/// Stands for a path that cannot be resolved. It cannot exist and is in no workspace, so no scoped
/// allow rule for a real place covers it.
pub const UNRESOLVABLE: &str = "/dev/null/unresolvable-link";

/// The path without links, and whether it had any.
pub fn resolve(path: &Path) -> (PathBuf, bool) {
    let mut real = PathBuf::new();
    let mut links = 0;
    match follow(path, &mut real, &mut links) {
        None => (UNRESOLVABLE.into(), true),
        Some(()) => (real, links > 0),
    }
}

/// Walks `path` from `real` as the kernel would. Unlike `canonicalize` it goes on past what does
/// not exist yet, since writing to a dangling link creates its target.
fn follow(path: &Path, real: &mut PathBuf, links: &mut usize) -> Option<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(part),
            Component::Normal(name) => {
                real.push(name);
                match fs::symlink_metadata(&*real) {
                    Ok(found) if found.is_symlink() => {
                        *links += 1;
                        // The links of /proc lead elsewhere for each process that asks.
                        if *links > MAX_LINKS || real.starts_with("/proc") {
                            return None;
                        }
                        let target = fs::read_link(&*real).ok()?;
                        real.pop();
                        follow(&target, real, links)?;
                    }
                    Err(error)
                        if !is_absent(&error)
                            && name.to_string_lossy().chars().count() <= MAX_NAME_CHARS =>
                    {
                        return None;
                    }
                    _ => {}
                }
            }
        }
    }
    Some(())
}
