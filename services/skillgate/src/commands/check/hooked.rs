//! Asks as the folder's hooks would, at the start of a new conversation.

use serde_json::{Value, json};
use skillgate_agents::hooks::{EXPLANATION, Explanation};
use skillgate_store::Backend;
use uuid::Uuid;

use super::{Args, session::SessionArgs};
use crate::{
    commands::{
        Result,
        hook::judge::{Judge, Request},
    },
    folder::{hooks::Hooks, rules::RuleFiles},
    local, terminal,
};

pub struct Hooked {
    hooks: Hooks,
    judge: Judge,
    session_id: String,
}

impl Hooked {
    /// `None` if no hooks run here, or the flags describe a session of their own.
    pub fn here(args: &Args) -> Result<Option<Self>> {
        if args.call.read_only_hint || args.session.stands_alone() {
            return Ok(None);
        }
        let mut around = Hooks::around(&std::env::current_dir()?).into_iter();
        let is_meant = |hooks: &Hooks| {
            args.agent
                .is_none_or(|agent| agent.name == hooks.agent.name)
        };
        let Some(hooks) = around.find(is_meant) else {
            let absent = |agent: &skillgate_agents::Agent| {
                format!(
                    "{0} has no hooks here; run `skillgate init {0}`",
                    agent.name
                )
            };
            return args
                .agent
                .map_or(Ok(None), |agent| Err(absent(agent).into()));
        };
        let rules = args.session.rules()?;
        let judge = match args.remote.client_of(&hooks)? {
            // A gateway takes no rules from a command line.
            Some(_) if !rules.is_empty() => return Ok(None),
            Some(client) => Judge::Gateway(client),
            None => {
                // A hook would fail on a store that does not open. The check leaves nothing in it.
                if local::store_file()?.exists() {
                    local::open_store()?;
                }
                Judge::Local(Backend::in_memory()?, rules)
            }
        };
        let files = RuleFiles::read(hooks.agent, &hooks.root, matches!(judge, Judge::Local(..)))?;
        let warnings = files.in_force()?.into_iter().flat_map(|file| file.warnings);
        warnings.for_each(|warning| terminal::warn(&warning));
        let session_id = format!("check-{}", Uuid::new_v4());
        Ok(Some(Self {
            hooks,
            judge,
            session_id,
        }))
    }

    pub async fn explain(
        &self,
        session: &SessionArgs,
        tool: &str,
        input: Value,
    ) -> Result<Explanation> {
        let mode = session.approval_mode.unwrap_or_default();
        let send = async |name: &str, mut event: Value| {
            let common = json!({ "hook_event_name": name, "session_id": self.session_id,
                "cwd": std::env::current_dir()?, "permission_mode": mode });
            let mut members = common.as_object().cloned().unwrap_or_default();
            members.extend(
                event
                    .as_object_mut()
                    .map(std::mem::take)
                    .unwrap_or_default(),
            );
            let request = Request {
                agent: self.hooks.agent,
                root: Some(&self.hooks.root),
                event: members,
                explain: true,
                wait_seconds: 0,
            };
            self.judge.answer(request).await
        };
        for name in &session.skill {
            let (agent, root) = (self.hooks.agent, &self.hooks.root);
            if skillgate_manifest::Installed::find(agent, root, root, name).is_none() {
                return Err(format!(
                    "{} has no skill `{name}` here; see `skillgate status`",
                    agent.name
                )
                .into());
            }
            let answer = send("UserPromptExpansion", json!({ "command_name": name })).await?;
            said(&answer).into_iter().for_each(terminal::warn);
        }
        // A sub-agent is the fork's if one of the skills was a fork, and has the rest's grants.
        let is_delegated = self.hooks.agent.hooks.forks && !session.skill.is_empty();
        let agent_id = if is_delegated { "check" } else { "" };
        let call = json!({ "tool_name": tool, "tool_input": input, "agent_id": agent_id });
        let answer = send("PreToolUse", call).await?;
        send("SessionEnd", json!({})).await?;
        match answer.get(EXPLANATION) {
            Some(explanation) => Ok(serde_json::from_value(explanation.clone())?),
            None => Err(said(&answer)
                .unwrap_or("the gateway gave no explanation")
                .into()),
        }
    }
}

/// The text in a hook's answer.
fn said(answer: &Value) -> Option<&str> {
    [
        "/hookSpecificOutput/permissionDecisionReason",
        "/reason",
        "/systemMessage",
    ]
    .into_iter()
    .find_map(|pointer| answer.pointer(pointer)?.as_str())
}
