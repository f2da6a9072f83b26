//! Finds the entries of a fork's list that name no tool which its child has.

use skillgate_engine::{
    Ceiling, Context, Decision, Entry, Policy, Rule, RuleSet, Source, is_visible,
};
use skillgate_manifest::Rights;
use skillgate_proto::policy::v1::{ListEffectiveToolsRequest, Tool};
use skillgate_wire::Result;
use tonic::Request;

use crate::{Skills, catalog::Authorized};

impl Skills {
    /// `injected` are the toolsets that the fork adds.
    pub(crate) async fn missing_tools(
        &self,
        authorized: &Authorized,
        rights: &Rights,
        injected: &[String],
    ) -> Result<Vec<String>> {
        let Some(listed) = rights.ceiling.as_ref().filter(|it| !it.is_empty()) else {
            return Ok(Vec::new());
        };
        let config = self.config();
        let mut tools = self.visible_tools(authorized, Vec::new()).await?;
        let mut toolsets = authorized.session.toolsets.iter().chain(injected);
        let has_servers = toolsets.any(|it| config.toolsets.contains_key(it));
        // An agent that declares nothing may have any tool, and so may a server that has not
        // started. Then only what the parent could not see is known to be missing.
        let is_open_ended = tools.is_empty() || has_servers;
        if is_open_ended {
            let offered = listed.iter().map(tool_named_by).collect();
            tools = self.visible_tools(authorized, offered).await?;
        }
        let added = config.equipment(None, injected).tools;
        let added = added
            .iter()
            .map(|it| (it.name.as_str(), it.facts.read_only));
        let tools: Vec<_> = tools
            .iter()
            .map(|it| (it.name.as_str(), it.read_only))
            .chain(added)
            .collect();

        let denials = RuleSet::new(rights.deny.iter().map(|rule| Entry {
            decision: Decision::Deny,
            rule: rule.clone(),
            source: Source::Session,
        }));
        let context = Context::new(&authorized.workspace.root);
        let is_missing = |rule: &&Rule| {
            let ceiling = Ceiling::new(vec![Rule::clone(rule)], Vec::new(), Source::Session);
            let policy = Policy {
                context: &context,
                rules: &[&denials],
                ceilings: &[&ceiling],
            };
            let name = tool_named_by(rule).name;
            // No one name stands for a glob or a whole server.
            let is_unknown =
                is_open_ended && (name.contains(['*', '?']) || name.starts_with("mcp"));
            !is_unknown
                && !tools
                    .iter()
                    .any(|(name, read_only)| is_visible(&policy, name, *read_only))
        };
        Ok(listed
            .iter()
            .filter(is_missing)
            .map(|rule| rule.text().to_owned())
            .collect())
    }

    async fn visible_tools(
        &self,
        authorized: &Authorized,
        offered: Vec<Tool>,
    ) -> Result<Vec<Tool>> {
        let request = Request::new(ListEffectiveToolsRequest {
            caller: authorized.who.caller(),
            session_id: authorized.session.id.clone(),
            offered,
        });
        let visible = self.policy.decisions.list_effective_tools(request).await?;
        Ok(visible.into_inner().tools)
    }
}

fn tool_named_by(rule: &Rule) -> Tool {
    let name = rule.text().split(['(', ':']).next().unwrap_or_default();
    Tool {
        name: name.to_owned(),
        ..Tool::default()
    }
}
