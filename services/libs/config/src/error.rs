//! What is wrong with a file, and where.

use std::{
    fmt,
    path::{Path, PathBuf},
};

/// Why a file was refused. The message never repeats a value that could be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    pub file: PathBuf,
    /// Counted from 1; absent when the file as a whole is at fault.
    pub line: Option<usize>,
    pub message: String,
    /// The mistakes found after this one.
    others: Vec<Self>,
}

impl ConfigError {
    pub(crate) fn whole_file(file: &Path, message: impl Into<String>) -> Self {
        Self {
            file: file.to_owned(),
            line: None,
            message: message.into(),
            others: Vec::new(),
        }
    }

    /// Fails with all of `errors`, if there is any.
    pub(crate) fn unless_empty(errors: Vec<Self>) -> Result<(), Self> {
        let mut all = errors.into_iter().flat_map(|mut error| {
            let others = std::mem::take(&mut error.others);
            std::iter::once(error).chain(others)
        });
        all.next().map_or(Ok(()), |first| {
            Err(Self {
                others: all.collect(),
                ..first
            })
        })
    }

    pub fn lines(&self) -> Vec<String> {
        let describe = |error: &Self| {
            let line = error
                .line
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            format!("{}{line}: {}", error.file.display(), error.message)
        };
        [self]
            .into_iter()
            .chain(&self.others)
            .map(describe)
            .collect()
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().join("\n"))
    }
}

/// A complaint about one line, before the file's name is attached.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub line: usize,
    pub message: String,
}

pub type Parsed<T> = Result<T, Problem>;

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }

    pub fn in_file(self, file: &Path) -> ConfigError {
        ConfigError {
            line: Some(self.line),
            ..ConfigError::whole_file(file, self.message)
        }
    }
}

impl From<skillgate_text::FileError> for ConfigError {
    fn from(error: skillgate_text::FileError) -> Self {
        Self::whole_file(&error.path, error.message)
    }
}
