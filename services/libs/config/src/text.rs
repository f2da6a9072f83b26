//! Users' files as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::ConfigError;

/// The largest configuration or settings file, in MiB.
pub(crate) const MAX_FILE_MIB: u64 = 16;

/// The bytes are neither UTF-8 nor UTF-16 with a byte order mark.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, thiserror::Error)]
#[error("not UTF-8 text; save it as UTF-8")]
pub struct NotText;

/// Decodes UTF-8 or, if a byte order mark says so, UTF-16. The mark is dropped.
pub fn decode(bytes: &[u8]) -> Result<String, NotText> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(NotText),
    }
}

/// Reads and decodes a file of at most `max_mib` MiB.
pub fn read_text(path: &Path, max_mib: u64) -> Result<String, ConfigError> {
    let limit = max_mib.saturating_mul(1 << 20);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| ConfigError::whole_file(path, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(too_large(path, max_mib));
    }
    decode(&bytes).map_err(|error| ConfigError::whole_file(path, error.to_string()))
}

pub(crate) fn too_large(path: &Path, max_mib: u64) -> ConfigError {
    ConfigError::whole_file(path, format!("is larger than the limit of {max_mib} MiB"))
}
