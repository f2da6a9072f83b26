//! Claude Code.

mod dialect;
mod inline;
mod skills;
mod trust;

use std::path::{Path, PathBuf};

use skillgate_engine::ToolKind;

use crate::{
    Agent,
    hooks::{Entries, Hooks},
    settings::{Keys, Layout, RuleShape, Scope, entries, home_of, moved_or_usual},
    skills::Skills,
};

pub static AGENT: Agent = Agent {
    name: "claude-code",
    program: "claude",
    folder: ".claude",
    skill_folders: &[".claude/skills"],
    skills: Skills {
        folders: skills::folders,
        are_nested: true,
        inline_commands: inline::commands,
    },
    settings: Layout {
        project_variable: Some("CLAUDE_PROJECT_DIR"),
        home: || moved_or_usual("CLAUDE_CONFIG_DIR", ".claude"),
        main_file: "settings.json",
        allows_comments: false,
        fails_on_mark: false,
        file_names: &["settings.json", "settings.local.json"],
        personal_file: Some("settings.local.json"),
        project_files: trust::project_files,
        managed_files,
        trust_file: trust::state_file,
        trusts: trust::is_trusted_project,
        may_widen: trust::may_widen,
        obeys_allow,
        keys: Keys {
            identifying: &[],
            rule_lists: &[],
            modes: &[],
            directories: &[],
            not_applied: &["ignorePatterns"],
        },
        unescape: skillgate_engine::unescape_claude_rule,
        difference,
        own_rules: None,
    },
    hooks: Hooks {
        dialect: &dialect::OwnEventsOnly,
        installer: &Entries {
            blocks_on_failure: true,
            ..Entries::COMMON
        },
        delegating_tools: &["Agent", "Task"],
        question_tools: &["AskUserQuestion", "ExitPlanMode"],
        result_tools: &["SubagentHandback", "StructuredOutput"],
        plan_folder: Some(".claude/plans"),
        forks: true,
        skills_last_a_turn: true,
        ..Hooks::USUAL
    },
    profile: Some(include_str!("profile.json")),
};

fn managed_folder() -> &'static Path {
    Path::new(if cfg!(target_os = "macos") {
        "/Library/Application Support/ClaudeCode"
    } else {
        "/etc/claude-code"
    })
}

fn managed_files() -> Vec<PathBuf> {
    let mut files = entries(&managed_folder().join("managed-settings.d"));
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".json") && !name.starts_with('.')
    });
    files.insert(0, managed_folder().join("managed-settings.json"));
    // Its copy of the settings that an organisation serves.
    files.extend(home_of(&AGENT).map(|home| home.join("remote-settings.json")));
    files
}

fn obeys_allow(rule: &str, scope: Scope) -> bool {
    let (name, specifier) = rule.split_once('(').unwrap_or((rule, ""));
    let is_glob = |name: &str| name.contains(['*', '?', '[']);
    // In any other file than a project's, `/x` starts beside the file.
    let starts_elsewhere =
        specifier.starts_with('/') && !specifier.starts_with("//") && scope != Scope::Project;
    match name {
        _ if rule.trim() != rule => false,
        "Read" | "Edit" => !starts_elsewhere,
        "Write" | "MultiEdit" | "NotebookEdit" | "Glob" | "Grep" => specifier.is_empty(),
        "Bash" | "Monitor" | "WebFetch" | "WebSearch" | "Agent" | "Task" | "Skill" => true,
        _ => match name.strip_prefix("mcp__") {
            Some(rest) => !is_glob(rest.split("__").next().unwrap_or(rest)) && specifier.is_empty(),
            // What is left of the known tools are other agents' names for them.
            None => !is_glob(name) && specifier.is_empty() && ToolKind::of(name).is_none(),
        },
    }
}

fn difference(rule: &RuleShape<'_>) -> Option<&'static str> {
    let is_rooted = rule.specifier.starts_with('/') && !rule.specifier.starts_with("//");
    let restricts_exactly = !rule.allows && !rule.specifier.contains('*');
    Some(match rule.kind {
        _ if rule.is_path() && is_rooted && rule.is_users_own => {
            "Claude Code starts `/x` beside this file, but here it starts at the workspace root"
        }
        ToolKind::Write => "Claude Code ignores a path on `Write`, but here the rule applies",
        ToolKind::Shell if restricts_exactly => {
            "Claude Code matches only the exact command, but here further arguments match too"
        }
        ToolKind::Fetch if restricts_exactly => {
            "Claude Code matches only that host, but here its subdomains match too"
        }
        _ => return None,
    })
}
