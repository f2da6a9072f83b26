//! The tools that a session declares and may see.

use super::*;

/// List the tools that a session may see.
#[utoipa::path(get, path = "/session/{id}/tools", tag = "sessions",
    responses((status = 200, description = "Its toolsets' tools, and the declared ones",
        body = VisibleTools)))]
pub async fn list_tools(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<Json<VisibleTools>> {
    let session = app.core.session(&who, &id).await?;
    let listing = app.toolsets.list(&who, &session).await?;
    let served = listing.served.into_iter().map(|served| VisibleTool {
        toolset: Some(served.toolset),
        description: served.tool.description.map(Into::into),
        ..served.facts.into()
    });
    let declared = listing.declared.into_iter().map(VisibleTool::from);
    Ok(Json(VisibleTools {
        tools: served.chain(declared).collect(),
        unavailable: listing
            .unavailable
            .into_iter()
            .map(|(toolset, reason)| UnavailableToolset { toolset, reason })
            .collect(),
        warnings: listing.warnings,
    }))
}

/// Replace the tools that a session's agent declares.
#[utoipa::path(put, path = "/session/{id}/tools", tag = "sessions", request_body = DeclareTools,
    responses((status = 200, description = "The tools that it may see now", body = VisibleTools)))]
pub async fn declare_tools(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
    Body(body): Body<DeclareTools>,
) -> Result<Json<VisibleTools>> {
    let request = Request::new(proto::SetToolsRequest {
        caller: who.caller(),
        session_id: id.clone(),
        tools: body.tools.into_iter().map(Into::into).collect(),
    });
    app.core.policy()?.sessions.set_tools(request).await?;
    list_tools(State(app), who, Params([id])).await
}
