//! The events around a tool call.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_agents::hooks::{Answer, Missing, Payload};
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Result, convert};

use super::{conversation::Conversation, skills::Trigger};
use crate::Settlement;

impl Conversation<'_> {
    pub async fn before_call(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        let call = self.call(&session).await?;
        let dialog = dialog_digest(&self.payload);
        let mut may_be_approved = self.agent.hooks.dialog_comes_first
            && self
                .ledger()?
                .pass_dialog(&dialog, &self.payload.tool_use_id);
        let (verdict, is_approved) = loop {
            let mut overrides = self.overrides(&session, &call).await?;
            let approval = may_be_approved.then_some(overrides.len() as u32);
            let on_ask =
                |reason: &str| left_to_agent(Decision::Ask, Condition::Unspecified, reason);
            if may_be_approved {
                overrides.push(on_ask("and the person approved it in the agent's dialog"));
            } else if self.payload.source_type.is_some() {
                overrides.push(Override {
                    answer: Decision::Deny.into(),
                    ..on_ask("and the agent cannot ask about it over ACP")
                });
            }
            let verdict = self
                .core
                .check_with(self.who, &session, call.clone(), overrides)
                .await?;
            let is_approved = may_be_approved && verdict.applied_override == approval;
            // A dialog counts for one call, and a hook that runs at the same time may have used it.
            if !is_approved
                || self
                    .update(|ledger, payload| ledger.pass_dialog(&dialog, &payload.tool_use_id))
                    .await?
            {
                break (verdict, is_approved);
            }
            may_be_approved = false;
        };
        if verdict.decision() == Decision::Deny {
            return Ok(answer(verdict));
        }
        match self
            .follow_call(
                &session,
                is_approved || verdict.decision() == Decision::Allow,
            )
            .await
        {
            Ok(notice) => Ok(answer(verdict).with_notice(notice)),
            Err(fault) => {
                // The call fails after all, so record a refusal as its final outcome.
                let refusal = Approval {
                    refusal: fault.message.clone(),
                    asked_decision_id: verdict.decision_id,
                    ..Approval::default()
                };
                let session = self.core.session(self.who, &session).await?;
                self.core
                    .settle(self.who, &session, call, Settlement::Approval(refusal))
                    .await
                    .ok();
                Err(fault)
            }
        }
    }

    /// Prepares for the sub-agent or the skill that the call starts. Returns what the person should
    /// know.
    async fn follow_call(&mut self, session: &str, goes_ahead: bool) -> Result<Option<String>> {
        if self
            .agent
            .hooks
            .delegating_tools
            .contains(&self.payload.tool_name.as_str())
        {
            self.expect_sub_agent(session, false).await?;
        }
        let Some(name) = self.skill_name() else {
            return Ok(None);
        };
        self.run_skill(
            session,
            &name,
            if goes_ahead {
                Trigger::Call
            } else {
                Trigger::Dialog
            },
        )
        .await
    }

    /// An ask becomes an empty answer here, which lets the dialog appear.
    pub async fn before_dialog(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        let call = self.call(&session).await?;
        let overrides = self.overrides(&session, &call).await?;
        let verdict = self
            .core
            .check_with(self.who, &session, call, overrides)
            .await?;
        if verdict.decision() == Decision::Ask
            && !verdict.left_to_agent
            && self.agent.hooks.dialog_comes_first
        {
            let dialog = dialog_digest(&self.payload);
            self.update(|ledger, _| ledger.show_dialog(&dialog)).await?;
        }
        Ok(answer(verdict))
    }

    pub async fn after_call(&mut self) -> Result<Answer> {
        let was_undecided = self.update(|ledger, payload| {
            ledger.launches.finish(
                &payload.tool_use_id,
                payload.tool_response.get("agentId").and_then(Value::as_str),
            );
            ledger.take_undecided_skill(&payload.tool_use_id)
        });
        let (true, Some(name)) = (was_undecided.await?, self.skill_name()) else {
            return Ok(Answer::Silent);
        };
        let session = self.current_session().await?;
        Ok(Answer::Silent.with_notice(self.run_skill(&session, &name, Trigger::Call).await?))
    }

    pub async fn after_failed_call(&mut self) -> Result<()> {
        self.update(|ledger, payload| {
            ledger.launches.fail(&payload.tool_use_id);
            ledger.take_undecided_skill(&payload.tool_use_id);
        })
        .await
    }

    /// As [`Self::current_session`], for an event that shows which turn the main thread is in.
    pub async fn enter(&mut self) -> Result<String> {
        if self.payload.agent_id.is_empty() {
            self.update(|ledger, payload| ledger.launches.enter_turn(&payload.prompt_id))
                .await?;
        }
        self.current_session().await
    }

    /// The answers on which the hook gives no opinion, so that the agent decides as it would alone.
    async fn overrides(&self, session: &str, call: &Call) -> Result<Vec<Override>> {
        let hooks = &self.agent.hooks;
        let is_housekeeping = hooks.is_housekeeping(&self.payload);
        let cases = [
            (
                hooks.keeps_its_prompt(&self.payload),
                Decision::Allow,
                Condition::Unspecified,
            ),
            (is_housekeeping, Decision::Ask, Condition::NoRule),
            (is_housekeeping, Decision::Deny, Condition::NoRule),
            (
                hooks.question_tools.contains(&call.tool.as_str()),
                Decision::Ask,
                Condition::Unspecified,
            ),
            (
                self.defers(session, call).await?,
                Decision::Ask,
                Condition::Uncovered,
            ),
        ];
        let applicable = cases.into_iter().filter(|(applies, ..)| *applies);
        Ok(applicable
            .map(|(_, decision, condition)| {
                left_to_agent(decision, condition, "and the call is left to the agent")
            })
            .collect())
    }

    async fn call(&self, session: &str) -> Result<Call> {
        let payload = &self.payload;
        let start = self.main.workspace.as_ref().map(|workspace| &workspace.cwd);
        let local = payload.skillgate.as_ref();
        let mut call = Call {
            tool: payload.tool_name.clone(),
            input_json: match (self.skill_name(), &payload.tool_input) {
                (Some(name), input) => {
                    json!({ "skill": name, "args": input.get("args") }).to_string()
                }
                (None, Value::Null) => String::new(),
                (None, input) => input.to_string(),
            },
            cwd: Some(&payload.cwd)
                .filter(|cwd| Some(*cwd) != start)
                .cloned()
                .unwrap_or_default(),
            tool_call_id: payload.tool_use_id.clone(),
            resolved_paths: local
                .map(|local| local.resolved_paths.clone())
                .unwrap_or_default(),
            disk_json: local
                .and_then(|local| local.disk.as_ref())
                .map(convert::disk_to_json)
                .unwrap_or_default(),
            read_only: false,
        };
        self.server
            .add_tool_hints(self.who, session, std::slice::from_mut(&mut call))
            .await?;
        Ok(call)
    }

    /// The skill that the call runs. Claude Code reads ` /deploy` as `deploy`, so rules must too.
    fn skill_name(&self) -> Option<String> {
        let name = self.payload.tool_input.get("skill")?.as_str()?.trim();
        (self.payload.tool_name == self.agent.hooks.skill_tool)
            .then(|| name.strip_prefix('/').unwrap_or(name).to_owned())
    }
}

