//! Paths through which an agent could give itself rights, or code that runs later without a prompt.

use std::sync::LazyLock;

use super::{below, normalise, segments};
use crate::{
    Context,
    text::{STAR, has_unknown, in_lowercase, listed, lowercase, tail},
    wildcard::may_be,
};

/// Protected at any depth, in any letter case. A rule for a folder does not reach what is listed
/// inside it.
const PATHS: &str = "
    .git .gitconfig .gitmodules .config/git .husky .pre-commit-config.yaml
    lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml

    .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .envrc
    .zshrc .zshenv .zprofile .zlogin .zlogout

    .vscode .idea .devcontainer .devcontainer.json .ripgreprc pyrightconfig.json

    package.json .npmrc .yarn .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml
    .bunfig.toml
    .cargo .mvn maven-wrapper.properties gradle-wrapper.properties .bazelrc .bazelversion
    .bazeliskrc
    makefile gnumakefile justfile .justfile taskfile.yml taskfile.yaml .github/workflows

    .mcp.json .agents/skills .agents/plugins
    .claude .claude.json .claude/skills .claude/commands .claude/agents .claude/hooks
    .claude/settings.json .claude/settings.local.json
    .codex .codex/skills .codex/rules .codex/config.toml .codex/hooks.json
    .gemini .gemini/skills .gemini/policies .gemini/extensions .gemini/settings.json
    .gemini/trustedfolders.json
    .qwen/skills .qwen/agents .qwen/extensions .qwen/commands .qwen/hooks .qwen/rules
    .qwen/fork-profiles .qwen/.env
    .qwen/settings.json .qwen/settings.local.json .qwen/trustedfolders.json
    .github/skills .github/hooks .github/copilot .copilot .cursor/hooks.json .cursor/hooks
    .cursor/mcp.json .github/mcp.json
    .github/hooks/skillgate.json .github/copilot/settings.json .github/copilot/settings.local.json
    .copilot/hooks/skillgate.json .copilot/config.json .copilot/settings.json
    .opencode .opencode/plugin .opencode/plugins opencode.json opencode.jsonc
    .config/opencode .config/opencode/plugin .config/opencode/plugins

    .skillgate skillgate.yaml .config/skillgate .local/state/skillgate .local/share/skillgate
";

/// The last names of those paths that hold Skillgate's hooks or rules, or say which folders' allow
/// rules count.
const OWN_NAMES: &str = ".skillgate skillgate skillgate.yaml settings.json settings.local.json \
    .claude.json trustedfolders.json hooks.json config.toml config.json skillgate.json plugin \
    plugins opencode.json opencode.jsonc";

/// Skillgate's own folders in the home, which hold its credentials.
pub const CREDENTIAL_FOLDERS: [&str; 3] = [
    ".config/skillgate",
    ".local/state/skillgate",
    ".local/share/skillgate",
];

/// The names in each of `PATHS`, sorted.
static ENTRIES: LazyLock<Vec<Vec<&[u8]>>> = LazyLock::new(|| {
    let mut entries: Vec<Vec<_>> = PATHS
        .split_whitespace()
        .map(|path| segments(path.as_bytes()).collect())
        .collect();
    entries.sort_unstable();
    entries
});

/// A protected folder or file that a path is in.
#[derive(Default)]
pub struct Protected {
    /// How many segments lead to it.
    pub depth: usize,
    /// The last segments, which tell it from other files of its name, in lower case.
    pub names: Vec<Vec<u8>>,
    /// Whether it holds Skillgate's hooks, rules or state.
    pub is_own: bool,
}

impl Protected {
    /// A folder or file that is given by its whole path.
    pub fn at(root: &[u8]) -> Self {
        let names = Vec::from_iter(segments(root).last().map(lowercase));
        Self {
            depth: segments(root).count(),
            names,
            is_own: false,
        }
    }
}

/// How much a write can change beyond the path itself.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// It replaces or removes all that the folder holds.
    pub whole_folder: bool,
    /// The segment at which a glob can match a name without a leading dot, as `*.json` matches
    /// `package.json`. In other folders that is too unlikely to prompt for.
    pub project_root: Option<usize>,
}

