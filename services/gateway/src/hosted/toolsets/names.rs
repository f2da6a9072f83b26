//! A toolset's tool has two names: its server's bare one, and the full one that rules use.

use rmcp::model::Tool;
use skillgate_engine::split_mcp_name;

pub const LIST_SKILLS: &str = "list_skills";
pub const RUN_SKILL: &str = "run_skill";

pub fn full(toolset: &str, tool: &Tool) -> String {
    format!("mcp__{toolset}__{}", tool.name)
}

/// The name for MCP clients. They add a prefix and models limit the length, so it is the bare name
/// unless that looks like a tool of Skillgate or of another toolset.
pub fn listed(toolset: &str, tool: &Tool) -> String {
    let is_taken =
        [LIST_SKILLS, RUN_SKILL].contains(&&*tool.name) || split_mcp_name(&tool.name).is_some();
    if is_taken {
        full(toolset, tool)
    } else {
        tool.name.to_string()
    }
}

/// A tool that declares nothing counts as one that changes things.
pub fn is_read_only(tool: &Tool) -> bool {
    tool.annotations
        .as_ref()
        .is_some_and(|hints| hints.read_only_hint == Some(true))
}
