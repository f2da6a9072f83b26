//! What is wrong with a file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// Why a file was refused. The message never repeats a value that could be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    pub file: PathBuf,
    /// Counted from 1; absent when the file as a whole is at fault.
    pub line: Option<usize>,
    pub message: String,
}

impl ConfigError {
    pub(crate) fn whole_file(file: &Path, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: None, message: message.into() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}: {}", self.file.display(), self.message),
            None => write!(formatter, "{}: {}", self.file.display(), self.message),
        }
    }
}

/// A complaint about one line, before the file's name is attached.
#[derive(Debug)]
pub(crate) struct Problem {
    pub line: usize,
    pub message: String,
}

pub(crate) type Parsed<T> = Result<T, Problem>;

impl Problem {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    pub fn in_file(self, file: &Path) -> ConfigError {
        ConfigError { file: file.to_owned(), line: Some(self.line), message: self.message }
    }
}
