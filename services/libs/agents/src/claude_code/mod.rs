//! Claude Code.

mod trust;

use skillgate_engine::ToolKind;

use crate::{
    Agent,
    hooks::{CommonProtocol, Hooks},
    settings::{Keys, Layout, RuleShape},
};

pub static AGENT: Agent = Agent {
    name: "claude-code",
    folder: ".claude",
    skill_folders: &[".claude/skills"],
    settings: Layout {
        project_variable: "CLAUDE_PROJECT_DIR",
        home_variable: "CLAUDE_CONFIG_DIR",
        allows_comments: false,
        file_names: &["settings.json", "settings.local.json"],
        project_files: trust::project_files,
        may_widen: trust::may_widen,
        keys: Keys {
            identifying: &[],
            rule_lists: &[],
            modes: &[],
            directories: &[],
            not_applied: &["ignorePatterns"],
        },
        unescape: skillgate_engine::unescape_claude_rule,
        difference,
    },
    hooks: Hooks {
        protocol: &CommonProtocol {
            blocks_on_failure: true,
        },
        skill_tool: "Skill",
        delegating_tools: &["Agent", "Task"],
        question_tools: &["AskUserQuestion", "ExitPlanMode"],
        result_tools: &["SubagentHandback", "StructuredOutput"],
        plan_folder: Some(".claude/plans"),
        dialog_comes_first: false,
        forks: true,
        joins_names: false,
    },
    profile: include_str!("profile.json"),
};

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
