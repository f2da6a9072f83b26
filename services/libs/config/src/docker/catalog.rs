//! Docker Agent's built-in toolsets: their tools, and which of those have `readOnlyHint`.

use skillgate_engine::{ToolFacts, ToolKind};

use crate::BuiltInTool;

/// The type, its read-only tools, and its others.
#[rustfmt::skip]
const FIXED: &[(&str, &str, &str)] = &[
    ("filesystem",
        "read_file read_multiple_files search_files_content list_directory directory_tree",
        "edit_file write_file create_directory remove_directory"),
    ("file", "read_file", "edit_file write_file"),
    ("shell", "", "shell"),
    ("background_jobs", "list_background_jobs view_background_job wait_background_job",
        "run_background_job stop_background_job"),
    ("fetch", "", "fetch"),
    ("git", "git_status git_log git_branches git_show git_blame", ""),
    ("think", "think", ""),
    ("todo", "create_todo create_todos update_todos list_todos", ""),
    ("tasks", "get_task list_tasks next_task",
        "create_task update_task delete_task add_dependency remove_dependency"),
    ("plan", "read_plan list_plans get_plan_status",
        "write_plan delete_plan update_plan_from_file export_plan_to_file set_plan_status"),
    ("memory", "get_memories search_memories", "add_memory update_memory delete_memory"),
    ("user_prompt", "user_prompt", ""),
    ("model_picker", "change_model revert_model", ""),
    ("background_agents", "list_background_agents view_background_agent",
        "run_background_agent stop_background_agent"),
    ("lsp", "lsp_workspace lsp_hover lsp_definition lsp_references lsp_document_symbols \
        lsp_workspace_symbols lsp_diagnostics lsp_code_actions lsp_call_hierarchy \
        lsp_type_hierarchy lsp_implementations lsp_signature_help lsp_inlay_hints",
        "lsp_rename lsp_format"),
];

/// The types whose tools the file names, or only the agent knows.
const OTHERS: &str = "script api a2a openapi open_url mcp_catalog rag webhook scheduler \
    session_context session_plan calculator datetime environment random";

pub fn types() -> impl Iterator<Item = &'static str> {
    FIXED
        .iter()
        .map(|(name, ..)| *name)
        .chain(OTHERS.split_whitespace())
}

/// The tools of a type that always has the same ones.
pub fn tools_of(kind: &str) -> Option<Vec<BuiltInTool>> {
    let (_, readers, others) = FIXED.iter().find(|(name, ..)| *name == kind)?;
    let marked = |names: &'static str, read_only| {
        names
            .split_whitespace()
            .map(move |name| tool(name, read_only))
    };
    Some(marked(readers, true).chain(marked(others, false)).collect())
}

/// The tools of all the types that always have the same ones.
pub fn known_tools() -> impl Iterator<Item = &'static str> {
    FIXED.iter().flat_map(|(_, readers, others)| {
        readers.split_whitespace().chain(others.split_whitespace())
    })
}

pub fn tool(name: &str, read_only: bool) -> BuiltInTool {
    // Classed as writes, so that path rules and protected paths apply to these two.
    let kind = ["create_directory", "remove_directory"]
        .contains(&name)
        .then_some(ToolKind::Write);
    BuiltInTool {
        name: name.to_owned(),
        facts: ToolFacts { kind, read_only },
    }
}
