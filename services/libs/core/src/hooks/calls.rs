//! The events around a tool call.

use serde_json::{Value, json};
use skillgate_agents::hooks::{Answer, Explanation, Missing};
use skillgate_proto::policy::v1::*;
use skillgate_wire::{Result, apply_overrides, convert};

use super::{
    answers::answer,
    approvers,
    conversation::Conversation,
    inline::Preview,
    ledger::{Dialog, Stage, digest_of_call},
    overrides::{agent_judges, cannot_ask, leave, pass},
    skills::Trigger,
};
use crate::Settlement;

impl Conversation<'_> {
    pub async fn before_call(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        let call = self.call(&session).await?;
        if self.payload.skillgate.as_ref().is_some_and(|it| it.explain) {
            return self.explain(&session, call).await;
        }
        let skill = self.called_skill();
        let asks_inline = match self
            .preview_inline(&session, skill.as_deref(), true)
            .await?
        {
            Preview::Stops(verdict) => return Ok(answer(*verdict)),
            preview => matches!(preview, Preview::Asks),
        };
        let verdict = match self.agent.hooks.can_ask {
            true => self.check_after_dialog(&session, &call).await?,
            false => self.check_without_asking(&session, &call).await?,
        };
        if is_final(&verdict) {
            return Ok(answer(verdict));
        }
        // An agent whose dialog comes first is past it now.
        let is_past_dialog = verdict.left_to_agent && self.agent.hooks.dialog_comes_first;
        let goes_ahead = (verdict.decision() == Decision::Allow || is_past_dialog) && !asks_inline;
        let trigger = if goes_ahead {
            Trigger::Call
        } else {
            Trigger::Dialog
        };
        match self.follow_call(&session, skill, trigger).await {
            Ok((stricter, notice)) => {
                let verdict = stricter.unwrap_or(verdict);
                self.expect_dialog(&session, &verdict).await?;
                Ok(answer(verdict).with_notice(notice))
            }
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

    /// If the agent's dialog came first, the call has its record, and the person may have approved.
    /// The rules are asked again all the same, since they may deny it by now.
    async fn check_after_dialog(&mut self, session: &str, call: &Call) -> Result<Verdict> {
        let about = digest_of_call(&self.payload);
        let mut passed = self.ledger()?.dialogs.pass(&about, &call.tool_call_id);
        passed = passed.filter(|_| self.agent.hooks.dialog_comes_first);
        loop {
            let mut overrides = Vec::new();
            if let Some(dialog) = &passed {
                overrides.push(pass(Decision::Allow, Condition::Unspecified));
                if dialog.stage != Stage::Skipped {
                    overrides.push(pass(Decision::Ask, Condition::Unspecified));
                }
            }
            for mut candidate in self.overrides(session, call).await? {
                candidate.unrecorded = passed.is_some();
                overrides.push(candidate);
            }
            if self.payload.source_type.is_some() {
                overrides.push(cannot_ask("the agent cannot ask about it over ACP"));
            }
            let verdict = self.check(session, call, overrides).await?;
            if passed.is_none() || is_final(&verdict) {
                return Ok(verdict);
            }
            // A dialog counts for one call, and a hook that runs at the same time may have used it.
            let used = self.update(|ledger, _| ledger.dialogs.pass(&about, &call.tool_call_id));
            match used.await? {
                Some(dialog) => {
                    self.record_choice(dialog, Event::AllowedOnce).await?;
                    return Ok(verdict);
                }
                None => passed = None,
            }
        }
    }

    /// Prepares for the sub-agent or the skill that the call starts. Returns the verdict on an
    /// inline command that restricts the call, and what the person should know.
    async fn follow_call(
        &mut self,
        session: &str,
        skill: Option<String>,
        trigger: Trigger,
    ) -> Result<(Option<Verdict>, Option<String>)> {
        let delegating = self.agent.hooks.delegating_tools;
        if delegating.contains(&self.payload.tool_name.as_str()) {
            self.expect_sub_agent(session, false).await?;
        }
        let Some(name) = skill else {
            return Ok((None, None));
        };
        let ran = self.run_skill(session, &name, trigger).await?;
        let stricter = self.check_inline(session, &name, ran.is_trusted, true);
        Ok((stricter.await?, ran.notice))
    }

    /// Notes a call about which the agent may now show a dialog.
    async fn expect_dialog(&mut self, session: &str, verdict: &Verdict) -> Result<()> {
        let is_past_dialog = verdict.left_to_agent && self.agent.hooks.dialog_comes_first;
        let may_prompt =
            verdict.decision() == Decision::Ask && !is_final(verdict) && !is_past_dialog;
        // Without an id, nothing could tell of the call's end.
        if !may_prompt || self.payload.tool_use_id.is_empty() {
            return Ok(());
        }
        let stage = if verdict.left_to_agent {
            Stage::Possible
        } else {
            Stage::Shown
        };
        self.note_dialog(session, verdict, stage).await
    }

    async fn note_dialog(&mut self, session: &str, verdict: &Verdict, stage: Stage) -> Result<()> {
        let dialog = Dialog::new(&self.payload, session, &verdict.decision_id, stage);
        self.update(|ledger, _| ledger.dialogs.add(dialog.clone()))
            .await
    }

    /// An ask becomes an empty answer here, which lets the dialog appear.
    pub async fn before_dialog(&mut self) -> Result<Answer> {
        let session = self.enter().await?;
        let call = self.call(&session).await?;
        if !self.agent.hooks.dialog_comes_first {
            // The call has had our answer, so the agent prompts either for that or for a safeguard
            // of its own. An allow here would answer for the person, unless it has waited for this.
            let (mut overrides, mut spared) = (Vec::new(), None);
            if self.may_allow_at_dialog()? {
                let withheld = self.overrides(&session, &call).await?.into_iter();
                let withheld = withheld.filter(|it| it.decision() == Decision::Allow);
                overrides.extend(withheld.map(|it| pass(Decision::Allow, it.condition())));
                spared = u32::try_from(overrides.len()).ok();
            }
            overrides.extend(
                [Decision::Allow, Decision::Ask].map(|it| pass(it, Condition::Unspecified)),
            );
            overrides.push(approvers::later());
            if self.is_local() {
                overrides.extend(agent_judges(pass));
            }
            if self.agent.hooks.is_housekeeping(&self.payload) {
                overrides.push(pass(Decision::Deny, Condition::NoRule));
            }
            let verdict = self.check(&session, &call, overrides).await?;
            if spared.is_some() && verdict.applied_override == spared {
                let allow = skillgate_engine::Decision::Allow;
                return Ok(Answer::decided(allow, String::new()));
            }
            if !is_final(&verdict) {
                let about = digest_of_call(&self.payload);
                self.update(|ledger, _| ledger.dialogs.show(&about)).await?;
            }
            return Ok(answer(verdict));
        }
        // The call gets its id only once it is past the dialog.
        self.payload.tool_use_id.clear();
        let mut overrides = self.overrides(&session, &call).await?;
        if self.agent_approves_by_itself() {
            overrides.insert(0, leave(Decision::Allow, Condition::Unspecified));
        }
        overrides.push(approvers::later());
        let verdict = self.check(&session, &call, overrides).await?;
        let (stage, notice) = match verdict.decision() {
            _ if is_final(&verdict) => return Ok(answer(verdict)),
            Decision::Allow => (Stage::Skipped, None),
            // The dialog has no place for our reason.
            _ => (Stage::Shown, Some(verdict.reason.clone())),
        };
        self.note_dialog(&session, &verdict, stage).await?;
        let notice = notice.filter(|_| self.is_local() && !verdict.left_to_agent);
        Ok(answer(verdict).with_notice(notice))
    }

    /// A dialog's event may say less of the call than the first one did, so an open ask rules it out.
    fn may_allow_at_dialog(&self) -> Result<bool> {
        Ok((self.agent.hooks.allows_at_dialog)(&self.payload)
            && !self.agent_approves_by_itself()
            && !self.ledger()?.dialogs.has_asked(&self.payload.agent_id))
    }

    pub async fn after_call(&mut self) -> Result<Answer> {
        let ending = self.update(|ledger, payload| {
            ledger.launches.finish(
                &payload.tool_use_id,
                payload.tool_response.get("agentId").and_then(Value::as_str),
            );
            ledger.take_undecided_skill(&payload.tool_use_id)
        });
        let was_undecided = ending.await?;
        self.call_has_run().await?;
        let (true, Some(name)) = (was_undecided, self.called_skill()) else {
            return Ok(Answer::Silent);
        };
        let session = self.current_session().await?;
        let ran = self.run_skill(&session, &name, Trigger::Call).await?;
        Ok(Answer::Silent.with_notice(ran.notice))
    }

    pub async fn after_failed_call(&mut self) -> Result<()> {
        self.update(|ledger, payload| {
            ledger.launches.fail(&payload.tool_use_id);
            ledger.take_undecided_skill(&payload.tool_use_id);
        })
        .await?;
        self.call_has_run().await
    }

    async fn call_has_run(&mut self) -> Result<()> {
        let ended = self.update(|ledger, payload| ledger.dialogs.finish(&payload.tool_use_id));
        match ended.await? {
            Some(dialog) => self.record_choice(dialog, Event::AllowedOnce).await,
            None => Ok(()),
        }
    }

    async fn explain(&self, session: &str, call: Call) -> Result<Answer> {
        let overrides = self.overrides(session, &call).await?;
        let mut verdict = self.core.explain(self.who, session, call).await?;
        apply_overrides(&mut verdict, &overrides);
        Ok(match convert::disk_query_of(&verdict) {
            Some(query) => Answer::Incomplete(Missing::Disk(query)),
            None => Answer::Explained(Box::new(Explanation {
                left_to_agent: verdict.left_to_agent,
                verdict: convert::verdict_from_proto(verdict),
            })),
        })
    }

    async fn call(&self, session: &str) -> Result<Call> {
        let payload = &self.payload;
        let input_json = match (self.called_skill(), &payload.tool_input) {
            (Some(name), input) => json!({ "skill": name, "args": input.get("args") }).to_string(),
            (None, Value::Null) => String::new(),
            (None, input) => input.to_string(),
        };
        let mut call = self.call_of(&payload.tool_name, input_json);
        self.server
            .add_tool_hints(self.who, session, std::slice::from_mut(&mut call))
            .await?;
        Ok(call)
    }

    /// A call with this event's folder and facts from the disk.
    pub fn call_of(&self, tool: &str, input_json: String) -> Call {
        let payload = &self.payload;
        let start = self.main.workspace.as_ref().map(|workspace| &workspace.cwd);
        let local = payload.skillgate.as_ref();
        Call {
            tool: tool.to_owned(),
            input_json,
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
        }
    }

    fn called_skill(&self) -> Option<String> {
        let name = self.agent.hooks.called_skill(&self.payload);
        name.map(str::to_owned)
    }
}

/// Whether nothing follows from the event: the call is denied, or first needs facts from the disk
/// or a wait for approvers.
pub fn is_final(verdict: &Verdict) -> bool {
    verdict.decision() == Decision::Deny
        || !verdict.disk_query_json.is_empty()
        || !verdict.approvers.is_empty()
}
