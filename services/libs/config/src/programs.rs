//! An operator's own program files.

use skillgate_text::read_text;
use std::{
    fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use skillgate_engine::Programs;

use crate::{ConfigError, Problem};

const MAX_FILES: usize = 1000;
/// The engine has a lower limit of its own, which it states.
const MAX_FILE_MIB: u64 = 1;
/// Endings of files that were probably meant as program files.
const MISNAMED: [&str; 5] = [".toml.txt", ".tml", ".yaml", ".yml", ".json"];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProgramFiles {
    pub folders: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    /// One for each of `files`.
    pub texts: Vec<String>,
    pub table: Programs,
    /// A digest of the files' names and texts.
    pub digest: String,
}

impl ProgramFiles {
    /// A file in a later folder replaces one of the same name in an earlier one.
    pub(crate) fn load(
        folders: Vec<PathBuf>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ConfigError> {
        let mut files = Vec::new();
        let mut errors = Vec::new();
        for folder in &folders {
            match files_in(folder, warnings) {
                Ok(found) if files.len() + found.len() <= MAX_FILES => files.extend(found),
                Ok(_) => errors.push(ConfigError::whole_file(
                    folder,
                    "there are more than 1,000 program files",
                )),
                Err(error) => errors.push(ConfigError::whole_file(
                    folder,
                    format!("cannot be read as a folder of program files: {error}"),
                )),
            }
        }
        let mut table = Programs::default();
        let mut texts = Vec::new();
        let mut digest = Sha256::new();
        for file in &files {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            let text = read_text(file, MAX_FILE_MIB);
            let only_adds = || text.as_deref().is_ok_and(Programs::is_only_secrets);
            if Programs::is_built_in(&name) && !only_adds() {
                let loss = "so deny and ask rules know only the options and subcommands that this \
                    file lists";
                warnings.push(format!(
                    "{}: replaces the built-in description of `{name}`, {loss}",
                    file.display()
                ));
            }
            match text {
                Ok(text) => {
                    digest.update(format!("{name:?} {text:?}"));
                    if let Err(error) = table.add(&name, &text) {
                        errors.push(Problem::new(error.line, error.message).in_file(file));
                    }
                    texts.push(text);
                }
                Err(error) => errors.push(error.into()),
            }
        }
        ConfigError::unless_empty(errors)?;
        let digest = if files.is_empty() {
            String::new()
        } else {
            hex::encode(digest.finalize())
        };
        Ok(Self {
            folders,
            files,
            texts,
            table,
            digest,
        })
    }
}

/// The folder's `.toml` files, sorted. Dotfiles are skipped, since editors and Kubernetes keep
/// their own data in them.
fn files_in(folder: &Path, warnings: &mut Vec<String>) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    files.retain(|file| {
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_ascii_lowercase();
        if !name.starts_with('.') && MISNAMED.iter().any(|ending| name.ends_with(ending)) {
            warnings.push(format!(
                "{}: is not read, since a program file is named `NAME.toml`",
                file.display()
            ));
        }
        name.ends_with(".toml") && !name.starts_with('.')
    });
    Ok(files)
}
