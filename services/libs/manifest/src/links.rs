//! Tells the engine, which has no disk, where a call's paths really lead.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use skillgate_engine::{Call, Context, paths_to_resolve};

use crate::walk::is_absent;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A longer word is no name of a file, so it is no link either.
const MAX_NAME_CHARS: usize = 255;

/// Stands for a path whose end cannot be known. It lies in no workspace and cannot exist, so no scoped allow meant
/// for a real place covers it.
const UNRESOLVABLE: &str = "/dev/null/unresolvable-link";

/// The call's paths that pass through a symbolic link, each with the path that it leads to.
///
/// `context.workspace` should itself be free of links, or everything in it resolves to a place outside it.
pub fn resolve_links(context: &Context, call: &Call<'_>) -> BTreeMap<String, String> {
    let resolved = |written: String| {
        let (mut real, mut links) = (PathBuf::new(), 0);
        match follow(Path::new(&written), &mut real, &mut links) {
            None => Some((written, UNRESOLVABLE.to_owned())),
            Some(()) => (links > 0).then(|| (written, real.to_string_lossy().into_owned())),
        }
    };
    paths_to_resolve(context, call).into_iter().filter_map(resolved).collect()
}

/// Walks `path` from `real` as the kernel would. Unlike `canonicalize` it goes on past what does not exist yet, since
/// writing to a dangling link creates its target.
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
                    Err(error) if !is_absent(&error) && name.to_string_lossy().chars().count() <= MAX_NAME_CHARS => {
                        return None;
                    }
                    _ => {}
                }
            }
        }
    }
    Some(())
}
