//! The events around a tool call.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use skillgate_engine::Decision;
use skillgate_proto::policy::v1::{Call, Verdict};
use skillgate_wire::{convert, hook::Missing};

use super::{answer::Answer, conversation::Conversation, payload::Payload, skills::Occasion};
use crate::error::Error;

/// The decision and its reason. There is no decision where the call is left to the agent.
type Judged = (Option<Decision>, String);

impl Conversation<'_> {
    pub async fn before_call(&mut self) -> Result<Answer, Error> {
        let session = self.enter().await?;
        let (decision, reason) = match self.judge(&session).await? {
            Ok(judged) => judged,
            Err(missing) => return Ok(Answer::Incomplete(missing)),
        };
        let about = dialog_digest(&self.payload);
        let approved = decision == Some(Decision::Ask)
            && self.agent.dialog_comes_first
            && self.update(|ledger, payload| ledger.pass_dialog(&about, &payload.tool_use_id)).await?;
        let answer = match decision {
            Some(Decision::Deny) => return Ok(Answer::decided(Decision::Deny, reason)),
            None => Answer::Silent,
            Some(Decision::Ask) if approved => Answer::Silent,
            Some(Decision::Ask) if self.payload.source_type.is_some() => {
                let reason = format!("{reason}, and the agent cannot ask about it over ACP");
                return Ok(Answer::decided(Decision::Deny, reason));
            }
            Some(decision) => Answer::decided(decision, reason),
        };
        if self.agent.delegating_tools.contains(&self.payload.tool_name.as_str()) {
            self.expect_sub_agent(&session, false).await?;
        }
        let Some(name) = self.skill_name() else { return Ok(answer) };
        let occasion = if approved || decision == Some(Decision::Allow) { Occasion::Call } else { Occasion::Dialog };
        Ok(answer.with_notice(self.run_skill(&session, &name, occasion).await?))
    }

    /// An ask says nothing here, which lets the dialog appear.
    pub async fn before_dialog(&mut self) -> Result<Answer, Error> {
        let session = self.enter().await?;
        let (decision, reason) = match self.judge(&session).await? {
            Ok(judged) => judged,
            Err(missing) => return Ok(Answer::Incomplete(missing)),
        };
        if decision == Some(Decision::Ask) && self.agent.dialog_comes_first {
            let about = dialog_digest(&self.payload);
            self.update(|ledger, _| ledger.show_dialog(&about)).await?;
        }
        Ok(decision.map_or(Answer::Silent, |decision| Answer::decided(decision, reason)))
    }

    pub async fn after_call(&mut self) -> Result<Answer, Error> {
        let was_undecided = self.update(|ledger, payload| {
            ledger.launches.finish(&payload.tool_use_id, payload.tool_response.get("agentId").and_then(Value::as_str));
            ledger.take_undecided_skill(&payload.tool_use_id)
        });
        let (true, Some(name)) = (was_undecided.await?, self.skill_name()) else { return Ok(Answer::Silent) };
        let session = self.speaker().await?;
        Ok(Answer::Silent.with_notice(self.run_skill(&session, &name, Occasion::Call).await?))
    }

    pub async fn after_failed_call(&mut self) -> Result<(), Error> {
        self.update(|ledger, payload| {
            ledger.launches.fail(&payload.tool_use_id);
            ledger.take_undecided_skill(&payload.tool_use_id);
        })
        .await
    }

    /// As [`Self::speaker`], for an event that shows which turn the main thread is in.
    pub async fn enter(&mut self) -> Result<String, Error> {
        if self.payload.agent_id.is_empty() {
            self.update(|ledger, payload| ledger.launches.enter_turn(&payload.prompt_id)).await?;
        }
        self.speaker().await
    }

    async fn judge(&self, session: &str) -> Result<Result<Judged, Missing>, Error> {
        let (agent, payload, call) = (self.agent, &self.payload, self.call());
        let verdict = self.gateway.check(self.who, session, call.clone()).await?;
        if let Some(query) = convert::disk_query_of(&verdict) {
            return Ok(Err(Missing::Disk(query)));
        }
        let decision = convert::decision_or_deny(verdict.decision());
        let is_left = match decision {
            Decision::Allow => agent.keeps_its_prompt(payload),
            _ if agent.is_housekeeping(payload) && !is_by_rule(&verdict) => true,
            Decision::Ask if agent.question_tools.contains(&payload.tool_name.as_str()) => true,
            Decision::Ask => self.defers(session, call, &verdict).await?,
            Decision::Deny => false,
        };
        Ok(Ok(((!is_left).then_some(decision), explained(verdict))))
    }

    fn call(&self) -> Call {
        let payload = &self.payload;
        let start = self.main.workspace.as_ref().map(|workspace| &workspace.cwd);
        Call {
            tool: payload.tool_name.clone(),
            input_json: match (self.skill_name(), &payload.tool_input) {
                (Some(name), input) => json!({ "skill": name, "args": input.get("args") }).to_string(),
                (None, Value::Null) => String::new(),
                (None, input) => input.to_string(),
            },
            cwd: Some(&payload.cwd).filter(|cwd| Some(*cwd) != start).cloned().unwrap_or_default(),
            tool_call_id: payload.tool_use_id.clone(),
            resolved_paths: payload.skillgate.as_ref().map(|local| local.resolved_paths.clone()).unwrap_or_default(),
            disk_json: payload
                .skillgate
                .as_ref()
                .and_then(|local| local.disk.as_ref())
                .map(convert::disk_to_json)
                .unwrap_or_default(),
            read_only: false,
        }
    }

    /// The skill that the call runs. Claude Code reads ` /deploy` as `deploy`, so rules must too.
    fn skill_name(&self) -> Option<String> {
        let name = self.payload.tool_input.get("skill")?.as_str()?.trim();
        (self.payload.tool_name == self.agent.skill_tool).then(|| name.strip_prefix('/').unwrap_or(name).to_owned())
    }
}

/// A dialog that a hook asked for has no "don't ask again", so the reason says what would do the same.
fn explained(verdict: Verdict) -> String {
    let [narrow, wider] = [&verdict.suggestions, &verdict.wider_suggestions].map(|rules| rules.join("`, `"));
    let advice = match (narrow.as_str(), wider.as_str()) {
        ("", "") => return verdict.reason,
        ("", rules) => format!("`{rules}`"),
        _ if wider.is_empty() || wider == narrow => format!("`{narrow}`"),
        _ => format!("`{narrow}`, or for all such calls `{wider}`"),
    };
    format!("{} (to stop being asked, allow {advice})", verdict.reason)
}

fn is_by_rule(verdict: &Verdict) -> bool {
    let mut restricted =
        verdict.actions.iter().filter(|it| convert::decision_or_deny(it.decision()) != Decision::Allow);
    restricted.any(|action| action.rule.is_some())
}

/// Equal for a dialog and the call that it was about.
fn dialog_digest(payload: &Payload) -> String {
    let Payload { agent_id, prompt_id, cwd, tool_name, tool_input, .. } = payload;
    hex::encode(Sha256::digest(json!([agent_id, prompt_id, cwd, tool_name, tool_input]).to_string()))
}
