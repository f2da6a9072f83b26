//! OpenCode. It has no hooks, so a plugin runs the hook command.

mod dialect;
mod permissions;
mod plugin;

use crate::{
    Agent,
    hooks::Hooks,
    own_rules::OwnRules,
    settings::{Layout, moved_or_usual},
    skills::{Skills, usual_folders},
};

pub static AGENT: Agent = Agent {
    name: "opencode",
    program: "opencode",
    folder: ".opencode",
    skill_folders: &[".opencode/skills", ".agents/skills", ".claude/skills"],
    skills: Skills {
        folders: |root| usual_folders(&AGENT, root, &[".agents/skills", ".claude/skills"]),
        are_nested: false,
        inline_commands: |_| Vec::new(),
    },
    settings: Layout {
        home: || Some(moved_or_usual("XDG_CONFIG_HOME", ".config")?.join("opencode")),
        main_file: "plugins/skillgate.js",
        project_files: |root| AGENT.settings_up_to_repository(root),
        // It runs any project's plugins and obeys its permissions with no question.
        trusts: |_| true,
        own_rules: Some(OwnRules {
            files: permissions::files,
            claims: |name| name.starts_with("opencode.json"),
            parse: permissions::parse,
        }),
        ..Layout::APART
    },
    hooks: Hooks {
        dialect: &dialect::OpenCode,
        installer: &plugin::Plugin,
        can_ask: false,
        own_safeguards: permissions::own_safeguards,
        question_tools: &["question", "plan_exit"],
        result_tools: &["StructuredOutput", "invalid"],
        guards_its_files: false,
        ..Hooks::USUAL
    },
    profile: None,
};
