//! The tools that an agent's toolsets give it, as far as they are known.

use std::collections::BTreeMap;

use crate::{ToolKind, same_tool::is_name_of, tools::Tool};

/// The tools that a session's toolsets include and omit. Other tools are unaffected.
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
        if let Some((server, only)) = self
            .served
            .iter()
            .find(|(server, _)| tool.is_served_by(server))
        {
            let bare = tool.name.get("mcp__".len() + server.len() + "__".len()..);
            return !only.iter().any(|name| Some(name.as_str()) == bare);
        }
        let is_in = |names: &[String]| names.iter().any(|name| is_name_of(name, tool));
        // An unlisted tool is absent if one of its kind is absent and none is present:
        // `apply_patch` goes with `edit_file`.
        let has_kin_in = |names: &[String]| {
            tool.kind.is_some() && names.iter().any(|n| ToolKind::of(n) == tool.kind)
        };
        !is_in(&self.present)
            && (is_in(&self.absent) || (has_kin_in(&self.absent) && !has_kin_in(&self.present)))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let names = self
            .present
            .iter()
            .chain(&self.absent)
            .chain(self.served.values().flatten());
        names.map(|name| size_of::<String>() + name.len()).sum()
    }
}
