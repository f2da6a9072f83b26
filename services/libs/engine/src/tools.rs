//! Tool names and input fields, in every agent's dialect.

use std::borrow::Cow;

use crate::{Context, names::named, text::listed};

named! {
    /// A family of tools that share their rules and input fields, whatever an agent calls them.
    #[derive(PartialOrd, Ord)]
    pub enum ToolKind as "tool kind" {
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
    }
}

/// Each row is one tool, in every agent's dialect. A kind's first row is its main tool.
#[rustfmt::skip]
pub const NAMES: &[(ToolKind, &[&str])] = &[
    (ToolKind::Shell, &["Bash", "bash", "Shell", "shell", "ShellTool", "run_shell_command",
        "exec_command", "shell_command"]),
    (ToolKind::Shell, &["Monitor", "monitor", "MonitorTool"]),
    (ToolKind::Shell, &["run_background_job"]),
    (ToolKind::Read, &["Read", "read", "read_file", "ReadFile", "ReadFileTool"]),
    (ToolKind::Read, &["read_multiple_files"]),
    (ToolKind::Read, &["zoom_image", "ZoomImage", "ZoomImageTool"]),
    (ToolKind::Search, &["Grep", "grep", "grep_search", "search_file_content",
        "search_files_content", "GrepTool", "SearchFiles"]),
    (ToolKind::List, &["Glob", "glob", "GlobTool", "FindFiles"]),
    (ToolKind::List, &["LS", "list", "ListFiles", "list_directory", "ListFilesTool", "ReadFolder"]),
    (ToolKind::List, &["directory_tree"]),
    (ToolKind::Edit, &["Edit", "edit", "replace", "edit_file", "EditTool"]),
    (ToolKind::Edit, &["MultiEdit"]),
    (ToolKind::Edit, &["NotebookEdit", "notebook_edit", "NotebookEditTool"]),
    (ToolKind::Edit, &["apply_patch"]),
    (ToolKind::Write, &["Write", "write", "write_file", "WriteFile", "WriteFileTool"]),
    (ToolKind::Fetch, &["WebFetch", "webfetch", "web_fetch", "fetch", "WebFetchTool"]),
    (ToolKind::WebSearch, &["WebSearch", "websearch", "web_search", "google_web_search",
        "WebSearchTool"]),
    (ToolKind::Agent, &["Agent", "agent", "Task", "task", "AgentTool", "TaskTool"]),
    (ToolKind::Skill, &["Skill", "skill", "SkillTool"]),
];

/// Tools that touch nothing outside the conversation.
const CONVERSATION_TOOLS: &str = "TodoWrite TodoRead todo_write todo_read todowrite todoread \
    write_todos update_plan create_todo create_todos update_todo update_todos list_todos \
    TaskCreate TaskGet TaskList TaskUpdate ToolSearch tool_search think list_agents get_goal \
    EnterPlanMode enter_plan_mode";
/// Tools whose prompt is their purpose, so that approving one in advance would answer for the user.
const QUESTION_TOOLS: &str =
    "AskUserQuestion ask_user_question ask_user request_user_input question";

/// Tools that only look at a job that is running.
const POLLING_TOOLS: &str = "TaskOutput BashOutput AgentOutputTool BashOutputTool wait wait_agent \
    view_background_job list_background_jobs read_background_output list_background_processes";
/// Words in the name of a tool with a path field that say what it does to the file.
const READING_VERBS: &str =
    "read get list view show search find stat open cat grep glob inspect describe";
const WRITING_VERBS: &str =
    "write edit create delete remove move rename update append replace patch save put insert";

/// What agents start when a call names no type.
pub const DEFAULT_AGENT: &str = "general-purpose";
pub const DIRECTORY_FIELDS: &[&str] = &["cwd", "directory", "dir_path", "workdir"];
pub const PATCH_FIELDS: &[&str] = &["patch", "patchText", "input", "command"];

impl ToolKind {
    /// The kind of a built-in tool, by any of its names.
    pub fn of(name: &str) -> Option<Self> {
        NAMES
            .iter()
            .find(|(_, names)| names.contains(&name))
            .map(|(kind, _)| *kind)
    }

