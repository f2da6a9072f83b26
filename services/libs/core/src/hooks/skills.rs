//! Follows the agent as it runs a skill, by its tool or by a typed command.

use std::path::Path;

use skillgate_agents::hooks::Answer;
use skillgate_proto::skills::v1::{InvokeSkillRequest, InvokeSkillResponse, Invoker};
use skillgate_wire::{ErrorCode, Fault, Result, Role};

use super::{conversation::Conversation, ledger::Launch};
use crate::sessions::invocation;

/// How many skills one typed line may name.
const MAX_TYPED_SKILLS: usize = 64;

/// What an unknown skill may have granted.
const ANYTHING: &str = "*";

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Typed,
    /// The model's call goes ahead.
    Call,
    /// The model's call may yet be refused. A fork must be ready anyway: no event comes before its
    /// sub-agent starts.
    Dialog,
}

impl Conversation<'_> {
    pub async fn typed_command(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        if !self.payload.may_name_a_skill() {
            return Ok(Answer::Silent);
        }
        let typed = self.payload.command_name.clone();
        let names: Vec<_> = if self.agent.hooks.joins_names {
            typed.split_whitespace().collect()
        } else {
            vec![&typed]
        };
        Fault::check_limit("skills in one command", names.len(), MAX_TYPED_SKILLS)?;
        let trigger = if self.payload.agent_id.is_empty() {
            Trigger::Typed
        } else {
            Trigger::Call
        };
        let mut notices = Vec::new();
        for name in names {
            notices.extend(self.run_skill(&session, name, trigger).await?);
        }
        Ok(Answer::Silent.with_notice((!notices.is_empty()).then(|| notices.join("; "))))
    }

    /// Invokes the skill, and returns what the person should know of it.
    pub async fn run_skill(
        &mut self,
        session: &str,
        name: &str,
        trigger: Trigger,
    ) -> Result<Option<String>> {
        self.require_loaded(session, name).await?;
        let invoked = match self.invoke(session, name, trigger).await {
            // The agent has skills and commands that we do not. They run, and get nothing from us.
            Err(fault) if fault.code == ErrorCode::SkillNotFound => {
                self.update(|ledger, _| ledger.run_skill(&[ANYTHING.to_owned()]))
                    .await?;
                return Ok(None);
            }
            invoked => invoked?,
        };
        let is_fork = !invoked.child_session_id.is_empty();
        if trigger == Trigger::Dialog && !is_fork {
            self.update(|ledger, payload| ledger.leave_skill_to_dialog(&payload.tool_use_id))
                .await?;
            return Ok(None);
        }
        // Use the granted rules, whose variables are expanded. A fork's list is kept as written,
        // since it yields no grants here.
        let mut listed = invoked
            .skill
            .map(|skill| skill.allowed_tools)
            .unwrap_or_default();
        listed.retain(|entry| is_fork || !entry.contains("${"));
        listed.extend(invoked.grants.into_iter().map(|grant| grant.rule));
        listed.extend(
            invoked
                .withheld
                .iter()
                .map(|withheld| withheld.rule.clone()),
        );
        self.update(|ledger, _| ledger.run_skill(&listed)).await?;
        if is_fork {
            self.expect_sub_agent(
                &invoked.child_session_id,
                trigger == Trigger::Typed && self.agent.hooks.forks,
            )
            .await?;
        }
        Ok(invoked.withheld.first().map(|first| {
            let more = invoked.withheld.len() - 1;
            let others = if more > 0 {
                format!(" and {more} more")
            } else {
                String::new()
            };
            format!(
                "the skill `{name}` is not granted `{}`{others}: {}",
                first.rule, first.reason
            )
        }))
    }

    pub async fn expect_sub_agent(&mut self, session: &str, outlasts_turn: bool) -> Result<()> {
        self.update(|ledger, payload| {
            ledger.launches.add(Launch {
                call: payload.tool_use_id.clone(),
                turn: payload.prompt_id.clone(),
                by: payload.agent_id.clone(),
                session: session.to_owned(),
                outlasts_turn,
                ..Launch::default()
            });
        })
        .await
    }

    /// Fails if the project's manifest was refused or shadowed here: the agent would still run it,
    /// without its ceiling and denials. Only an admin's skill of that name may replace it.
    async fn require_loaded(&self, session: &str, name: &str) -> Result<()> {
        let listing = self.core.upstream.skills(self.who, session).await?;
        let is_replaced = listing
            .skills
            .iter()
            .any(|it| it.name == name && matches!(&*it.level, "config" | "tenant"));
        let manifest = format!("/{name}/SKILL.md");
        let is_its_file = |path: &str| {
            Path::new(path).starts_with(self.agent.own_skill_folder()) && path.ends_with(&manifest)
        };
        match listing
            .refused
            .iter()
            .find(|refusal| is_its_file(&refusal.path))
        {
            Some(refusal) if !is_replaced => Err(Fault::invalid(format!(
                "{} cannot run, as it did not load: {}",
                refusal.path, refusal.reason
            ))),
            _ => Ok(()),
        }
    }

    async fn invoke(
        &self,
        session: &str,
        name: &str,
        trigger: Trigger,
    ) -> Result<InvokeSkillResponse> {
        let by = if trigger == Trigger::Typed {
            Invoker::User
        } else {
            Invoker::Model
        };
        let invoke = |grant_nothing| {
            self.core.upstream.invoke(InvokeSkillRequest {
                grant_nothing,
                only_if_fork: trigger == Trigger::Dialog,
                ..invocation(self.who, session, name, by)
            })
        };
        // An agent's credential cannot vouch that a person typed or approved the skill. It runs,
        // and only restricts.
        let lacks_proof = |fault: &Fault| match fault.code {
            ErrorCode::ApprovalRequired => true,
            ErrorCode::SkillNotInvocable => by == Invoker::User && self.who.role() == Role::Agent,
            _ => false,
        };
        match invoke(false).await {
            Err(fault) if lacks_proof(&fault) => invoke(true).await,
            outcome => outcome,
        }
    }
}
