//! The files that a configuration was read from, and whether they have changed.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use skillgate_config::{Config, Settings};
use skillgate_text::read_text;

/// A larger file is never considered blank.
const MAX_BLANK_MIB: u64 = 1;

pub struct Sources {
    files: Vec<PathBuf>,
    /// The configuration and settings files that were not blank when last loaded.
    non_blank: Vec<PathBuf>,
    seen: Vec<Option<Version>>,
    /// The versions that were last read, if known.
    read: Option<Vec<Option<Version>>>,
}

/// Identifies the state of a file, following links.
#[derive(Clone, PartialEq)]
pub struct Version {
    /// With the time of birth, since an inode's number is soon used again.
    identity: (u64, u64, Option<SystemTime>),
    bytes: u64,
    /// The ctime, which a copy cannot set back as it can the mtime.
    changed: SystemTime,
}

impl Version {
    pub fn of(file: &Path) -> Option<Self> {
        let found = fs::metadata(file).ok()?;
        let since = Duration::new(
            found.ctime().try_into().ok()?,
            found.ctime_nsec().try_into().ok()?,
        );
        Some(Self {
            identity: (found.dev(), found.ino(), found.created().ok()),
            bytes: found.len(),
            changed: UNIX_EPOCH.checked_add(since)?,
        })
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Sources {
    /// `began` is the time at which reading `config` started.
    pub fn of(config: &Config, began: SystemTime) -> Self {
        // A folder's own version changes when a file in it comes or goes.
        let programs = config.programs.folders.iter().chain(&config.programs.files);
        let files: Vec<_> = config
            .file
            .iter()
            .chain(&config.settings)
            .chain(programs)
            .cloned()
            .collect();
        let seen = versions(&files);
        let read = seen
            .iter()
            .flatten()
            .all(|version| version.changed <= began || version.changed > SystemTime::now());
        let non_blank = config
            .file
            .iter()
            .chain(&config.settings)
            .filter(|file| file.is_file() && !is_blank(file))
            .cloned()
            .collect();
        Self {
            read: read.then(|| seen.clone()),
            files,
            non_blank,
            seen,
        }
    }

    /// Goes on with the files of `config`, which a reload has put in force.
    pub fn renew(&mut self, config: &Config, began: SystemTime) {
        let mut renewed = Self::of(config, began);
        // The next save may have emptied one of them already.
        for file in self.non_blank.drain(..) {
            if renewed.files.contains(&file) && !renewed.non_blank.contains(&file) {
                renewed.non_blank.push(file);
            }
        }
        *self = renewed;
    }

    /// Of the configuration file, if there is one, as it was last seen.
    pub fn version(&self) -> Option<Version> {
        self.seen.first().cloned().flatten()
    }

    /// A pipe, such as `--config <(…)`, gives its text once.
    pub fn can_be_read_again(&self) -> bool {
        !self.files.is_empty()
            && self.files.iter().all(|file| {
                fs::metadata(file)
                    .ok()
                    .is_none_or(|it| it.is_file() || it.is_dir())
            })
    }

    /// Whether the files differ from what was last read. `None` while they are still changing.
    pub fn settled(&mut self) -> Option<bool> {
        let before = std::mem::replace(&mut self.seen, versions(&self.files));
        (before == self.seen).then(|| self.read.as_ref() != Some(&self.seen))
    }

    /// False if the files changed while they were read, so that what was read may be torn.
    pub fn mark_read(&mut self) -> bool {
        let is_whole = versions(&self.files) == self.seen;
        self.read = is_whole.then(|| self.seen.clone());
        is_whole
    }

    /// An emptied file is valid, but is far more often a save that failed than a wish to drop every
    /// rule.
    pub fn emptied(&self) -> Option<&PathBuf> {
        self.non_blank.iter().find(|file| is_blank(file))
    }
}

fn versions(files: &[PathBuf]) -> Vec<Option<Version>> {
    files.iter().map(|file| Version::of(file)).collect()
}

/// Nothing but white space and comments.
fn is_blank(file: &Path) -> bool {
    let says_nothing = |line: &str| {
        let before_comment = line.split('#').next().unwrap_or_default();
        matches!(before_comment.trim(), "" | "---") || line.starts_with('%')
    };
    read_text(file, MAX_BLANK_MIB)
        .is_ok_and(|text| text.lines().all(says_nothing) || Settings::is_blank(&text))
}
