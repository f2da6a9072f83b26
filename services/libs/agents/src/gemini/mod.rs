//! Gemini CLI.

mod dialect;
mod paths;
mod policies;
mod trust;

use std::{env, path::PathBuf};

use crate::{
    Agent,
    hooks::{Entries, Hooks, install::Role},
    own_rules::OwnRules,
    settings::{Layout, variable},
    skills::{Skills, usual_folders},
};

pub static AGENT: Agent = Agent {
    name: "gemini",
    program: "gemini",
    folder: ".gemini",
    skill_folders: &[".agents/skills", ".gemini/skills"],
    skills: Skills {
        folders: |root| usual_folders(&AGENT, root, &[".agents/skills"]),
        are_nested: false,
        inline_commands: |_| Vec::new(),
    },
    settings: Layout {
        project_variable: Some("GEMINI_PROJECT_DIR"),
        home: || {
            Some(
                variable("GEMINI_CLI_HOME")
                    .or_else(env::home_dir)?
                    .join(".gemini"),
            )
        },
        allows_comments: true,
        project_files: |root| {
            Vec::from_iter(trust::is_trusted(root).then(|| AGENT.project_settings(root)))
        },
        managed_files,
        trust_file: trust::list_file,
        trusts: trust::is_trusted,
        own_rules: Some(OwnRules {
            files: policies::files,
            claims: |name| name.ends_with(".toml"),
            parse: policies::parse,
        }),
        fails_on_mark: true,
        ..Layout::APART
    },
    hooks: Hooks {
        dialect: &dialect::Gemini,
        installer: &Entries {
            events: &EVENTS,
            units_per_second: 1_000,
            ..Entries::COMMON
        },
        obstacles: trust::obstacles,
        // A hook's ask beats the deny of its own policies, and hangs a run with no terminal.
        can_ask: false,
        question_tools: &["ask_user", "exit_plan_mode"],
        result_tools: &["complete_task", "update_topic"],
        guards_its_files: false,
        ..Hooks::USUAL
    },
    profile: None,
};

const EVENTS: [(&str, Role); 5] = [
    ("SessionStart", Role::Informs),
    ("BeforeTool", Role::Guards),
    ("AfterTool", Role::Informs),
    ("AfterAgent", Role::Informs),
    ("SessionEnd", Role::Informs),
];

fn system_folder() -> PathBuf {
    PathBuf::from(if cfg!(target_os = "macos") {
        "/Library/Application Support/GeminiCli"
    } else {
        "/etc/gemini-cli"
    })
}

fn managed_files() -> Vec<PathBuf> {
    let moved = variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH");
    vec![moved.unwrap_or_else(|| system_folder().join("settings.json"))]
}
