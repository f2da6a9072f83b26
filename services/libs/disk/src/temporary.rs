use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::UNIX_EPOCH,
};

use skillgate_engine::Context;

static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let folders = [PathBuf::from("/tmp"), std::env::temp_dir()]
        .into_iter()
        .filter_map(|it| it.canonicalize().ok());
    folders.filter(|folder| folder.parent().is_some()).collect()
});

/// Whether the path is in the temporary folder, and not in a home, a workspace or a repository
/// there.
pub fn holds(real: &Path, context: &Context, others: &[PathBuf]) -> bool {
    let Some(folder) = FOLDERS
        .iter()
        .find(|folder| real.starts_with(folder) && real != *folder)
    else {
        return false;
    };
    let own = [&context.workspace]
        .into_iter()
        .chain(&context.home)
        .map(Path::new);
    // Their ancestors are not scratch space either.
    let is_kept =
        |root: &Path| root.parent().is_some() && (real.starts_with(root) || root.starts_with(real));
    !own.chain(others.iter().map(PathBuf::as_path)).any(is_kept)
        && !real
            .ancestors()
            .take_while(|above| above != folder)
            .any(|above| above.join(".git").exists())
}

/// When a file of this user was made, in milliseconds since 1970.
pub fn made_at(found: &Metadata) -> Option<u64> {
    // A hard link could be another name for any file.
    let is_own = found.uid() == nix::unistd::geteuid().as_raw()
        && (found.is_dir() || (found.is_file() && found.nlink() == 1));
    found
        .created()
        .ok()
        .filter(|_| is_own)?
        .duration_since(UNIX_EPOCH)
        .ok()?
        .as_millis()
        .try_into()
        .ok()
}
