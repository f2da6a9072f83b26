//! The private home and temporary folder of sandboxed processes.

use std::{fs, fs::Permissions, io, os::unix::fs::PermissionsExt, path::PathBuf};

use parking_lot::Mutex;
use tokio::process::Child;

use crate::{failure::no_folder, watcher::watcher};

pub const HOME: &str = "home";
pub const TEMPORARY: &str = "tmp";

/// The second try is for processes that were still ending, and for folders that they made
/// read-only.
const SWEEPER: &str = r#"rm -rf -- "$0" || { sleep 2; chmod -R u+rwX -- "$0"; rm -rf -- "$0"; }"#;

/// The folder is made when a process first needs it, and removed when this is dropped or the
/// gateway is killed.
#[derive(Default)]
pub struct Home(Mutex<Option<(PathBuf, Child)>>);

impl Home {
    pub(super) fn folder(&self) -> io::Result<PathBuf> {
        let mut made = self.0.lock();
        if let Some((folder, _)) = &*made {
            return Ok(folder.clone());
        }
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("skillgate-home-")
            .permissions(private)
            .tempdir()
            .map_err(no_folder)?;
        [HOME, TEMPORARY]
            .iter()
            .try_for_each(|name| fs::create_dir(folder.path().join(name)))?;
        let sweeper = watcher(SWEEPER).arg(folder.path()).spawn()?;
        Ok(made.insert((folder.keep(), sweeper)).0.clone())
    }
}
