//! Where Qwen Code finds skills. Its custom commands have no tool lists.

use std::{env, path::Path};

use serde_json::Value;

use super::{AGENT, trust};
use crate::{
    settings::{entries, home_of, read_json},
    skills::{Folder, Holds, Level, Plugin},
};

pub fn folders(root: &Path) -> Vec<Folder> {
    let own_home = home_of(&AGENT);
    let mut folders = Vec::new();
    let mut add = |path, level| folders.push(Folder::new(path, Holds::Skills, level));
    if trust::is_trusted(root) {
        for name in AGENT.skill_folders {
            add(root.join(name), Level::Project);
        }
    }
    let personal = [
        own_home.as_ref().map(|home| home.join("skills")),
        env::home_dir().map(|home| home.join(".agents/skills")),
    ];
    for path in personal.into_iter().flatten() {
        add(path, Level::User);
    }
    for root in own_home
        .iter()
        .flat_map(|home| entries(&home.join("extensions")))
    {
        let manifest: Value = read_json(&root.join("qwen-extension.json")).unwrap_or_default();
        if let Some(name) = manifest.get("name").and_then(Value::as_str) {
            let name = name.to_owned();
            folders.push(Plugin { name, root }.folder("skills", Holds::Skills));
        }
    }
    folders
}
