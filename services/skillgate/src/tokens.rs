//! The tokens that `init` has saved, by gateway. They are in a file that the rules guard, and not in
//! the environment, which an agent's shell inherits.

use std::{collections::BTreeMap, fs, io::Write, os::unix::fs::DirBuilderExt, path::PathBuf};

use skillgate_text::read_text;

use crate::{failure::Result, home};

const MAX_FILE_MIB: u64 = 1;

pub fn file() -> Result<PathBuf> {
    Ok(home::config()?.join("tokens.json"))
}

pub fn saved(gateway: &str) -> Result<Option<String>> {
    Ok(all()?.remove(gateway))
}

pub fn save(gateway: &str, token: &str) -> Result<()> {
    let mut tokens = all()?;
    tokens.insert(gateway.to_owned(), token.trim().to_owned());
    let folder = home::config()?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;
    // A temporary file is readable by its owner alone.
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(new, "{}", serde_json::to_string_pretty(&tokens)?)?;
    new.as_file().sync_all()?;
    new.persist(file()?)?;
    Ok(())
}

fn all() -> Result<BTreeMap<String, String>> {
    let Some(path) = file().ok().filter(|path| path.exists()) else {
        return Ok(BTreeMap::new());
    };
    // The parser's own message could quote a token.
    serde_json::from_str(&read_text(&path, MAX_FILE_MIB)?).map_err(|error| {
        let (path, line) = (path.display(), error.line());
        format!("{path}: line {line}: it must be a JSON object of tokens by URL").into()
    })
}
