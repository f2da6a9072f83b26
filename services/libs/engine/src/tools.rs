use crate::names::named;

/// A family of tools that share their rules and input fields, whatever an agent calls them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ToolKind {
    Shell,
    Read,
    Search,
    List,
    Edit,
    Write,
    Fetch,
    WebSearch,
    Agent,
    Skill,
}

named!(ToolKind, "tool kind", {
    Shell => "shell",
    Read => "read",
    Search => "search",
    List => "list",
    Edit => "edit",
    Write => "write",
    Fetch => "fetch",
    WebSearch => "web-search",
    Agent => "agent",
    Skill => "skill",
});

pub(crate) fn kind_of(name: &str) -> Option<ToolKind> {
    Some(match name {
        "Bash" | "bash" | "Shell" | "shell" | "run_shell_command" | "exec_command" | "shell_command" | "Monitor"
        | "monitor" | "run_background_job" => ToolKind::Shell,
        "Read" | "read" | "read_file" | "ReadFile" | "read_multiple_files" => ToolKind::Read,
        "Grep" | "grep" | "grep_search" | "search_file_content" | "search_files_content" => ToolKind::Search,
        "Glob" | "glob" | "LS" | "list" | "ListFiles" | "list_directory" | "directory_tree" => ToolKind::List,
        "Edit" | "edit" | "MultiEdit" | "replace" | "edit_file" | "NotebookEdit" | "notebook_edit" | "apply_patch" => {
            ToolKind::Edit
        }
        "Write" | "write" | "write_file" | "WriteFile" => ToolKind::Write,
        "WebFetch" | "webfetch" | "web_fetch" | "fetch" => ToolKind::Fetch,
        "WebSearch" | "web_search" | "google_web_search" => ToolKind::WebSearch,
        "Agent" | "agent" | "Task" | "task" => ToolKind::Agent,
        "Skill" | "skill" => ToolKind::Skill,
        _ => return None,
    })
}
