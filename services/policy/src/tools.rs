//! The tools that a session declares, and those of them that it may see.

use std::collections::HashSet;

use skillgate_config::BuiltInTool;
use skillgate_engine::is_visible;
use skillgate_proto::{policy::v1::*, stored::StoredTools};
use skillgate_wire::{Fault, Principal, Result, Role, convert};

use crate::{Policy, limits};

pub fn valid(tools: Vec<Tool>) -> Result<StoredTools> {
    Fault::check_limit("tools", tools.len(), limits::TOOLS_PER_SESSION)?;
    let mut names = HashSet::new();
    for tool in &tools {
        Fault::check_limit("bytes of tool name", tool.name.len(), limits::NAME_BYTES)?;
        if tool.name.is_empty() {
            return Err(Fault::invalid("a tool's `name` is empty"));
        }
        if !names.insert(&tool.name) {
            return Err(Fault::invalid(format!(
                "the tool `{}` is listed twice",
                tool.name
            )));
        }
    }
    Ok(StoredTools { tools })
}

fn describe(BuiltInTool { name, facts }: &BuiltInTool) -> Tool {
    let kind = facts
        .kind
        .map(convert::tool_kind_to_proto)
        .unwrap_or_default();
    Tool {
        name: name.clone(),
        read_only: facts.read_only,
        kind: kind.into(),
    }
}

impl Policy {
    pub(crate) async fn set_tools(&self, request: SetToolsRequest) -> Result<SetToolsResponse> {
        let who = Principal::new(request.caller)?;
        let tools = valid(request.tools)?;
        self.state
            .update_session(&who, &request.session_id, |session, _, _| {
                // Declaring a tool read-only, or of a reading kind, would get it past rules.
                who.require(Role::User, "changing a session's tools")?;
                session.tools = Some(tools.clone());
                Ok(SetToolsResponse {})
            })
            .await
    }

    pub(crate) async fn list_effective_tools(
        &self,
        request: ListEffectiveToolsRequest,
    ) -> Result<ListEffectiveToolsResponse> {
        let who = Principal::new(request.caller)?;
        let (snapshot, _) = self.state.admitted(&who, &request.session_id).await?;
        Fault::check_limit("tools", request.offered.len(), limits::TOOLS_PER_SESSION)?;
        let mut names = HashSet::new();
        let built_in: Vec<_> = snapshot
            .session
            .equipment
            .tools
            .iter()
            .map(describe)
            .collect();
        let all = request
            .offered
            .iter()
            .chain(&built_in)
            .chain(snapshot.session.declared_tools());
        let all = all.filter(|tool| names.insert(&tool.name));
        let tools = snapshot.with_policy(&snapshot.policies(&who), |policy| {
            all.filter(|tool| is_visible(policy, &tool.name, tool.read_only))
                .cloned()
                .collect()
        });
        Ok(ListEffectiveToolsResponse { tools })
    }
}
