//! What holds in a folder of this machine: which hooks run there, and which files give the rules.

pub mod hooks;
pub mod rules;
mod yaml;

use std::path::Path;

use crate::failure::Result;

/// Resolves links. A folder that does not exist is only made absolute.
pub fn real(folder: &Path) -> Result<String> {
    let real = folder
        .canonicalize()
        .or_else(|_| std::path::absolute(folder))?;
    let text = real.into_os_string().into_string();
    Ok(text.map_err(|path| format!("the path `{}` is not UTF-8", path.display()))?)
}
