//! Compares a workspace with the tree that was cloned. It changes neither.

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use skillgate_wire::{Fault, Result, off_thread_if};
use tempfile::TempDir;

use super::{BASE, DIFF_TIME, Limits, entries, git::Git};
use crate::{Runner, failure::no_volume, volumes::WORKSPACE};

/// Paths in the workspace. They need not be UTF-8.
type Paths = Vec<Vec<u8>>;

const MAX_NEW_REPOSITORIES: usize = 200;

/// The changed files are stored while they are compared, in at most `max_mib`.
pub async fn diff(
    runner: &dyn Runner,
    tenant: &str,
    volume: &Path,
    base_tree: &str,
    max_mib: u64,
) -> Result<Vec<u8>> {
    let scratch = TempDir::with_prefix_in("diff-", volume).map_err(no_volume)?;
    let (base, workspace) = (volume.join(BASE), volume.join(WORKSPACE));
    let mut git = Git::new(runner, tenant, scratch.path(), workspace.clone())
        .path("GIT_DIR", &base)
        .path("GIT_WORK_TREE", &workspace)
        .path("GIT_INDEX_FILE", &scratch.path().join("index"))
        .path("GIT_OBJECT_DIRECTORY", scratch.path())
        .path("GIT_ALTERNATE_OBJECT_DIRECTORIES", &base.join("objects"));
    git.readable = vec![workspace, base];
    let comparing = async {
        git.output(&["read-tree", base_tree], &[]).await?;
        // It fails if a file has changed. It spares the next step from storing those that have not.
        git.run(&["update-index", "-q", "--refresh"], &[]).await?;
        let changed = list(&git, &["--modified"]).await?;
        let (changed, gone) = files_among(&git.cwd, changed).await?;
        update(&git, &["--force-remove"], &gone).await?;
        let new = new_files(&git, &scratch.path().join("no-index")).await?;
        let (forced, _) = files_among(&git.cwd, forced_files(&git).await?).await?;
        let written = [changed, new, forced].concat();
        update(&git, &["--add", "--remove", "--replace"], &written).await?;
        let patch = [
            "diff-index",
            "--cached",
            "--patch",
            "--binary",
            "--full-index",
            base_tree,
            "--",
        ];
        git.output(&patch, &[]).await
    };
    let limits = Limits {
        folder: scratch.path(),
        mib: max_mib,
        time: DIFF_TIME,
    };
    let too_slow = format!("the diff took over {} seconds", DIFF_TIME.as_secs());
    limits.hold(comparing, too_slow).await
}

async fn list(git: &Git<'_>, which: &[&str]) -> Result<Paths> {
    let listing = git
        .output(&[&["ls-files", "-z"], which].concat(), &[])
        .await?;
    Ok(entries(&listing).map(<[u8]>::to_vec).collect())
}

async fn update(git: &Git<'_>, how: &[&str], paths: &Paths) -> Result<()> {
    let args = [&["update-index"], how, &["-z", "--stdin"]].concat();
    git.output(&args, &as_input(paths)).await.map(drop)
}

fn as_input(paths: &Paths) -> Vec<u8> {
    // With the prefix, git takes no name for a pattern.
    paths
        .iter()
        .flat_map(|path| [b"./", &path[..], b"\0"].concat())
        .collect()
}

/// Those that are a file or a link now, and the others. Git would fail on a pipe, and take a
/// repository for a submodule.
async fn files_among(workspace: &Path, paths: Paths) -> Result<(Paths, Paths)> {
    let root = workspace.canonicalize().map_err(no_volume)?;
    let is_file = move |path: &Vec<u8>| {
        let path = root.join(OsStr::from_bytes(path));
        let is_direct = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
        path.starts_with(&root)
            && path.parent().is_some_and(is_direct)
            && (path.symlink_metadata()).is_ok_and(|it| it.is_file() || it.is_symlink())
    };
    off_thread_if(true, move || Ok(paths.into_iter().partition(is_file))).await
}

/// Ignored files that the session has added all the same. Its index is read only as a list of names.
async fn forced_files(git: &Git<'_>) -> Result<Paths> {
    let own = git
        .clone()
        .path("GIT_INDEX_FILE", &git.cwd.join(".git/index"));
    let listing = list(&own, &["--cached", "--ignored", "--exclude-standard"]).await;
    // The session may have broken it.
    Ok(listing.unwrap_or_default())
}

/// Git lists a new repository as one folder, and to add that it would read the repository's
/// settings. So its files are listed too, as those of a plain folder.
async fn new_files(git: &Git<'_>, no_index: &Path) -> Result<Paths> {
    let (mut files, mut repositories) = (Vec::new(), 0);
    let mut folders = vec![(git.clone(), Vec::new())];
    while let Some((inside, prefix)) = folders.pop() {
        let found = list(&inside, &["--others", "--exclude-standard"]).await?;
        let mut found = Vec::from_iter(found.iter().map(|it| [&prefix[..], it].concat()));
        if !prefix.is_empty() {
            // The listing has not seen the `.gitignore` files above the repository.
            let args = ["check-ignore", "--no-index", "-z", "--stdin"];
            let ignored = git.run(&args, &as_input(&found)).await?.output;
            let ignored: HashSet<_> = entries(&ignored)
                .filter_map(|it| it.strip_prefix(b"./"))
                .collect();
            found.retain(|path| !ignored.contains(&path[..]));
        }
        for path in found {
            if path.ends_with(b"/") {
                repositories += 1;
                let what = "new repositories in the workspace";
                Fault::check_limit(what, repositories, MAX_NEW_REPOSITORIES)?;
                let folder = git.cwd.join(OsStr::from_bytes(&path));
                let inside = git.in_folder(&folder).env("GIT_WORK_TREE=.");
                folders.push((inside.path("GIT_INDEX_FILE", no_index), path));
            } else {
                files.push(path);
            }
        }
    }
    Ok(files)
}
