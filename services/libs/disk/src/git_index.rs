//! The paths that git tracks, from its index. The workspace's owner writes that file, so it is read
//! within bounds and never mapped into memory. The format is in `man gitformat-index`.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, os::unix::fs::MetadataExt, path::Path};

use crate::{read_small, repository::Repository};

const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_CONFIG_BYTES: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 4096;
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: u16 = 0x4000;

/// A file's cached `stat`: ten 32-bit fields for times, device, inode, mode, owner, group and size.
#[derive(Clone, Copy)]
pub struct Stat([u8; STAT_BYTES]);

impl Stat {
    /// Whether the file still has the same size and time of change.
    pub fn matches(&self, file: &Path) -> bool {
        let stored =
            |at: usize| Some(u32::from_be_bytes(*self.0.get(at * 4..)?.first_chunk()?).into());
        file.symlink_metadata().is_ok_and(|now| {
            [stored(2), stored(3), stored(9)]
                == [
                    Some(now.mtime()),
                    Some(now.mtime_nsec()),
                    now.size().try_into().ok(),
                ]
        })
    }
}

/// Visits each tracked path, relative to the root, until `visit` gives a result. The outer `None`
/// is for an index that does not list them all, or cannot be read.
pub fn find<T>(
    repository: &Repository,
    visit: &mut dyn FnMut(&Path, Stat) -> Option<T>,
) -> Option<Option<T>> {
    let file = repository.git_folder.join("index");
    if file
        .symlink_metadata()
        .is_err_and(|error| crate::is_absent(&error))
    {
        return Some(None);
    }
    let config = read_small(&repository.common_folder.join("config"), MAX_CONFIG_BYTES)?
        .to_ascii_lowercase();
    let hash_bytes = if String::from_utf8_lossy(&config).contains("objectformat = sha256") {
        32
    } else {
        20
    };
    let index = read_small(&file, MAX_INDEX_BYTES)?;
    let (version, rest) = number(index.strip_prefix(b"DIRC")?)?;
    let (count, mut rest) = number(rest).filter(|_| (2..=4).contains(&version))?;
    let mut path = Vec::new();
    for _ in 0..count {
        let before = rest.len();
        let stat = Stat(*rest.first_chunk()?);
        let (flags, after) = rest
            .get(STAT_BYTES + hash_bytes..)?
            .split_first_chunk::<2>()?;
        rest = if u16::from_be_bytes(*flags) & EXTENDED_FLAG == 0 {
            after
        } else {
            after.get(2..)?
        };
        // Version 4 gives each path as a change to the one before.
        let dropped = if version == 4 {
            varint(&mut rest)?
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped)?);
        let length = rest.iter().position(|&byte| byte == 0)?;
        path.extend_from_slice(rest.get(..length)?);
        let padding = if version == 4 {
            1
        } else {
            8 - (before - rest.len() + length) % 8
        };
        rest = rest.get(length + padding..)?;
        // A sparse index lists a whole folder as one entry.
        if path.len() > MAX_PATH_BYTES || path.ends_with(b"/") {
            return None;
        }
        if let Some(found) = visit(Path::new(OsStr::from_bytes(&path)), stat) {
            return Some(Some(found));
        }
    }
    // A split index keeps most of its entries in another file.
    while rest.len() > hash_bytes {
        let (name, after) = rest
            .split_first_chunk::<4>()
            .filter(|(name, _)| *name != b"link")?;
        let (length, after) = number(after).filter(|_| name.is_ascii())?;
        rest = after.get(length..)?;
    }
    Some(None)
}

fn number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (number, rest) = bytes.split_first_chunk()?;
    Some((u32::from_be_bytes(*number).try_into().ok()?, rest))
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value: usize = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7F))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
