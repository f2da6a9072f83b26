//! The tools that a session declares and may see.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use skillgate_engine::ToolKind;
use skillgate_proto::policy::v1 as proto;
use skillgate_wire::convert;
use tonic::Request;
use utoipa::ToSchema;

use super::{
    Shared,
    extract::{Body, Path},
};
use crate::{api::schemas, auth::Authenticated, error::Error};

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Tool {
    name: String,
    #[serde(default)]
    read_only: bool,
    /// Makes a custom tool one of a known family.
    #[schema(value_type = Option<schemas::ToolKind>)]
    kind: Option<ToolKind>,
}

impl From<Tool> for proto::Tool {
    fn from(tool: Tool) -> Self {
        let kind = tool.kind.map(convert::tool_kind_to_proto).unwrap_or_default();
        Self { name: tool.name, read_only: tool.read_only, kind: kind.into() }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DeclareTools)]
pub struct Tools {
    tools: Vec<Tool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = VisibleTools)]
pub struct Visible {
    tools: Vec<VisibleTool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unavailable: Vec<Unavailable>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct VisibleTool {
    name: String,
    read_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<schemas::ToolKind>)]
    kind: Option<ToolKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolset: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

impl From<proto::Tool> for VisibleTool {
    fn from(tool: proto::Tool) -> Self {
        let kind = convert::tool_kind_from_proto(tool.kind());
        Self { name: tool.name, read_only: tool.read_only, kind, toolset: None, description: None }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = UnavailableToolset)]
struct Unavailable {
    toolset: String,
    reason: String,
}

/// List the tools that a session may see.
#[utoipa::path(get, path = "/session/{id}/tools", tag = "sessions",
    responses((status = 200, description = "Its toolsets' tools, and the declared ones", body = Visible)))]
pub async fn list(State(gateway): Shared, who: Authenticated, Path(id): Path<String>) -> Result<Json<Visible>, Error> {
    let listing = gateway.list_tools(&who, &gateway.session(&who, &id).await?).await?;
    let served = listing.served.into_iter().map(|served| VisibleTool {
        toolset: Some(served.toolset),
        description: served.tool.description.map(Into::into),
        ..served.facts.into()
    });
    let declared = listing.declared.into_iter().map(VisibleTool::from);
    Ok(Json(Visible {
        tools: served.chain(declared).collect(),
        unavailable: listing.unavailable.into_iter().map(|(toolset, reason)| Unavailable { toolset, reason }).collect(),
        warnings: listing.warnings,
    }))
}

/// Replace the tools that a session's agent declares.
#[utoipa::path(put, path = "/session/{id}/tools", tag = "sessions", request_body = Tools,
    responses((status = 200, description = "The tools that it may see now", body = Visible)))]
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
