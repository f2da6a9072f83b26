//! Reads users' files, JSON and YAML, and shows their text safely.

pub mod hidden;
pub mod json;
pub mod yaml;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

/// The bytes are neither UTF-8 nor UTF-16 with a byte order mark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, thiserror::Error)]
#[error("not UTF-8 text; save it as UTF-8")]
pub struct NotText;

#[derive(Debug, thiserror::Error)]
#[error("{}: {message}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub message: String,
}

impl FileError {
    pub fn too_large(path: &Path, max_mib: u64) -> Self {
        Self {
            path: path.to_owned(),
            message: format!("is larger than the limit of {max_mib} MiB"),
        }
    }
}

/// Decodes UTF-8 or, if a byte order mark says so, UTF-16. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(NotText),
    }
}

/// Reads and decodes a file of at most `max_mib` MiB.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String, FileError> {
    decode(&read_bytes(path, max_mib)?).map_err(|error| FileError {
        path: path.to_owned(),
        message: error.to_string(),
    })
}

/// For another program's file, which that program reads in spite of bytes that are not text.
pub fn read_lossy(path: &Path, max_mib: u64) -> Result<String, FileError> {
    Ok(encoding_rs::UTF_8
        .decode(&read_bytes(path, max_mib)?)
        .0
        .into_owned())
}

fn read_bytes(path: &Path, max_mib: u64) -> Result<Vec<u8>, FileError> {
    let limit = max_mib.saturating_mul(1 << 20);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| FileError {
            path: path.to_owned(),
            message: format!("cannot be read: {error}"),
        })?;
    if bytes.len() as u64 > limit {
        return Err(FileError::too_large(path, max_mib));
    }
    Ok(bytes)
}
