//! Paths as users write them.

use std::path::{Component, Path, PathBuf};

use crate::{ConfigError, Node, Parsed};

/// The absolute name of a file that is about to be read.
pub fn absolute(file: &Path) -> Result<PathBuf, ConfigError> {
    std::path::absolute(file)
        .map_err(|error| ConfigError::whole_file(file, format!("cannot be read: {error}")))
}

/// Makes `written` absolute: `~` is the home folder, and a relative path starts at `folder`.
pub fn resolve(node: &Node, written: &str, folder: &Path) -> Parsed<PathBuf> {
    if written.starts_with('$') || written.contains("${") {
        return Err(node.problem(
            "variables are not expanded in paths; write the path, or start it with `~/`",
        ));
    }
    let path = match Path::new(written).strip_prefix("~") {
        Ok(rest) => std::env::home_dir()
            .ok_or_else(|| {
                node.problem(
                    "`~` has no meaning here, because the home folder is unknown; set HOME",
                )
            })?
            .join(rest),
        Err(_) if written.starts_with('~') => {
            return Err(
                node.problem("`~name` is not expanded; write that user's home folder in full")
            );
        }
        Err(_) => folder.join(written),
    };
    Ok(without_dots(&path))
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(component);
        }
    }
    clean
}
