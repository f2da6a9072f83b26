//! Which names mean the very same tool. A kind is wider: it holds every tool that shares its rules.

use crate::ToolKind;
use crate::tools::Tool;

/// Each row is one tool, in every agent's dialect.
const TOOLS: &[&[&str]] = &[
    &[
        "Bash",
        "bash",
        "Shell",
        "shell",
        "ShellTool",
        "run_shell_command",
        "exec_command",
        "shell_command",
    ],
    &["Monitor", "monitor", "MonitorTool"],
    &["Read", "read", "read_file", "ReadFile", "ReadFileTool"],
    &["zoom_image", "ZoomImage", "ZoomImageTool"],
    &[
        "Grep",
        "grep",
        "grep_search",
        "search_file_content",
        "search_files_content",
        "GrepTool",
        "SearchFiles",
    ],
    &["Glob", "glob", "GlobTool", "FindFiles"],
    &[
        "LS",
        "list",
        "ListFiles",
        "list_directory",
        "ListFilesTool",
        "ReadFolder",
    ],
    &["Edit", "edit", "replace", "edit_file", "EditTool"],
    &["NotebookEdit", "notebook_edit", "NotebookEditTool"],
    &["Write", "write", "write_file", "WriteFile", "WriteFileTool"],
    // Docker Agent's. They are declared as writers, but neither is `Write`.
    &["create_directory"],
    &["remove_directory"],
];

fn in_table(name: &str) -> Option<&'static str> {
    TOOLS
        .iter()
        .find(|names| names.contains(&name))?
        .first()
        .copied()
}

/// The one name that stands for all of a tool's names.
pub(crate) fn usual_name(name: &str) -> &str {
    in_table(name).unwrap_or_else(|| match ToolKind::of(name) {
        Some(
            kind @ (ToolKind::Fetch | ToolKind::WebSearch | ToolKind::Agent | ToolKind::Skill),
        ) => kind.rule_name(),
        _ => name,
    })
}

/// Whether `name` is one of the tool's names. A custom tool that declares a kind is also that
/// kind's main tool.
pub(crate) fn is_name_of(name: &str, tool: &Tool) -> bool {
    let usual = usual_name(name);
    let is_custom = || in_table(&tool.name).is_none() && ToolKind::of(&tool.name).is_none();
    usual == usual_name(&tool.name)
        || tool
            .kind
            .is_some_and(|kind| kind.rule_name() == usual && is_custom())
}
