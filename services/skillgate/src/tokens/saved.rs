//! Credentials on disk, by gateway. They are in files that the rules guard, and not in the
//! environment, which an agent's shell inherits.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::Write,
    marker::PhantomData,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use serde::{Serialize, de::DeserializeOwned};
use skillgate_text::read_text;

use crate::{failure::Result, home};

const MAX_FILE_MIB: u64 = 4;

/// A JSON object in the person's configuration folder, with a `T` for each gateway's URL.
pub struct Saved<T>(&'static str, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Saved<T> {
    pub const fn in_file(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub fn file(&self) -> Result<PathBuf> {
        Ok(home::config()?.join(self.0))
    }

    pub fn get(&self, gateway: &str) -> Result<Option<T>> {
        Ok(self.all()?.remove(gateway))
    }

    pub fn all(&self) -> Result<BTreeMap<String, T>> {
        let Some(path) = self.file().ok().filter(|path| path.exists()) else {
            return Ok(BTreeMap::new());
        };
        // The parser's own message could quote a token.
        serde_json::from_str(&read_text(&path, MAX_FILE_MIB)?).map_err(|error| {
            let (path, line) = (path.display(), error.line());
            format!("{path}: line {line}: it must be a JSON object of tokens by URL").into()
        })
    }

    /// Replaces or removes one, and returns what was there. A reader never sees half a file.
    pub fn set(&self, _: &Lock, gateway: &str, value: Option<T>) -> Result<Option<T>> {
        let mut all = self.all()?;
        let old = match value {
            Some(value) => all.insert(gateway.to_owned(), value),
            None if all.contains_key(gateway) => all.remove(gateway),
            None => return Ok(None),
        };
        // A temporary file is readable by its owner alone.
        let mut new = tempfile::NamedTempFile::new_in(home::config()?)?;
        writeln!(new, "{}", serde_json::to_string_pretty(&all)?)?;
        new.as_file().sync_all()?;
        new.persist(self.file()?)?;
        Ok(old)
    }
}

/// Proof that no other process is changing a credential. It ends with its process at the latest.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn wait() -> Result<Self> {
        let file = Self::file()?;
        file.lock()?;
        Ok(Self { _file: file })
    }

    /// `None` if another process has it.
    pub fn take() -> Result<Option<Self>> {
        let file = Self::file()?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    fn file() -> Result<File> {
        let folder = home::config()?;
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        Ok(File::create(folder.join("tokens.lock"))?)
    }
}
