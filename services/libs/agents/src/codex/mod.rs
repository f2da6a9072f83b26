//! Codex CLI.

mod dialect;
mod rules;
mod starlark;
mod trust;

use crate::{
    Agent,
    hooks::{Entries, Hooks, install::Role},
    own_rules::OwnRules,
    settings::{Layout, moved_or_usual},
    skills::{Skills, usual_folders},
};

pub static AGENT: Agent = Agent {
    name: "codex",
    program: "codex",
    folder: ".codex",
    skill_folders: &[".codex/skills", ".agents/skills"],
    skills: Skills {
        folders: |root| usual_folders(&AGENT, root, &[".agents/skills"]),
        are_nested: false,
        inline_commands: |_| Vec::new(),
    },
    settings: Layout {
        home: || moved_or_usual("CODEX_HOME", ".codex"),
        main_file: "hooks.json",
        project_files: |root| AGENT.settings_up_to_repository(root),
        managed_files: || vec!["/etc/codex/hooks.json".into()],
        trust_file: trust::config_file,
        trusts: trust::is_trusted,
        own_rules: Some(OwnRules {
            files: rules::files,
            claims: |name| name.ends_with(".rules"),
            parse: rules::parse,
        }),
        fails_on_mark: true,
        ..Layout::APART
    },
    hooks: Hooks {
        dialect: &dialect::Codex,
        installer: &Entries {
            events: &EVENTS,
            blocks_on_failure: true,
            ..Entries::COMMON
        },
        obstacles: trust::obstacles,
        can_ask: false,
        // Any other dialog is about leaving the sandbox, or is for one of its own rules.
        allows_at_dialog: |payload| payload.tool_name.starts_with("mcp__"),
        question_tools: &["request_user_input"],
        result_tools: &["close_agent", "list_agent_models"],
        joins_names: true,
        guards_its_files: false,
        ..Hooks::USUAL
    },
    profile: None,
};

const EVENTS: [(&str, Role); 9] = [
    ("SessionStart", Role::Informs),
    ("PreToolUse", Role::Guards),
    ("PermissionRequest", Role::Guards),
    // It is the only sign of a skill, which must not run without its restrictions.
    ("UserPromptSubmit", Role::Guards),
    ("PostToolUse", Role::Informs),
    ("SubagentStart", Role::Informs),
    ("SubagentStop", Role::Informs),
    ("Stop", Role::Informs),
    ("SessionEnd", Role::Brief),
];
