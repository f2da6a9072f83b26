//! Compares a workspace with the tree that was cloned. It changes neither.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use skillgate_wire::{ErrorCode, Fault, Result};
use tempfile::TempDir;

use super::{BASE, DIFF_TIME, Limits, entries, git::Git};
use crate::{Runner, volumes::WORKSPACE};

const MAX_NEW_REPOSITORIES: usize = 200;

/// The changed files are stored while they are compared, in at most `max_mib`.
pub async fn diff(
    runner: &dyn Runner,
    tenant: &str,
    volume: &Path,
    base_tree: &str,
    max_mib: u64,
) -> Result<Vec<u8>> {
    let scratch = TempDir::with_prefix_in("diff-", volume).map_err(|cause| {
        Fault::because(
            ErrorCode::Unavailable,
            "cannot use the session's volume",
            cause,
        )
    })?;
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
        git.output(&["add", "--update"], &[]).await?;
        let new = new_files(&git, &scratch.path().join("no-index")).await?;
        git.output(
            &[
                "update-index",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
            ],
            &new,
        )
        .await?;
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

/// Each ends in a NUL. Git lists a new repository as one folder, and to add that it would read the
/// repository's settings. So its files are listed too, as those of a plain folder.
async fn new_files(git: &Git<'_>, no_index: &Path) -> Result<Vec<u8>> {
    let (mut files, mut repositories) = (Vec::new(), 0);
    let mut folders = vec![(git.clone(), Vec::new())];
    while let Some((inside, prefix)) = folders.pop() {
        let listing = inside
            .output(&["ls-files", "--others", "--exclude-standard", "-z"], &[])
            .await?;
        for entry in entries(&listing) {
            let path = [&prefix, entry].concat();
            if entry.ends_with(b"/") {
                repositories += 1;
                Fault::check_limit(
                    "new repositories in the workspace",
                    repositories,
                    MAX_NEW_REPOSITORIES,
                )?;
                let folder = git.cwd.join(OsStr::from_bytes(&path));
                let inside = git.in_folder(&folder).env("GIT_WORK_TREE=.");
                folders.push((inside.path("GIT_INDEX_FILE", no_index), path));
            } else {
                files.extend(path.into_iter().chain([0]));
            }
        }
    }
    Ok(files)
}
