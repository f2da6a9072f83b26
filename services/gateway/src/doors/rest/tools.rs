//! The tools that a session declares and may see.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use skillgate_engine::ToolKind;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;
use tonic::Request;

use super::{
    Shared,
    extract::{Body, Path},
};
use crate::{auth::Authenticated, error::Error};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tool {
    name: String,
    #[serde(default)]
    read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<ToolKind>,
}

impl From<Tool> for proto::Tool {
    fn from(tool: Tool) -> Self {
        let kind = tool.kind.map(convert::tool_kind_to_proto).unwrap_or_default();
        Self { name: tool.name, read_only: tool.read_only, kind: kind.into() }
    }
}

impl From<proto::Tool> for Tool {
    fn from(tool: proto::Tool) -> Self {
        Self { kind: convert::tool_kind_from_proto(tool.kind()), name: tool.name, read_only: tool.read_only }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tools {
    tools: Vec<Tool>,
}

#[derive(Serialize)]
pub struct Visible {
    tools: Vec<VisibleTool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unavailable: Vec<Unavailable>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct VisibleTool {
    #[serde(flatten)]
    tool: Tool,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

#[derive(Serialize)]
struct Unavailable {
    toolset: String,
    reason: String,
}

pub async fn list(State(gateway): Shared, who: Authenticated, Path(id): Path<String>) -> Result<Json<Visible>, Error> {
    let listing = gateway.list_tools(&who, &gateway.session(&who, &id).await?).await?;
    let served = listing.served.into_iter().map(|served| VisibleTool {
        tool: served.facts.into(),
        toolset: Some(served.toolset),
        description: served.tool.description.map(Into::into),
    });
    let declared =
        listing.declared.into_iter().map(|tool| VisibleTool { tool: tool.into(), toolset: None, description: None });
    Ok(Json(Visible {
        tools: served.chain(declared).collect(),
        unavailable: listing.unavailable.into_iter().map(|(toolset, reason)| Unavailable { toolset, reason }).collect(),
        warnings: listing.warnings,
    }))
}

pub async fn declare(
    State(gateway): Shared,
    who: Authenticated,
    Path(id): Path<String>,
    Body(body): Body<Tools>,
) -> Result<Json<Visible>, Error> {
    let tools = body.tools.into_iter().map(Into::into).collect();
    let request = proto::SetToolsRequest { caller: who.caller(), session_id: id.clone(), tools };
    gateway.upstream.policy.sessions.set_tools(Request::new(request)).await?;
    list(State(gateway), who, Path(id)).await
}
