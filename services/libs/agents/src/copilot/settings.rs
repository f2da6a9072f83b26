//! What Copilot CLI's settings and command line say about trust, MCP servers and its own denials.

use std::{
    fs,
    os::unix::process::parent_id,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::AGENT;
use crate::settings::{Scope, home_of, read_json, up_to_repository};

/// How many processes may stand between Copilot CLI and the hook.
const MAX_ANCESTORS: usize = 4;

pub fn state_file() -> Option<PathBuf> {
    Some(home_of(&AGENT)?.join("config.json"))
}

pub fn is_trusted(root: &Path) -> bool {
    let state: Value = state_file()
        .and_then(|it| read_json(&it))
        .unwrap_or_default();
    let listed = state.get("trustedFolders").and_then(Value::as_array);
    let mut folders = listed.into_iter().flatten().filter_map(Value::as_str);
    folders.any(|folder| fs::canonicalize(folder).is_ok_and(|it| root.starts_with(it)))
}

/// Those that can be read of the files with these names in its home and in the project.
fn files(root: &Path, own: &[&str], of_project: &[&str]) -> Vec<(PathBuf, Value)> {
    let own = own
        .iter()
        .filter_map(|name| Some(home_of(&AGENT)?.join(name)));
    let of_project =
        up_to_repository(root).flat_map(|folder| of_project.iter().map(|name| folder.join(name)));
    let read = |file: PathBuf| read_json(&file).map(|json| (file, json));
    own.chain(of_project).filter_map(read).collect()
}

fn settings(root: &Path) -> Vec<(PathBuf, Value)> {
    let of_project = [
        ".github/copilot/settings.json",
        ".github/copilot/settings.local.json",
    ];
    files(root, &["config.json", "settings.json"], &of_project)
}

pub fn obstacles(_: &Path, scope: Scope, root: &Path) -> Vec<String> {
    let mut all = settings(root);
    all.retain(|(_, json)| {
        scope != Scope::Managed && json.get("disableAllHooks").is_some_and(|it| *it == true)
    });
    let advice = "sets `disableAllHooks`, so no hook runs; remove that setting";
    all.iter()
        .map(|(file, _)| format!("{} {advice}", file.display()))
        .collect()
}

pub fn mcp_servers(root: &Path) -> Vec<String> {
    let all = files(
        root,
        &["mcp-config.json"],
        &[".mcp.json", ".github/mcp.json"],
    );
    let listed = all
        .iter()
        .filter_map(|(_, json)| json.get("mcpServers")?.as_object());
    let names = listed.flat_map(|servers| servers.keys().cloned());
    names.chain(["github-mcp-server".to_owned()]).collect()
}

/// A hook's allow beats `--deny-tool`, and no event tells of that flag. So nothing is allowed unless
/// the agent is seen to have no denial at all.
pub fn own_safeguards(root: &Path) -> Vec<String> {
    let lists_urls = |(_, json): &(_, Value)| json.pointer("/deniedUrls/0").is_some();
    let has_no_denial = command_line()
        .is_some_and(|words| !words.iter().any(|word| word.starts_with("--deny")))
        && !settings(root).iter().any(lists_urls);
    Vec::from_iter((!has_no_denial).then(|| "*".to_owned()))
}

/// That of the Copilot CLI which runs this hook. Only Linux shows it in a file.
fn command_line() -> Option<Vec<String>> {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .parse()
            .ok()
    };
    let ancestors = std::iter::successors(Some(parent_id()), parent_of);
    ancestors.take(MAX_ANCESTORS).find_map(|process| {
        let line = fs::read(format!("/proc/{process}/cmdline")).ok()?;
        let words: Vec<_> = String::from_utf8_lossy(&line)
            .split('\0')
            .map(str::to_owned)
            .collect();
        Path::new(words.first()?)
            .ends_with(AGENT.program)
            .then_some(words)
    })
}
