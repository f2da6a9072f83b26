//! Resolves a tool's name, checks the call under the full name, and then forwards it.

use std::sync::Arc;

use futures::future::join_all;
use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde_json::json;
use skillgate_engine::split_mcp_name;
use skillgate_proto::policy::v1::{Call, Decision, Session};
use skillgate_wire::{Fault, Principal, Result};
use tokio_util::sync::CancellationToken;

use super::{
    Failure, Toolsets,
    instance::{Instance, Offer},
    limits, listing, names,
};
use crate::{auth::Authenticated, error::Error, live::requests::Asking};

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("This session has no tool `{0}`")]
    Unknown(String),
    #[error("Denied by Skillgate: {0}")]
    Denied(String),
    #[error("The toolset `{0}` is unavailable: {1}")]
    Unavailable(String, Failure),
    #[error("The toolset `{0}` gave no result: {1}")]
    Failed(String, Failure),
    #[error("The call was cancelled")]
    Cancelled,
    #[error("Skillgate did not run this: {0}")]
    Gateway(#[from] Error),
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        Self::Gateway(fault.into())
    }
}

impl Offer {
    fn tool(&self, bare: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == bare)
    }

    fn outage(&self) -> Option<CallError> {
        self.connection
            .as_ref()
            .err()
            .map(|failure| CallError::Unavailable(self.instance.name.clone(), failure.clone()))
    }
}

impl Toolsets {
    /// `name` is bare or full. An ask waits for an approver.
    pub async fn call(
        &self,
        who: &Authenticated,
        session: &Session,
        name: &str,
        arguments: JsonObject,
        cancel: &CancellationToken,
    ) -> Result<CallToolResult, CallError> {
        let found = cancel
            .run_until_cancelled(self.find_tool(who, session, name))
            .await;
        let (instance, tool) = found.ok_or(CallError::Cancelled)??;
        let read_only = names::is_read_only(&tool);
        let call = Call {
            tool: names::full(&instance.name, &tool),
            input_json: json!(arguments).to_string(),
            read_only,
            ..Call::default()
        };
        let verdict = self
            .context
            .live
            .approvals
            .check_and_wait(who, &session.id, call, Asking::default(), cancel)
            .await?;
        if verdict.decision() != Decision::Allow {
            return Err(CallError::Denied(verdict.reason));
        }
        let forwarding = async {
            // The server may have restarted during the wait for approval.
            let offer = instance.offer().await;
            let is_same = offer
                .tool(&tool.name)
                .is_some_and(|now| names::is_read_only(now) == read_only);
            let connection = offer
                .connection
                .map_err(|failure| CallError::Unavailable(instance.name.clone(), failure))?;
            if !is_same {
                return Err(CallError::Denied(
                    "the tool changed while its call was being checked".to_owned(),
                ));
            }
            connection
                .call(&tool, arguments)
                .await
                .map_err(|failure| CallError::Failed(instance.name.clone(), failure))
        };
        cancel
            .run_until_cancelled(forwarding)
            .await
            .ok_or(CallError::Cancelled)?
    }

    async fn find_tool(
        &self,
        who: &Authenticated,
        session: &Session,
        name: &str,
    ) -> Result<(Arc<Instance>, Tool), CallError> {
        let mut instances = self.instances(who.tenant(), session);
        let (toolset, bare) =
            split_mcp_name(name).map_or((None, name), |(toolset, bare)| (Some(toolset), bare));
        instances.retain(|instance| toolset.is_none_or(|toolset| toolset == instance.name));

        // A toolset that is down may be slow to fail again, so it is retried last.
        let mut hidden = None;
        let mut down = Vec::new();
        for instance in &instances {
            let offer = match instance.offer_if_down() {
                Some(offer) if offer.tool(bare).is_none() => {
                    down.push(instance);
                    continue;
                }
                _ => instance.offer().await,
            };
            let Some(tool) = offer.tool(bare) else {
                hidden = hidden.or(offer.outage().map(Err));
                continue;
            };
            let found = offer
                .outage()
                .map_or_else(|| Ok((Arc::clone(instance), tool.clone())), Err);
            if instances.len() == 1 || self.is_visible(who, session, instance, tool).await? {
                return found;
            }
            if !matches!(hidden, Some(Ok(_))) {
                hidden = Some(found);
            }
        }
        // A hidden tool is still checked, so that its refusal has a reason and an audit record.
        if let Some(Ok(found)) = hidden {
            return Ok(found);
        }
        let retried = join_all(down.into_iter().map(Instance::offer)).await;
        let back = retried
            .iter()
            .find_map(|offer| Some((offer.instance.clone(), offer.tool(bare)?.clone())));
        let outage = || retried.iter().find_map(Offer::outage).map(Err);
        let unknown = || {
            Err(CallError::Unknown(
                name.chars().take(limits::TOOL_NAME_BYTES).collect(),
            ))
        };
        back.map(Ok)
            .or(hidden)
            .or_else(outage)
            .unwrap_or_else(unknown)
    }

    async fn is_visible(
        &self,
        who: &Authenticated,
        session: &Session,
        instance: &Instance,
        tool: &Tool,
    ) -> Result<bool> {
        let facts = listing::facts(&instance.name, tool);
        Ok(self
            .context
            .core
            .upstream
            .visible_tools(who, &session.id, vec![facts.clone()])
            .await?
            .contains(&facts))
    }

    /// Gives each call of a toolset's tool the server's own `readOnlyHint`, so that every door
    /// decides it alike.
    pub async fn add_hints(&self, who: &Principal, id: &str, calls: &mut [Call]) -> Result<()> {
        let is_configured =
            |(toolset, _): (&str, &str)| self.context.core.config().toolsets.contains_key(toolset);
        if !calls
            .iter()
            .filter_map(|call| split_mcp_name(&call.tool))
            .any(is_configured)
        {
            return Ok(());
        }
        Box::pin(self.fetch_hints(who, id, calls)).await
    }

    async fn fetch_hints(&self, who: &Principal, id: &str, calls: &mut [Call]) -> Result<()> {
        let mut instances =
            self.instances(who.tenant(), &self.context.core.session(who, id).await?);
        instances.retain(|instance| {
            calls
                .iter()
                .filter_map(|call| split_mcp_name(&call.tool))
                .any(|(of, _)| of == instance.name)
        });
        let offers = join_all(instances.iter().map(Instance::offer)).await;
        for call in calls {
            if let Some((toolset, bare)) = split_mcp_name(&call.tool)
                && let Some(offer) = offers.iter().find(|offer| offer.instance.name == toolset)
            {
                call.read_only =
                    offer.connection.is_ok() && offer.tool(bare).is_some_and(names::is_read_only);
            }
        }
        Ok(())
    }
}
