//! What one sandboxed process has to itself: a temporary folder, a home, and a lifeline.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use tokio::process::Child;

use crate::{failure::no_folder, watcher::watcher};

/// The second try is for processes that were still ending, and for folders that they made
/// read-only.
const SWEEPER: &str = r#"rm -rf -- "$0" || { sleep 2; chmod -R u+rwX -- "$0"; rm -rf -- "$0"; }"#;

/// It is removed when this is dropped, or the gateway is killed.
pub struct Scratch {
    pub(super) home: PathBuf,
    pub(super) temporary: PathBuf,
    /// A named pipe. When the gateway's end closes, all that the process started is killed.
    pub(super) lifeline: PathBuf,
    held: Option<File>,
    _sweeper: Child,
}

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("skillgate-home-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .map_err(no_folder)?;
        let real = folder.path().canonicalize()?;
        let [home, temporary, lifeline] = ["home", "tmp", "lifeline"].map(|name| real.join(name));
        fs::create_dir(&home)?;
        fs::create_dir(&temporary)?;
        mkfifo(&lifeline, Mode::S_IRUSR | Mode::S_IWUSR)?;
        Ok(Self {
            // Opened for writing alone, it would wait for a reader.
            held: Some(File::options().read(true).write(true).open(&lifeline)?),
            _sweeper: watcher(SWEEPER).arg(folder.keep()).spawn()?,
            home,
            temporary,
            lifeline,
        })
    }

    pub fn cut_lifeline(&mut self) {
        self.held = None;
    }
}
