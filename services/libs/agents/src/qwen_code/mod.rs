//! Qwen Code.

mod skills;
mod trust;

use std::path::PathBuf;

use skillgate_engine::{Decision, ToolKind};

use crate::{
    Agent,
    hooks::{Entries, Hooks},
    settings::{Keys, Layout, RuleShape, Scope, moved_or_usual, variable},
    skills::Skills,
};

pub static AGENT: Agent = Agent {
    name: "qwen-code",
    program: "qwen",
    folder: ".qwen",
    skill_folders: &[".qwen/skills", ".agents/skills"],
    skills: Skills {
        folders: skills::folders,
        are_nested: false,
        inline_commands: |_| Vec::new(),
    },
    settings: Layout {
        project_variable: Some("QWEN_PROJECT_DIR"),
        home: || moved_or_usual("QWEN_HOME", ".qwen"),
        main_file: "settings.json",
        allows_comments: true,
        fails_on_mark: false,
        file_names: &["settings.json"],
        personal_file: None,
        project_files: trust::project_files,
        managed_files,
        trust_file: trust::list_file,
        trusts: trust::is_trusted,
        may_widen: |_, _| true,
        obeys_allow,
        keys: Keys {
            identifying: &["$version", "tools", "context", "excludeTools", "coreTools"],
            rule_lists: &[
                ("tools.allowed", Decision::Allow),
                ("tools.exclude", Decision::Deny),
                ("allowedTools", Decision::Allow),
                ("excludeTools", Decision::Deny),
            ],
            modes: &["tools.approvalMode", "defaultMode", "approvalMode"],
            directories: &["context.includeDirectories", "includeDirectories"],
            not_applied: &["tools.core", "coreTools", "tools.autoAccept", "autoAccept"],
        },
        unescape: str::to_owned,
        difference,
        own_rules: None,
    },
    hooks: Hooks {
        installer: &Entries::COMMON,
        shell_tool: "run_shell_command",
        skill_tool: "skill",
        delegating_tools: &["agent", "task"],
        question_tools: &["ask_user_question", "exit_plan_mode"],
        result_tools: &["structured_output"],
        off_switch: Some("disableAllHooks"),
        dialog_comes_first: true,
        joins_names: true,
        ..Hooks::USUAL
    },
    profile: Some(include_str!("profile.json")),
};

fn managed_files() -> Vec<PathBuf> {
    let usual = if cfg!(target_os = "macos") {
        "/Library/Application Support/QwenCode/settings.json"
    } else {
        "/etc/qwen-code/settings.json"
    };
    let system = variable("QWEN_CODE_SYSTEM_SETTINGS_PATH").unwrap_or_else(|| usual.into());
    let defaults = variable("QWEN_CODE_SYSTEM_DEFAULTS_PATH")
        .unwrap_or_else(|| system.with_file_name("system-defaults.json"));
    vec![system, defaults]
}

/// Only the name of an MCP tool may be a glob.
fn obeys_allow(rule: &str, _: Scope) -> bool {
    let name = rule.split('(').next().unwrap_or_default().trim();
    name != "ReadOnly" && (name.starts_with("mcp__") || !name.contains(['*', '?', '[']))
}

fn difference(rule: &RuleShape<'_>) -> Option<&'static str> {
    let allows_exactly = rule.allows && !rule.specifier.contains('*');
    let is_bare_name = !rule.specifier.contains('/') && !rule.specifier.starts_with("**");
    Some(match rule.kind {
        ToolKind::Shell if allows_exactly => {
            "Qwen Code also allows further arguments, but here only the exact command is \
             allowed unless ` *` is added"
        }
        ToolKind::Fetch if allows_exactly => {
            "Qwen Code also allows subdomains, but here they need a rule with `*.`"
        }
        _ if rule.is_path() && is_bare_name => {
            "Qwen Code matches a bare file name in the current folder only, but here it matches \
             at any depth"
        }
        _ => return None,
    })
}
