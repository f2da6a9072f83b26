//! The inputs of a decision.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Ceiling, Disk, Mode, Programs, RuleSet, Source, ToolKind};

/// The facts of a session. Folders are absolute paths.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The anchor of `/x` rules.
    pub workspace: String,
    /// The anchor of `./x` rules and bare names.
    pub cwd: String,
    /// The anchor of `~/x` rules. While it is unknown, such a deny or ask rule might match in any
    /// folder.
    pub home: Option<String>,
    pub mode: Mode,
    /// Set if the agent goes on to judge what no rule covers, by its own mode. The mode then allows
    /// and denies nothing here, and lifts no guard.
    pub agent_applies_mode: bool,
    /// Whether reads inside the workspace, and provably read-only commands, need no rule.
    pub allow_reads: bool,
    /// Folders that count as part of the workspace.
    pub additional_directories: Vec<String>,
    /// Invoked skills' own folders: readable under `allow_reads`, and protected from writes.
    pub skill_directories: Vec<String>,
    /// The operator's configuration, settings and skill folders, protected beside the built-in
    /// list.
    pub protected_paths: Vec<String>,
    /// Files that hold Skillgate's credentials, beside its own folders in the home. Reading one
    /// needs a rule that names it.
    pub credential_paths: Vec<String>,
    /// The URLs of the gateway that judges the session. A request to one needs a rule that names
    /// it.
    pub gateways: Vec<String>,
    /// When the session began, in milliseconds since 1970.
    pub started_at: Option<u64>,
    /// Whether the host leaves a verdict's `exclude` out of what its search tools find.
    pub filters_searches: bool,
    pub programs: Programs,
    /// Variables that a command may set without a rule spelling them, beside the built-in list.
    pub inert_variables: Vec<String>,
    /// Whether the workspace root holds a `.git`.
    pub workspace_is_repository: bool,
    /// Whether deny and ask rules ignore letter case in paths.
    pub case_insensitive_paths: bool,
    /// Set for a read-only agent: only tools that are read-only, by kind or by declaration, remain.
    pub read_only: Option<Source>,
    /// MCP servers of which only the tools declared read-only remain.
    pub read_only_servers: Vec<String>,
    /// What the session declared about its tools. It never overrides the kind of a built-in or MCP
    /// name.
    pub tools: BTreeMap<String, ToolFacts>,
}

impl Context {
    /// A session at the root of `workspace`, in the default mode, with `allow_reads` on.
    pub fn new(workspace: &str) -> Self {
        Self {
            workspace: workspace.to_owned(),
            cwd: workspace.to_owned(),
            home: None,
            mode: Mode::Default,
            agent_applies_mode: false,
            allow_reads: true,
            additional_directories: Vec::new(),
            skill_directories: Vec::new(),
            protected_paths: Vec::new(),
            credential_paths: Vec::new(),
            gateways: Vec::new(),
            started_at: None,
            filters_searches: false,
            programs: Programs::default(),
            inert_variables: Vec::new(),
            workspace_is_repository: false,
            case_insensitive_paths: false,
            read_only: None,
            read_only_servers: Vec::new(),
            tools: BTreeMap::new(),
        }
    }

    /// Whether `mode` is in force, and is the engine's to apply.
    pub(crate) fn applies(&self, mode: Mode) -> bool {
        self.mode == mode && !self.agent_applies_mode
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ToolFacts {
    /// Makes a custom tool answer to the rules and input fields of a built-in kind.
    pub kind: Option<ToolKind>,
    pub read_only: bool,
}

/// Everything that binds a session. The order of the sets and of their rules never matters.
#[derive(Debug, Clone, Copy)]
pub struct Policy<'a> {
    pub context: &'a Context,
    pub rules: &'a [&'a RuleSet],
    /// A call must lie within every one.
    pub ceilings: &'a [&'a Ceiling],
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Call<'a> {
    pub tool: &'a str,
    pub input: &'a Value,
    /// Where the agent is now: a leading `cd`, and the base of relative paths. Rules keep their
    /// anchors.
    pub cwd: Option<&'a str>,
    /// Real paths by written path. A key is the path as the call has it, or as `paths_to_resolve`
    /// lists it.
    pub resolved_paths: Option<&'a BTreeMap<String, String>>,
    /// `None` if no disk access is available.
    pub disk: Option<&'a Disk>,
    /// Whether the host saw `readOnlyHint` on this tool.
    pub read_only: bool,
}

impl<'a> Call<'a> {
    /// A call made from the session's own directory, with no links resolved.
    pub fn new(tool: &'a str, input: &'a Value) -> Self {
        Self {
            tool,
            input,
            cwd: None,
            resolved_paths: None,
            disk: None,
            read_only: false,
        }
    }
}
