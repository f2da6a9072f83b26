//! Tells which files were renamed or linked into place. Those were written to their end before they
//! appeared.
//!
//! A new inode does not show that, since vim and git also make a new file and then write it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct Renames {
    /// Where each file's links led when it was put in force.
    targets: HashMap<PathBuf, PathBuf>,
    events: Events,
}

impl Renames {
    /// Call this with the files of each configuration that is put in force.
    pub fn watch<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) {
        let with_target = |file: &PathBuf| Some((file.clone(), file.canonicalize().ok()?));
        self.targets = files.filter_map(with_target).collect();
        self.events.watch(self.targets.values());
    }

    /// Call this often, since the kernel keeps only so many events.
    pub fn catch_up(&mut self) {
        self.events.read();
    }

    pub fn arrived_whole(&self, file: &Path) -> bool {
        let before_and_now = self.targets.get(file).zip(file.canonicalize().ok());
        before_and_now
            .is_some_and(|(before, now)| *before != now || self.events.ended_in_rename(&now))
    }
}

#[cfg(target_os = "linux")]
use inotify::Events;

#[cfg(target_os = "linux")]
mod inotify {
    use std::{
        collections::HashMap,
        path::{Path, PathBuf},
    };

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    /// Where the kernel refuses a watch, no file counts as renamed.
    #[derive(Default)]
    pub struct Events {
        inotify: Option<Inotify>,
        folders: HashMap<WatchDescriptor, PathBuf>,
        /// For each file, whether a rename is the last thing that happened to it.
        files: HashMap<PathBuf, bool>,
    }

    impl Events {
        pub fn watch<'a>(&mut self, files: impl Iterator<Item = &'a PathBuf>) {
            let known = |file: &PathBuf| (file.clone(), self.ended_in_rename(file));
            self.files = files.map(known).collect();
            if self.inotify.is_none() && !self.files.is_empty() {
                self.inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok();
            }
            let Some(inotify) = &self.inotify else {
                return;
            };
            let wanted = Flags::IN_MOVED_TO | Flags::IN_CREATE | Flags::IN_MODIFY;
            let folders = self.files.keys().filter_map(|file| file.parent());
            let watch =
                |folder: &Path| Some((inotify.add_watch(folder, wanted).ok()?, folder.into()));
            self.folders = folders.filter_map(watch).collect();
        }

        pub fn read(&mut self) {
            while let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) {
                for event in events {
                    if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                        self.files.values_mut().for_each(|renamed| *renamed = false);
                    }
                    if let Some((folder, name)) = self.folders.get(&event.wd).zip(event.name)
                        && let Some(renamed) = self.files.get_mut(&folder.join(name))
                    {
                        *renamed = event.mask.contains(Flags::IN_MOVED_TO);
                    }
                }
            }
        }

        pub fn ended_in_rename(&self, file: &Path) -> bool {
            self.files.get(file) == Some(&true)
        }
    }
}

/// Other systems do not tell a rename from a new file.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
struct Events;

#[cfg(not(target_os = "linux"))]
impl Events {
    fn watch<'a>(&mut self, _files: impl Iterator<Item = &'a PathBuf>) {}

    fn read(&mut self) {}

    fn ended_in_rename(&self, _file: &Path) -> bool {
        false
    }
}
