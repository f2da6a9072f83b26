//! Tells which files were renamed or linked into place. Those were written to their end before they
//! appeared.
//!
//! A new inode does not show that, since vim and git also make a new file and then write it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use self::system::Events;
use super::sources::Version;

#[derive(Default)]
pub struct Renames {
    files: HashMap<PathBuf, Watched>,
    events: Events,
}

struct Watched {
    /// Where its links last led.
    target: PathBuf,
    /// The version that was renamed or linked into place.
    whole: Option<Version>,
}

impl Renames {
    /// Call this with the files of each configuration that is put in force.
    pub fn watch<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) {
        let mut before = std::mem::take(&mut self.files);
        for file in files {
            let new = || {
                let target = file.canonicalize().ok()?;
                Some(Watched {
                    target,
                    whole: None,
                })
            };
            if let Some(watched) = before.remove(file).or_else(new) {
                self.events.watch(&watched.target);
                self.files.insert(file.clone(), watched);
            }
        }
    }

    /// Call this often, since the kernel keeps only so many events.
    pub fn catch_up(&mut self) {
        let renamed = self.events.renamed();
        for (file, watched) in &mut self.files {
            if let Ok(target) = file.canonicalize()
                && (target != watched.target || renamed.contains(&target))
            {
                let whole = Version::of(file);
                *watched = Watched { target, whole };
            }
        }
    }

    pub fn arrived_whole(&self, file: &Path) -> bool {
        let whole = self.files.get(file).and_then(|it| it.whole.clone());
        whole.is_some() && whole == Version::of(file)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::{
        collections::{HashMap, HashSet},
        path::{Path, PathBuf},
    };

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    /// Where the kernel refuses a watch, no file counts as renamed.
    #[derive(Default)]
    pub struct Events {
        inotify: Option<Inotify>,
        folders: HashMap<WatchDescriptor, PathBuf>,
    }

    impl Events {
        pub fn watch(&mut self, file: &Path) {
            if self.inotify.is_none() {
                self.inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
            }
            let wanted = Flags::IN_MOVED_TO | Flags::IN_CREATE | Flags::IN_MODIFY;
            if let Some((inotify, folder)) = self.inotify.as_ref().zip(file.parent())
                && let Ok(watch) = inotify.add_watch(folder, wanted)
            {
                self.folders.insert(watch, folder.to_owned());
            }
        }

        /// The files that were renamed into place since the last call, and not written after that.
        pub fn renamed(&mut self) -> HashSet<PathBuf> {
            let mut renamed = HashSet::new();
            while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
                for event in events {
                    let place = self.folders.get(&event.wd).zip(event.name);
                    match place.map(|(folder, name)| folder.join(name)) {
                        Some(file) if event.mask.contains(Flags::IN_MOVED_TO) => {
                            renamed.insert(file);
                        }
                        Some(file) => {
                            renamed.remove(&file);
                        }
                        None if event.mask.contains(Flags::IN_Q_OVERFLOW) => renamed.clear(),
                        None if event.mask.contains(Flags::IN_IGNORED) => {
                            self.folders.remove(&event.wd);
                        }
                        None => {}
                    }
                }
            }
            renamed
        }
    }
}

/// Other systems do not tell a rename from a new file.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::{Path, PathBuf};

    #[derive(Default)]
    pub struct Events;

    impl Events {
        pub fn watch(&mut self, _file: &Path) {}

        pub fn renamed(&mut self) -> Vec<PathBuf> {
            Vec::new()
        }
    }
}