pub fn protections(context: &Context, path: &[u8], reach: Reach) -> Vec<Protected> {
    let path = in_lowercase(path);
    let mut found = Vec::new();
    let mut names = segments(&path).enumerate();
    while let Some((at, name)) = names.next() {
        let following = names.clone().map(|(_, name)| name);
        let candidates = if has_unknown(name) {
            ENTRIES.as_slice()
        } else {
            starting_with(name)
        };
        let may_be_visible = !has_unknown(name) || reach.project_root == Some(at);
        for entry in candidates {
            let [first, others @ ..] = entry.as_slice() else {
                continue;
            };
            let mut given = following.clone();
            let matched = others
                .iter()
                .take_while(|other| given.next().is_some_and(|name| fits(other, name)))
                .count();
            let ends_above = reach.whole_folder && following.clone().count() == matched;
            if (may_be_visible || first.starts_with(b"."))
                && fits(first, name)
                && (matched == others.len() || ends_above)
                && !is_agents_worktree(entry, following.clone())
            {
                let names = entry
                    .iter()
                    .take(matched + 1)
                    .map(|name| name.to_vec())
                    .collect();
                found.push(Protected {
                    depth: at + matched + 1,
                    names,
                    is_own: entry.last().is_some_and(|last| listed(OWN_NAMES, last)),
                });
            }
        }
    }
    let own = context.protected_paths.iter().map(|root| (root, true));
    let of_skills = context.skill_directories.iter().map(|root| (root, false));
    for (root, is_own) in own.chain(of_skills) {
        let root = normalise(root.as_bytes());
        let root = in_lowercase(&root);
        let mut given = segments(&path);
        let globs_it =
            || segments(&root).all(|name| given.next().is_some_and(|given| fits(name, given)));
        if below(&path, &root).is_some() || (has_unknown(&path) && { globs_it }()) {
            found.push(Protected {
                is_own,
                ..Protected::at(&root)
            });
        }
    }
    found
}

/// Whether a write to this absolute path needs a rule that spells it out.
pub fn is_protected(context: &Context, path: &str) -> bool {
    !protections(context, path.as_bytes(), Reach::default()).is_empty()
}

/// Whether a path, as a rule writes it, spells out a protected one.
pub fn names_protected_path(path: &[u8]) -> bool {
    !protections(&Context::new("/"), path, Reach::default()).is_empty()
}

fn starting_with(name: &[u8]) -> &'static [Vec<&'static [u8]>] {
    let from = tail(
        &ENTRIES,
        ENTRIES.partition_point(|entry| entry.first().is_some_and(|first| *first < name)),
    );
    crate::text::head(
        from,
        from.iter()
            .take_while(|entry| entry.first() == Some(&name))
            .count(),
    )
}

fn fits(listed: &[u8], name: &[u8]) -> bool {
    name != [STAR, STAR] && may_be(listed, name)
}

/// `.claude/worktrees/NAME` is a copy of the project, not part of the agent's settings.
fn is_agents_worktree<'p>(entry: &[&[u8]], mut following: impl Iterator<Item = &'p [u8]>) -> bool {
    matches!(entry, [b".claude"])
        && following.next() == Some(b"worktrees")
        && following.next().is_some()
}

#[cfg(test)]
mod tests {
    use super::{Context, PATHS, Reach, protections};

    #[test]
    fn every_listed_path_is_found_at_its_depth() {
        for name in PATHS.split_whitespace() {
            let deepest = |path: String| {
                protections(&Context::new("/"), path.as_bytes(), Reach::default())
                    .iter()
                    .map(|found| found.depth)
                    .max()
            };
            let depth = name.split('/').count();
            assert_eq!(deepest(format!("/{name}")), Some(depth), "{name}");
            assert_eq!(
                deepest(format!("/a/.b/{}/c", name.to_uppercase())),
                Some(depth + 2),
                "{name}"
            );
            assert!(deepest(format!("/{name}_")) < Some(depth), "{name}");
        }
    }
}
