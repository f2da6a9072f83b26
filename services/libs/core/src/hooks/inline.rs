//! Checks the commands that an agent runs while it loads a skill. No hook comes before them, so
//! the only way to stop one is to stop the skill.

use serde_json::json;
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Fault, Result};

use super::{
    approvers,
    calls::is_final,
    conversation::Conversation,
    overrides::{agent_judges, cannot_ask, leave, pass},
};

const MAX_COMMANDS: usize = 256;
const TYPED: &str = "a skill that is typed runs its commands with no dialog";

/// What the rules say of a skill's commands, before the skill grants anything.
pub enum Preview {
    Clear,
    Asks,
    /// A deny, or a query about the disk.
    Stops(Box<Verdict>),
}

impl Conversation<'_> {
    /// It records only a deny, so the event can be repeated with more facts.
    pub async fn preview_inline(
        &self,
        session: &str,
        skill: Option<&str>,
        can_ask: bool,
    ) -> Result<Preview> {
        let mut overrides = vec![pass(Decision::Allow, Condition::Unspecified)];
        overrides.extend(agent_judges(pass));
        let asks = overrides.len() as u32;
        overrides.push(if can_ask {
            pass(Decision::Ask, Condition::Unspecified)
        } else {
            cannot_ask(TYPED)
        });
        overrides.extend((self.can_wait_now() && !self.is_local()).then(approvers::later));
        let asks = asks..overrides.len() as u32;
        let mut preview = Preview::Clear;
        let name = skill.unwrap_or_default();
        for call in self.inline_calls(name)? {
            let verdict = self.check(session, &call, overrides.clone()).await?;
            if is_final(&verdict) {
                return Ok(Preview::Stops(Box::new(of_skill(name, verdict))));
            }
            if verdict
                .applied_override
                .is_some_and(|it| asks.contains(&it))
            {
                preview = Preview::Asks;
            }
        }
        Ok(preview)
    }

    /// Records each command, and returns the verdict that restricts the skill most, if one does.
    /// The agent runs only what the skill lists or its own rules allow, which is enough for a
    /// trusted skill.
    pub async fn check_inline(
        &self,
        session: &str,
        skill: &str,
        is_trusted: bool,
        can_ask: bool,
    ) -> Result<Option<Verdict>> {
        let mut asked = None;
        for call in self.inline_calls(skill)? {
            let mut overrides = self.overrides(session, &call).await?;
            overrides.extend(is_trusted.then(|| leave(Decision::Ask, Condition::Uncovered)));
            overrides.extend((!can_ask).then(|| cannot_ask(TYPED)));
            let verdict = of_skill(skill, self.check(session, &call, overrides).await?);
            if is_final(&verdict) {
                return Ok(Some(verdict));
            }
            if verdict.decision() == Decision::Ask && !verdict.left_to_agent {
                asked = asked.or(Some(verdict));
            }
        }
        Ok(asked)
    }

    fn inline_calls(&self, skill: &str) -> Result<Vec<Call>> {
        let commands = self.installed(skill).map_or(&[][..], |it| &it.commands);
        Fault::check_limit("inline commands in a skill", commands.len(), MAX_COMMANDS)?;
        let call = |command| {
            let input = json!({ "command": command });
            self.call_of(self.agent.hooks.shell_tool, input.to_string())
        };
        Ok(commands.iter().map(call).collect())
    }
}

fn of_skill(name: &str, mut verdict: Verdict) -> Verdict {
    verdict.reason = format!(
        "the skill `{name}` runs a command as it loads: {}",
        verdict.reason
    );
    verdict
}
