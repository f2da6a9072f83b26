//! When Gemini CLI runs no hooks.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::AGENT;
use crate::{
    settings::{Scope, home_of, read_json, variable},
    trusted_folders,
};

pub fn list_file() -> Option<PathBuf> {
    let usual = || Some(home_of(&AGENT)?.join("trustedFolders.json"));
    variable("GEMINI_CLI_TRUSTED_FOLDERS_PATH").or_else(usual)
}

fn is_false(file: &Path, pointer: &str) -> bool {
    read_json::<Value>(file).is_some_and(|json| json.pointer(pointer) == Some(&Value::Bool(false)))
}

pub fn is_trusted(root: &Path) -> bool {
    let trusts_all = |file: PathBuf| is_false(&file, "/security/folderTrust/enabled");
    trusted_folders::choice(list_file(), root)
        .unwrap_or_else(|| AGENT.user_settings().is_some_and(trusts_all))
}

pub fn obstacles(_: &Path, _: Scope, root: &Path) -> Vec<String> {
    let files = AGENT.settings_files(root).into_iter();
    let switched_off = files.filter(|(file, scope)| {
        *scope != Scope::Repository && is_false(file, "/hooksConfig/enabled")
    });
    let advice = "sets `hooksConfig.enabled` to false, so no hook runs; remove that setting";
    let mut all: Vec<_> = switched_off
        .map(|(file, _)| format!("{} {advice}", file.display()))
        .collect();
    if !is_trusted(root) {
        let advice = "start `gemini` here and trust the folder";
        all.push(format!(
            "gemini runs no hooks in a folder that you have not trusted; {advice}"
        ));
    }
    all
}
