//! Which projects and hooks Codex trusts. It passes over any other hook in silence.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_text::read_lossy;

use super::{AGENT, EVENTS};
use crate::{
    hooks::install::words_if_ours,
    settings::{MAX_SETTINGS_MIB, Scope, home_of, read_json, up_to_repository},
};

pub fn config_file() -> Option<PathBuf> {
    Some(home_of(&AGENT)?.join("config.toml"))
}

fn config() -> Value {
    let read = || toml::from_str(&read_lossy(&config_file()?, MAX_SETTINGS_MIB).ok()?).ok();
    read().unwrap_or_default()
}

pub fn is_trusted(root: &Path) -> bool {
    let config = config();
    let level = |folder: &Path| {
        config
            .get("projects")?
            .get(folder.to_str()?)?
            .get("trust_level")
    };
    up_to_repository(root)
        .find_map(level)
        .is_some_and(|it| it == "trusted")
}

pub fn obstacles(file: &Path, scope: Scope, _: &Path) -> Vec<String> {
    let config = config();
    if config.pointer("/features/hooks") == Some(&Value::Bool(false)) {
        let advice = "its config.toml sets `features.hooks` to false; remove that setting";
        return vec![format!("codex runs no hook, since {advice}")];
    }
    let settings: Value = read_json(file).unwrap_or_default();
    let is_off = |event: &&str| is_on(&config, file, &settings, event) == Some(false);
    let off: Vec<_> = EVENTS
        .iter()
        .map(|(event, _)| *event)
        .filter(is_off)
        .collect();
    if off.is_empty() || scope == Scope::Managed {
        return Vec::new();
    }
    vec![format!(
        "codex skips the hooks for {} until you trust and enable them; start `codex` in a terminal \
         and accept its review of them",
        off.join(", ")
    )]
}

/// `None` if the event has no hook of ours.
fn is_on(config: &Value, file: &Path, settings: &Value, event: &str) -> Option<bool> {
    let name = in_snake_case(event);
    let groups = settings.get("hooks")?.get(event)?.as_array()?;
    groups.iter().enumerate().find_map(|(group_number, group)| {
        let is_ours = |hook: &Value| words_if_ours(hook.get("command")?.as_str()?, &AGENT);
        let mut hooks = group.get("hooks")?.as_array()?.iter().enumerate();
        let (number, hook) = hooks.find(|(_, hook)| is_ours(hook).is_some())?;
        let key = format!("{}:{name}:{group_number}:{number}", file.display());
        let state = |member| config.pointer("/hooks/state")?.get(&key)?.get(member);
        Some(
            state("trusted_hash").is_some_and(|it| *it == hash(&name, group, hook))
                && state("enabled").is_none_or(|it| *it != false),
        )
    })
}

/// Codex hashes a hook with its defaults filled in and its keys sorted.
fn hash(event: &str, group: &Value, hook: &Value) -> String {
    let mut sorted = BTreeMap::from([("async", &Value::Bool(false))]);
    let members = hook.as_object().into_iter().flatten();
    sorted.extend(members.map(|(name, value)| (name.as_str(), value)));
    let mut whole = BTreeMap::from([("event_name", json!(event)), ("hooks", json!([sorted]))]);
    if !matches!(event, "user_prompt_submit" | "stop") {
        whole.extend(group.get("matcher").map(|it| ("matcher", it.clone())));
    }
    format!("sha256:{:x}", Sha256::digest(json!(whole).to_string()))
}

fn in_snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}
