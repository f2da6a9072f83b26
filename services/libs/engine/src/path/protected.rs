//! Paths through which an agent could give itself rights, or code that runs later without a prompt.

use super::{below, normalise, segments};
use crate::Context;
use crate::text::lowercase;

/// Protected at any depth, in any letter case.
const BUILT_IN: &[&[&str]] = &[
    &[".git"],
    &[".agents", "skills"],
    &[".claude", "skills"],
    &[".claude", "commands"],
    &[".claude", "settings.json"],
    &[".claude", "settings.local.json"],
    &[".claude.json"],
    &[".codex", "skills"],
    &[".codex", "rules"],
    &[".codex", "config.toml"],
    &[".codex", "hooks.json"],
    &[".gemini", "skills"],
    &[".gemini", "policies"],
    &[".gemini", "settings.json"],
    &[".github", "skills"],
    &[".qwen", "skills"],
    &[".qwen", "extensions"],
    &[".qwen", "settings.json"],
    &[".mcp.json"],
    &[".opencode"],
    &["opencode.json"],
    &["opencode.jsonc"],
    &[".skillgate"],
    &["skillgate.yaml"],
];

/// A protected folder or file that a path is in.
pub(crate) struct Protected {
    /// How many segments lead to it.
    pub depth: usize,
    /// Its last segment, in lower case.
    pub name: Vec<u8>,
}

pub(crate) fn protections(context: &Context, path: &[u8]) -> Vec<Protected> {
    let path = lowercase(path);
    let names: Vec<&[u8]> = segments(&path).collect();
    let built_in = BUILT_IN.iter().flat_map(|entry| {
        let windows = names.windows(entry.len()).enumerate();
        let found = windows.filter(|(_, window)| window.iter().copied().eq(entry.iter().map(|name| name.as_bytes())));
        found.map(|(at, _)| at + entry.len())
    });
    let configured = context.protected_paths.iter().chain(&context.skill_directories).filter_map(|root| {
        let root = lowercase(&normalise(root.as_bytes()));
        below(&path, &root).map(|_| segments(&root).count())
    });
    let name = |depth: usize| names.get(depth.saturating_sub(1)).copied().unwrap_or_default().to_vec();
    built_in.chain(configured).map(|depth| Protected { depth, name: name(depth) }).collect()
}
