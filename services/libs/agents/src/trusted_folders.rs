//! `trustedFolders.json`, as Gemini CLI and Qwen Code keep it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::settings::read_json;

/// What the person chose for the nearest folder around `root`, if for any.
pub fn choice(file: Option<PathBuf>, root: &Path) -> Option<bool> {
    let choices: BTreeMap<PathBuf, String> = read_json(&file?)?;
    let reach = |(folder, level): (&PathBuf, &String)| {
        let folder = folder.canonicalize().ok()?;
        let folder = if level == "TRUST_PARENT" {
            folder.parent()?
        } else {
            &folder
        };
        root.starts_with(folder)
            .then(|| (folder.components().count(), !level.starts_with("TRUST_")))
    };
    let (_, is_refused) = choices.iter().filter_map(reach).max()?;
    Some(!is_refused)
}