/// A dialog that a hook asked for has no "don't ask again", so the reason suggests allow rules.
fn explained(verdict: Verdict) -> String {
    let [narrow, wider] =
        [&verdict.suggestions, &verdict.wider_suggestions].map(|rules| rules.join("`, `"));
    let advice = match (narrow.as_str(), wider.as_str()) {
        ("", "") => return verdict.reason,
        ("", rules) => format!("`{rules}`"),
        _ if wider.is_empty() || wider == narrow => format!("`{narrow}`"),
        _ => format!("`{narrow}`, or for all such calls `{wider}`"),
    };
    format!("{} (to stop being asked, allow {advice})", verdict.reason)
}

fn left_to_agent(decision: Decision, condition: Condition, reason: &str) -> Override {
    Override {
        decision: decision.into(),
        condition: condition.into(),
        reason: reason.to_owned(),
        ..Override::default()
    }
}

fn answer(verdict: Verdict) -> Answer {
    match convert::disk_query_of(&verdict) {
        Some(query) => Answer::Incomplete(Missing::Disk(query)),
        None if verdict.left_to_agent => Answer::Silent,
        None => Answer::decided(
            convert::decision_or_deny(verdict.decision()),
            explained(verdict),
        ),
    }
}

/// Equal for a dialog and the call that it was about.
fn dialog_digest(payload: &Payload) -> String {
    let Payload {
        agent_id,
        prompt_id,
        cwd,
        tool_name,
        tool_input,
        ..
    } = payload;
    hex::encode(Sha256::digest(
        json!([agent_id, prompt_id, cwd, tool_name, tool_input]).to_string(),
    ))
}
