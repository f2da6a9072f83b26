//! The tools that a session declares and may see.

use skillgate_proto::policy::v1 as proto;

use super::*;

/// List the tools that a session may see.
#[utoipa::path(get, path = "/session/{id}/tools", tag = "sessions",
    responses((status = 200, description = "Its toolsets' tools, and the declared ones", body = VisibleTools)))]
pub async fn list_tools(
    State(app): Shared,
    who: Authenticated,
    Params([id]): Params<1>,
) -> Result<Json<VisibleTools>, Error> {
    let listing = app
        .toolsets
        .list(&who, &app.core.session(&who, &id).await?)
        .await?;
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
) -> Result<Json<VisibleTools>, Error> {
    let tools = body.tools.into_iter().map(Into::into).collect();
    let request = proto::SetToolsRequest {
        caller: who.caller(),
        session_id: id.clone(),
        tools,
    };
    app.core
        .policy()?
        .sessions
        .set_tools(Request::new(request))
        .await?;
    list_tools(State(app), who, Params([id])).await
}
