//! Which of a project's settings Qwen Code obeys.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::AGENT;
use crate::{
    settings::{read_json, variable},
    trusted_folders,
};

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
    // Folder trust may be enabled in a system file instead, so a refusal always counts.
    trusted_folders::choice(list_file(), root).unwrap_or(switch != Some(true))
}
