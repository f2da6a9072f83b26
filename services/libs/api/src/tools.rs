//! The tools that a session declares and may see.

use skillgate_engine::ToolKind;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    #[serde(default)]
    pub read_only: bool,
    /// Treats a custom tool like the built-in tools of this kind.
    pub kind: Option<ToolKind>,
}

impl From<Tool> for proto::Tool {
    fn from(tool: Tool) -> Self {
        let kind = tool
            .kind
            .map(convert::tool_kind_to_proto)
            .unwrap_or_default();
        Self {
            name: tool.name,
            read_only: tool.read_only,
            kind: kind.into(),
        }
    }
}

#[apply(model!)]
#[serde(deny_unknown_fields)]
pub struct DeclareTools {
    pub tools: Vec<Tool>,
}

#[apply(model!)]
pub struct VisibleTools {
    pub tools: Vec<VisibleTool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unavailable: Vec<UnavailableToolset>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[apply(model!)]
pub struct VisibleTool {
    pub name: String,
    pub read_only: bool,
    pub kind: Option<ToolKind>,
    pub toolset: Option<String>,
    pub description: Option<String>,
}

impl From<proto::Tool> for VisibleTool {
    fn from(tool: proto::Tool) -> Self {
        let kind = convert::tool_kind_from_proto(tool.kind());
        Self {
            name: tool.name,
            read_only: tool.read_only,
            kind,
            toolset: None,
            description: None,
        }
    }
}

#[apply(model!)]
pub struct UnavailableToolset {
    pub toolset: String,
    pub reason: String,
}
