//! GitHub Copilot CLI.

mod dialect;
mod settings;

use crate::{
    Agent,
    hooks::{Entries, Hooks, install::Role},
    settings::{Layout, moved_or_usual},
    skills::{Skills, usual_folders},
};

pub static AGENT: Agent = Agent {
    name: "copilot",
    program: "copilot",
    folder: ".github",
    skill_folders: &[".github/skills", ".agents/skills", ".claude/skills"],
    skills: Skills {
        folders: |root| usual_folders(&AGENT, root, &[".agents/skills"]),
        are_nested: false,
        inline_commands: |_| Vec::new(),
    },
    settings: Layout {
        project_variable: Some("COPILOT_PROJECT_DIR"),
        home: || moved_or_usual("COPILOT_HOME", ".copilot"),
        main_file: "hooks/skillgate.json",
        project_files: |root| AGENT.settings_up_to_repository(root),
        managed_files: || vec!["/etc/github-copilot/policy.d/skillgate.json".into()],
        trust_file: settings::state_file,
        trusts: settings::is_trusted,
        ..Layout::APART
    },
    hooks: Hooks {
        dialect: &dialect::Copilot,
        installer: &Entries {
            events: &EVENTS,
            is_flat: true,
            ..Entries::COMMON
        },
        obstacles: settings::obstacles,
        // The dialect passes on only the dialogs of commands, writes and MCP tools.
        allows_at_dialog: |_| true,
        own_safeguards: settings::own_safeguards,
        question_tools: &["ask_user", "exit_plan_mode"],
        result_tools: &[
            "report_intent",
            "task_complete",
            "read_agent",
            "read_bash",
            "list_bash",
        ],
        joins_names: true,
        guards_its_files: false,
        ..Hooks::USUAL
    },
    profile: None,
};

const EVENTS: [(&str, Role); 10] = [
    ("sessionStart", Role::Informs),
    ("userPromptSubmitted", Role::Informs),
    ("preToolUse", Role::Guards),
    ("permissionRequest", Role::Guards),
    ("postToolUse", Role::Informs),
    ("postToolUseFailure", Role::Informs),
    ("subagentStart", Role::Informs),
    ("subagentStop", Role::Informs),
    ("agentStop", Role::Informs),
    ("sessionEnd", Role::Informs),
];
