//! Paths through which an agent could give itself rights, or code that runs later without a prompt.

use super::{below, normalise, segments};
use crate::Context;
use crate::text::{head, in_lowercase, lowercase, tail};

/// Protected at any depth, in any letter case.
const BUILT_IN: &[&[&str]] = &[
    &[".git"],
    &[".agents", "skills"],
    &[".claude", "skills"],
    &[".claude", "commands"],
    &[".claude", "agents"],
    &[".claude", "hooks"],
    &[".claude", "settings.json"],
    &[".claude", "settings.local.json"],
    &[".claude.json"],
    &[".codex", "skills"],
    &[".codex", "rules"],
    &[".codex", "config.toml"],
    &[".codex", "hooks.json"],
    &[".gemini", "skills"],
    &[".gemini", "policies"],
    &[".gemini", "extensions"],
    &[".gemini", "settings.json"],
    &[".github", "skills"],
    &[".qwen", "skills"],
    &[".qwen", "agents"],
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
    /// The last segments, which tell it from other files of its name, in lower case.
    pub names: Vec<Vec<u8>>,
}

pub(crate) fn protections(context: &Context, path: &[u8]) -> Vec<Protected> {
    let path = in_lowercase(path);
    let names: Vec<&[u8]> = segments(&path).collect();
    let has_hidden = names.iter().any(|name| name.starts_with(b"."));
    let may_hold = |name: &str| has_hidden || !name.starts_with('.');
    let built_in =
        BUILT_IN.iter().filter(|entry| entry.first().is_some_and(|first| may_hold(first))).flat_map(|entry| {
            let windows = names.windows(entry.len()).enumerate();
            let found =
                windows.filter(|(_, window)| window.iter().copied().eq(entry.iter().map(|name| name.as_bytes())));
            found.map(|(at, _)| (at + entry.len(), entry.len()))
        });
    let configured = context.protected_paths.iter().chain(&context.skill_directories).filter_map(|root| {
        let root = lowercase(&normalise(root.as_bytes()));
        below(&path, &root).map(|_| (segments(&root).count(), 1))
    });
    let protected = |(depth, length): (usize, usize)| {
        let own = tail(head(&names, depth), depth.saturating_sub(length));
        Protected { depth, names: own.iter().map(|name| name.to_vec()).collect() }
    };
    built_in.chain(configured).map(protected).collect()
}
