//! Where Claude Code finds skills and commands.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use super::{AGENT, managed_folder};
use crate::{
    settings::{Scope, home_of, read_json, up_to_repository, variable},
    skills::{Folder, Holds, Level, Plugin},
};

/// A skill wins over a command of the same name.
const KINDS: [(&str, Holds); 2] = [("skills", Holds::Skills), ("commands", Holds::Commands)];

pub fn folders(root: &Path) -> Vec<Folder> {
    let own = [Some(managed_folder().join(AGENT.folder)), home_of(&AGENT)];
    let own = own.into_iter().flatten().map(|it| (it, Level::User));
    let of_project = up_to_repository(root).map(|it| (it.join(AGENT.folder), Level::Project));
    let bases: Vec<_> = own.chain(of_project).collect();
    let mut folders = Vec::new();
    for (name, holds) in KINDS {
        let folder = |(base, level): &(PathBuf, _)| Folder::new(base.join(name), holds, *level);
        folders.extend(bases.iter().map(folder));
    }
    folders.extend(plugin_folders(root).into_iter().flatten());
    folders
}

#[derive(Deserialize)]
struct Installed {
    /// By `name@marketplace`.
    plugins: BTreeMap<String, Vec<Installation>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Installation {
    install_path: PathBuf,
    /// Set if it is installed for one project.
    project_path: Option<PathBuf>,
    #[serde(default)]
    entry_declarations: Value,
}

fn plugin_folders(root: &Path) -> Option<Vec<Folder>> {
    let usual = || Some(home_of(&AGENT)?.join("plugins"));
    let store = variable("CLAUDE_CODE_PLUGIN_CACHE_DIR").or_else(usual)?;
    let installed: Installed = read_json(&store.join("installed_plugins.json"))?;
    let marketplaces: Value = read_json(&store.join("known_marketplaces.json")).unwrap_or_default();
    let mut folders = Vec::new();
    let files = AGENT
        .settings_files(root)
        .into_iter()
        .filter(|(_, scope)| *scope != Scope::Repository);
    let settings: Vec<Value> = files.filter_map(|(file, _)| read_json(&file)).collect();
    let switch = |id: &str| {
        settings
            .iter()
            .rev()
            .find_map(|it| it.get("enabledPlugins")?.get(id)?.as_bool())
    };
    for (id, installations) in installed
        .plugins
        .iter()
        .filter(|(id, _)| switch(id) != Some(false))
    {
        let (listed_name, marketplace) = id.split_once('@').unwrap_or((id, ""));
        let applies = |it: &&Installation| {
            it.project_path
                .as_ref()
                .is_none_or(|it| root.starts_with(it))
        };
        let applicable = installations.iter().filter(applies);
        let Some(installation) = applicable.max_by_key(|it| &it.project_path) else {
            continue;
        };
        let root = in_place(installation, marketplaces.get(marketplace))
            .unwrap_or_else(|| installation.install_path.clone());
        let manifest: Value =
            read_json(&root.join(".claude-plugin/plugin.json")).unwrap_or_default();
        let name = manifest.get("name").and_then(Value::as_str);
        let name = name.unwrap_or(listed_name).to_owned();
        let plugin = Plugin { name, root };
        for (key, holds) in KINDS {
            let listed = manifest.get(key).into_iter();
            let listed =
                listed.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
            let paths = [key].into_iter().chain(listed.filter_map(Value::as_str));
            folders.extend(paths.map(|path| plugin.folder(path, holds)));
        }
    }
    Some(folders)
}

/// A plugin of a marketplace on this disk runs from there, and not from the installed copy.
fn in_place(installation: &Installation, marketplace: Option<&Value>) -> Option<PathBuf> {
    let source = marketplace?.get("source")?;
    let folder = source
        .get("path")
        .filter(|_| source.get("source").is_some_and(|it| it == "directory"));
    let relative = installation.entry_declarations.get("relativeSource")?;
    let root = Path::new(folder?.as_str()?).join(relative.as_str()?);
    root.is_dir().then(|| root.components().collect())
}
