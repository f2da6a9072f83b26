//! Answers one MCP request of one session.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        MetaObject, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
        ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use skillgate_proto::policy::v1::Session;

use super::skills;
use crate::{
    auth::Authenticated,
    doors::App,
    hosted::{
        relay::door::HostedCaller,
        toolsets::{self, LIST_SKILLS, RUN_SKILL},
    },
};

const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Handler {
    pub app: Arc<App>,
    /// A model makes these calls, so this is the session's agent, whatever the credential's role.
    pub who: Authenticated,
    pub session: Session,
    /// Set if the caller is the agent that this gateway runs for the session.
    pub hosted: Option<HostedCaller>,
}

impl Handler {
    /// Who makes a tool call, and the session that decides it.
    pub fn caller(&self) -> (&Authenticated, &Session) {
        self.hosted
            .as_ref()
            .and_then(HostedCaller::ceiling)
            .unwrap_or((&self.who, &self.session))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        info.server_info = toolsets::implementation();
        info
    }

    /// Returns everything in one page, since many clients read only the first.
    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        if request
            .and_then(|request| request.cursor)
            .is_some_and(|cursor| !cursor.is_empty())
        {
            return Err(ErrorData::invalid_params(
                "`cursor` is not one that this listing returned",
                None,
            ));
        }
        let listing = self.app.toolsets.list(&self.who, &self.session).await;
        let listing =
            listing.map_err(|fault| ErrorData::internal_error(fault.to_string(), None))?;
        let tools = listing
            .served
            .into_iter()
            .map(|served| served.tool)
            .chain(skills::tools())
            .collect();
        let mut result = ListToolsResult::with_all_items(tools);
        result.meta =
            (!listing.warnings.is_empty()).then(|| meta("warnings", json!(listing.warnings)));
        Ok(result)
    }

    /// Every refusal is a tool error, which the model gets to read.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (who, session) = self.caller();
        let cancel = context.ct.child_token();
        let App {
            mcp_calls,
            toolsets,
            ..
        } = &*self.app;
        let _guard =
            mcp_calls.register(&self.who, &self.session, context.id.clone(), cancel.clone());
        let arguments = request.arguments.unwrap_or_default();
        let calling = async {
            match &*request.name {
                LIST_SKILLS => skills::list(self).await,
                RUN_SKILL => skills::run(self, arguments, &cancel).await,
                name => toolsets.call(who, session, name, arguments, &cancel).await,
            }
        };
        let watching_turn = self
            .hosted
            .as_ref()
            .map(|hosted| hosted.cancel_with_turn(&cancel));
        let outcome = tokio::select! {
            outcome = calling => outcome,
            Some(never) = OptionFuture::from(watching_turn) => match never {},
            never = heartbeat(&context) => match never {},
        };
        Ok(outcome
            .unwrap_or_else(|error| tool_error(error.to_string()))
            .into())
    }
}

pub fn tool_error(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

/// A `_meta` with one member. The client's program reads it, and the model does not.
pub fn meta(name: &str, value: Value) -> MetaObject {
    MetaObject(serde_json::Map::from_iter([(
        format!("skillgate/{name}"),
        value,
    )]))
}

/// Clients give up after a minute or so without progress, and an approver may take longer.
async fn heartbeat(context: &RequestContext<RoleServer>) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else {
        return std::future::pending().await;
    };
    let mut waited = Duration::ZERO;
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        waited += HEARTBEAT;
        let progress = ProgressNotificationParam::new(token.clone(), waited.as_secs_f64());
        context.peer.notify_progress(progress).await.ok();
    }
}