    /// The name that suggested rules use.
    pub(crate) fn rule_name(self) -> &'static str {
        NAMES
            .iter()
            .find(|(kind, _)| *kind == self)
            .and_then(|(_, names)| names.first().copied())
            .unwrap_or_default()
    }

    /// The input fields that hold what a specifier is matched against.
    pub(crate) fn fields(self) -> &'static [&'static str] {
        match self {
            Self::Shell => &["command", "cmd"],
            Self::Read | Self::Write => &["file_path", "filePath", "path", "paths"],
            Self::Edit => &["file_path", "filePath", "path", "paths", "notebook_path"],
            Self::Search | Self::List => &["path", "dir_path", "paths"],
            Self::Fetch => &["url", "urls"],
            Self::WebSearch => &[],
            Self::Agent => &["subagent_type"],
            Self::Skill => &["skill", "name"],
        }
    }

    pub(crate) fn takes_paths(self) -> bool {
        matches!(
            self,
            Self::Read | Self::Search | Self::List | Self::Edit | Self::Write
        )
    }

    pub(crate) fn writes(self) -> bool {
        matches!(self, Self::Edit | Self::Write)
    }

    /// Whether an allow rule for this kind covers `other`.
    pub(crate) fn covers(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Read, Self::Search | Self::List) | (Self::Edit, Self::Write)
            )
    }

    /// Whether a deny or ask rule for this kind catches `other`.
    pub(crate) fn catches(self, other: Self) -> bool {
        self.covers(other) || (self, other) == (Self::Write, Self::Edit)
    }
}

/// The server and the bare name in `mcp__server__tool` or `mcp:server:tool`.
pub fn split_mcp_name(name: &str) -> Option<(&str, &str)> {
    match name.strip_prefix("mcp:") {
        Some(rest) => rest.split_once(':').or_else(|| rest.split_once("__")),
        None => name.strip_prefix("mcp__")?.split_once("__"),
    }
}

/// `mcp:server:tool` as `mcp__server__tool`.
pub fn canonical_name(name: &str) -> Cow<'_, str> {
    match name.strip_prefix("mcp:") {
        Some(rest) => format!("mcp__{}", rest.replacen(':', "__", 1)).into(),
        None => name.into(),
    }
}

/// The tool that is being called.
pub struct Tool<'a> {
    pub name: Cow<'a, str>,
    pub kind: Option<ToolKind>,
    pub declared_read_only: bool,
}

impl<'a> Tool<'a> {
    pub fn new(context: &Context, name: &'a str, read_only: bool) -> Self {
        let canonical = canonical_name(name);
        let declared = context
            .tools
            .get(name)
            .or_else(|| context.tools.get(&*canonical))
            .copied()
            .unwrap_or_default();
        let kind = ToolKind::of(name).or(declared.kind.filter(|_| !canonical.starts_with("mcp__")));
        Self {
            name: canonical,
            kind,
            declared_read_only: read_only || declared.read_only,
        }
    }

    pub fn is_read_only(&self) -> bool {
        match self.kind {
            Some(ToolKind::Shell | ToolKind::Edit | ToolKind::Write | ToolKind::Agent) => false,
            Some(_) => true,
            None => self.declared_read_only || is_conversational(&self.name),
        }
    }

    /// Whether this call touches nothing outside the conversation, or only looks at a running job.
    pub fn only_looks(&self, input: &serde_json::Value) -> bool {
        let sends_nothing = || {
            input
                .get("chars")
                .is_none_or(|chars| chars.is_null() || chars == "")
        };
        self.is_among(CONVERSATION_TOOLS)
            || self.is_among(POLLING_TOOLS)
            || (self.kind.is_none() && self.name == "write_stdin" && sends_nothing())
    }

    /// Whether it has no kind, and its name is in the table.
    fn is_among(&self, tools: &str) -> bool {
        self.kind.is_none() && listed(tools, self.name.as_bytes())
    }

    pub fn writes_by_name(&self) -> bool {
        self.has_verb(WRITING_VERBS)
    }

    pub fn only_reads_by_name(&self) -> bool {
        !self.writes_by_name() && (self.declared_read_only || self.has_verb(READING_VERBS))
    }

    fn has_verb(&self, verbs: &str) -> bool {
        let name = self.name.rsplit("__").next().unwrap_or_default().as_bytes();
        let words =
            name.chunk_by(|one, next| one.is_ascii_alphabetic() && next.is_ascii_lowercase());
        words
            .map(<[u8]>::to_ascii_lowercase)
            .any(|word| listed(verbs, &word))
    }

    pub fn questions_user(&self) -> bool {
        self.is_among(QUESTION_TOOLS)
    }

    pub fn is_served_by(&self, server: &str) -> bool {
        let rest = self
            .name
            .strip_prefix("mcp__")
            .and_then(|rest| rest.strip_prefix(server));
        rest.is_some_and(|rest| rest.starts_with("__"))
    }

    /// An MCP tool under the name that its server gives it.
    pub fn bare(&self) -> Option<Tool<'_>> {
        let (_, name) = split_mcp_name(&self.name)?;
        let tool = Tool {
            name: name.into(),
            kind: ToolKind::of(name),
            declared_read_only: self.declared_read_only,
        };
        // A server must not pass for another by how it names its tools.
        (!name.starts_with("mcp__")).then_some(tool)
    }
}

/// Whether the name is one of the built-in tools that have no kind.
pub fn is_conversational(name: &str) -> bool {
    [CONVERSATION_TOOLS, QUESTION_TOOLS, POLLING_TOOLS]
        .iter()
        .any(|tools| listed(tools, name.as_bytes()))
}
