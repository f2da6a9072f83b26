//! Paths through which an agent could give itself rights, or code that runs later without a prompt.

use super::{below, normalise, segments};
use crate::Context;
use crate::text::in_lowercase;

/// Protected at any depth, in any letter case: those that start with a dot, then those that do not.
const HIDDEN: &[&[&str]] = &[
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
    &[".skillgate"],
];
const VISIBLE: &[&[&str]] = &[&["opencode.json"], &["opencode.jsonc"], &["skillgate.yaml"]];

/// A protected folder or file that a path is in.
pub(crate) struct Protected {
    /// How many segments lead to it.
    pub depth: usize,
    /// The last segments, which tell it from other files of its name, in lower case.
    pub names: Vec<Vec<u8>>,
}

pub(crate) fn protections(context: &Context, path: &[u8]) -> Vec<Protected> {
    let path = in_lowercase(path);
    let mut found = Vec::new();
    let (mut names, mut before) = (segments(&path), 0);
    while let Some(name) = names.next() {
        for entry in if name.starts_with(b".") { HIDDEN } else { VISIBLE } {
            if let [first, others @ ..] = entry
                && first.as_bytes() == name
                && names.clone().take(others.len()).eq(others.iter().map(|other| other.as_bytes()))
            {
                let names = entry.iter().map(|name| name.as_bytes().to_vec()).collect();
                found.push(Protected { depth: before + entry.len(), names });
            }
        }
        before += 1;
    }
    for root in context.protected_paths.iter().chain(&context.skill_directories) {
        let root = normalise(root.as_bytes());
        let root = in_lowercase(&root);
        if below(&path, &root).is_some() {
            let names = segments(&root).last().map(<[u8]>::to_vec).into_iter().collect();
            found.push(Protected { depth: segments(&root).count(), names });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::{Context, HIDDEN, VISIBLE, protections};

    #[test]
    fn every_listed_path_is_found_at_its_depth() {
        for entry in HIDDEN.iter().chain(VISIBLE) {
            let depths = |path: String| {
                Vec::from_iter(protections(&Context::new("/"), path.as_bytes()).iter().map(|found| found.depth))
            };
            let name = entry.join("/");
            assert_eq!(depths(format!("/{name}")), [entry.len()], "{name}");
            assert_eq!(depths(format!("/a/.b/{}/c", name.to_uppercase())), [entry.len() + 2], "{name}");
            assert!(depths(format!("/{name}_")).is_empty(), "{name}");
        }
    }
}
