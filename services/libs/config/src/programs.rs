//! An operator's own program files.

use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use skillgate_engine::Programs;

use crate::error::Problem;
use crate::{ConfigError, read_text};

const MAX_FILES: usize = 1000;
/// The engine has a lower limit of its own, which it states.
const MAX_FILE_MIB: u64 = 1;

/// What the folders under `programs` hold.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProgramFiles {
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub table: Programs,
    /// Of the files' names and texts.
    pub(crate) digest: String,
}

impl ProgramFiles {
    /// A file in a later folder replaces one of the same name in an earlier one.
    pub(crate) fn load(folders: Vec<PathBuf>) -> Result<Self, ConfigError> {
        let (mut files, mut errors) = (Vec::new(), Vec::new());
        for folder in &folders {
            match files_in(folder) {
                Ok(found) if files.len() + found.len() <= MAX_FILES => files.extend(found),
                Ok(_) => errors.push(ConfigError::whole_file(folder, "there are more than 1,000 program files")),
                Err(error) => errors.push(ConfigError::whole_file(
                    folder,
                    format!("cannot be read as a folder of program files: {error}"),
                )),
            }
        }
        let (mut table, mut digest) = (Programs::default(), Sha256::new());
        for file in &files {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            let added = read_text(file, MAX_FILE_MIB).and_then(|text| {
                digest.update(format!("{name:?} {text:?}"));
                table.add(&name, &text).map_err(|error| Problem::new(error.line, error.message).in_file(file))
            });
            errors.extend(added.err());
        }
        ConfigError::unless_empty(errors)?;
        let digest = if files.is_empty() { String::new() } else { hex::encode(digest.finalize()) };
        Ok(Self { folders, files, table, digest })
    }
}

/// Editors and Kubernetes keep files of their own under names that start with a dot.
fn files_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    files.sort();
    Ok(files)
}
