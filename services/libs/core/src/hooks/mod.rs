//! Answers an agent's hooks. Each conversation of the agent has a session, and each of its
//! sub-agents a child.

mod answers;
mod approvers;
mod calls;
mod conversation;
mod inline;
mod ledger;
mod overrides;
mod refusals;
mod skills;
mod turns;

use std::time::Duration;

use async_trait::async_trait;
use skillgate_agents::{
    Agent,
    hooks::{Answer, Event, Payload},
};
use skillgate_proto::policy::v1::{Call, Verdict};
use skillgate_wire::{Fault, Principal, Result, Role};

use self::conversation::Conversation;
pub use self::refusals::approve_refused;
use crate::Core;

const MAX_ID_BYTES: usize = 1_024;

/// What only a gateway can add. `()` adds nothing.
#[async_trait]
pub trait Server: Sync {
    /// Gives each call of a toolset's tool that tool's `readOnlyHint`.
    async fn add_tool_hints(&self, _: &Principal, _id: &str, _: &mut [Call]) -> Result<()> {
        Ok(())
    }

    /// Waits up to `limit` for the approvers that `asked` names, and returns the final answer.
    async fn ask_approvers(
        &self,
        _id: &str,
        _: Call,
        _asked: Verdict,
        _limit: Duration,
    ) -> Result<Verdict> {
        Err(Fault::unavailable(
            "only a gateway can ask a policy's approvers",
        ))
    }

    /// Tells the clients of sessions that have been closed.
    async fn sessions_closed(&self, _tenant: &str, _instances: Vec<String>) {}
}

impl Server for () {}

pub async fn respond(
    core: &Core,
    server: &dyn Server,
    who: &Principal,
    agent: &'static Agent,
    event: Event,
    payload: Payload,
) -> Result<Answer> {
    for id in [
        &payload.session_id,
        &payload.agent_id,
        &payload.prompt_id,
        &payload.tool_use_id,
    ] {
        Fault::check_limit("bytes of an id", id.len(), MAX_ID_BYTES)?;
    }
    if payload.session_id.is_empty() {
        return Err(Fault::invalid("`session_id` is missing"));
    }
    if who.only_instance().is_some() {
        who.require(Role::User, "using hooks with a session's own credential")?;
    }
    match event {
        Event::Unreadable => return Err(Fault::invalid("`hook_event_name` is missing")),
        Event::Other => return Ok(Answer::Silent),
        _ => {}
    }
    let mut conversation =
        match Conversation::join(core, server, who, agent, event, payload).await? {
            Ok(conversation) => conversation,
            Err(answer) => return Ok(answer),
        };
    match event {
        Event::PreToolUse => return conversation.before_call().await,
        Event::PermissionRequest => return conversation.before_dialog().await,
        Event::UserPromptExpansion => return conversation.typed_command().await,
        Event::PostToolUse => return conversation.after_call().await,
        Event::PostToolUseFailure => conversation.after_failed_call().await?,
        Event::SubagentStart => drop(conversation.current_session().await?),
        Event::SubagentStop => conversation.after_sub_agent().await?,
        Event::SessionEnd => conversation.end().await?,
        Event::SessionStart => conversation.start().await?,
        Event::UserPromptSubmit => {
            conversation.note_full_hooks().await?;
            conversation.enter().await?;
        }
        Event::Stop => {
            conversation.note_full_hooks().await?;
            conversation.end_thread().await?;
        }
        Event::Other | Event::Unreadable => {}
    }
    Ok(Answer::Silent)
}
