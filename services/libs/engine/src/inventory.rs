//! The tools that an agent's toolsets give it, as far as they are known.

use std::collections::BTreeMap;

use crate::ToolKind;
use crate::same_tool::is_name_of;
use crate::tools::Tool;

/// What a session's toolsets hold, and what they leave out. It has no say about any other tool.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    /// The built-in tools that the session has.
    pub present: Vec<String>,
    /// The built-in tools that it lacks, unless they are also present.
    pub absent: Vec<String>,
    /// The only tools of each of these MCP servers.
    pub served: BTreeMap<String, Vec<String>>,
}

impl Inventory {
    pub(crate) fn lacks(&self, tool: &Tool) -> bool {
        if let Some((server, only)) = self.served.iter().find(|(server, _)| tool.is_served_by(server)) {
            let bare = tool.name.get("mcp__".len() + server.len() + "__".len()..);
            return !only.iter().any(|name| Some(name.as_str()) == bare);
        }
        let is_in = |names: &[String]| names.iter().any(|name| is_name_of(name, tool));
        // Without `edit_file` there is no `apply_patch` either, but `list_directory` is no reason to lose `Glob`.
        let has_kin_in = |names: &[String]| tool.kind.is_some() && names.iter().any(|n| ToolKind::of(n) == tool.kind);
        !is_in(&self.present) && (is_in(&self.absent) || (has_kin_in(&self.absent) && !has_kin_in(&self.present)))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let names = self.present.iter().chain(&self.absent).chain(self.served.values().flatten());
        names.map(|name| size_of::<String>() + name.len()).sum()
    }
}
