//! Which of a project's settings Qwen Code obeys.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::AGENT;
use crate::settings::{read_json, variable};

pub fn project_files(root: &Path) -> Vec<PathBuf> {
    Vec::from_iter(is_trusted(root).then(|| AGENT.project_settings(root)))
}

pub fn list_file() -> Option<PathBuf> {
    let usual = || Some(AGENT.user_settings()?.with_file_name("trustedFolders.json"));
    variable("QWEN_CODE_TRUSTED_FOLDERS_PATH").or_else(usual)
}

/// Qwen Code ignores the settings of a folder that the person has not trusted, so Skillgate must
/// too.
pub fn is_trusted(root: &Path) -> bool {
    let Some(user_settings) = &AGENT.user_settings() else {
        return true;
    };
    let switch = read_json::<Value>(user_settings)
        .and_then(|all| all.pointer("/security/folderTrust/enabled")?.as_bool());
    let choices: BTreeMap<PathBuf, String> = list_file()
        .and_then(|file| read_json(&file))
        .unwrap_or_default();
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
    // Folder trust may be enabled in a system file instead, so a refusal always counts.
    choices
        .iter()
        .filter_map(reach)
        .max()
        .map_or(switch != Some(true), |(_, is_refused)| !is_refused)
}
