//! What ends with a turn or a conversation: a skill's denials, a fork that has no sub-agent, and
//! the dialogs that nobody approved.

use skillgate_engine::Rule;
use skillgate_proto::policy::v1::{revoke_grants_request::Target, *};
use skillgate_wire::{ErrorCode, Result, Role};

use super::{
    conversation::Conversation,
    ledger::{Dialog, Stage, Turn},
};

impl Conversation<'_> {
    /// As [`Self::current_session`], for an event that shows which turn the main thread is in.
    pub async fn enter(&mut self) -> Result<String> {
        let (turn, id) = (self.ledger()?.turn, self.payload.prompt_id.clone());
        // Qwen Code leaves the id out of the events that follow a dialog.
        if self.payload.agent_id.is_empty() && !id.is_empty() && id != turn.id {
            if !turn.id.is_empty() {
                self.end_thread().await?;
            }
            // The first message after a resume usually carries on with what was interrupted.
            let carries_on = turn.is_resumed || turn.id.is_empty();
            if !carries_on {
                self.end_skills(&turn).await?;
            }
            self.update(|ledger, _| {
                ledger.launches.enter_turn(&id);
                ledger
                    .turn
                    .skills
                    .retain(|it| carries_on || !turn.skills.contains(it));
                (ledger.turn.id, ledger.turn.is_resumed) = (id.clone(), false);
            })
            .await?;
        }
        self.current_session().await
    }

    pub async fn start(&mut self) -> Result<()> {
        if self.payload.source == "compact" {
            return Ok(());
        }
        self.update(|ledger, _| {
            ledger.turn.is_resumed = !ledger.turn.skills.is_empty();
            // The agent may have been killed with a call under way, so the choice is not known.
            ledger.dialogs = Default::default();
        })
        .await
    }

    /// For an event that only hooks which report every call's end have.
    pub async fn note_full_hooks(&mut self) -> Result<()> {
        self.update(|ledger, _| ledger.hears_every_result = true)
            .await
    }

    /// The main thread's turn, or the sub-agent, is over.
    pub async fn end_thread(&mut self) -> Result<()> {
        let is_local = self.is_local();
        let ending = self.update(|ledger, payload| {
            ledger.forks.remove(&payload.agent_id);
            let mut open = ledger.dialogs.close(&payload.agent_id);
            // Without word of a call's end, nothing tells a refusal from an approval.
            open.retain(|it| is_local || ledger.hears_every_result || it.call.is_empty());
            open
        });
        for dialog in ending.await? {
            self.record_choice(dialog, Event::Rejected).await?;
        }
        Ok(())
    }

    /// A conversation can be resumed, so its session closes only if it holds nothing. It frees a
    /// place in a gateway's quota.
    pub async fn end(&mut self) -> Result<()> {
        if !self.payload.agent_id.is_empty() {
            return Ok(());
        }
        self.end_thread().await?;
        if self.is_local() || !self.ledger()?.self_granted.is_empty() {
            return Ok(());
        }
        let closing = async {
            if self.grants(&self.main.id).await? == ListGrantsResponse::default() {
                let instances = self.core.close_session(self.who, &self.main.id).await?;
                let tenant = self.who.tenant();
                self.server.sessions_closed(tenant, instances).await;
            }
            Result::<()>::Ok(())
        };
        match closing.await {
            Err(fault) if fault.is_session_not_found() => Ok(()),
            outcome => outcome,
        }
    }

    /// Does nothing for a call that had no dialog. An agent's token cannot speak for a person.
    pub async fn record_choice(&self, dialog: Dialog, choice: Event) -> Result<()> {
        if dialog.stage != Stage::Shown || self.who.role() < Role::User {
            return Ok(());
        }
        let vote = CastVote {
            event: choice.into(),
            session_id: dialog.session,
            owner: self.who.subject().to_owned(),
            asked_decision_id: dialog.decision,
            actions: vec![dialog.tool.clone()],
            tool: dialog.tool,
            ..CastVote::default()
        };
        self.core.upstream.record_vote(self.who, vote).await
    }

    /// Ends the denials of the turn's skills if the agent's own end now. On a laptop nobody has
    /// approved a skill, so a grant that is broad, or for a whole tool, ends too.
    async fn end_skills(&mut self, turn: &Turn) -> Result<()> {
        // An agent's token must not be a way to shed a denial.
        if turn.skills.is_empty() || self.who.role() < Role::User {
            return Ok(());
        }
        let (is_local, ends_all) = (self.is_local(), self.agent.hooks.skills_last_a_turn);
        let listing = self.grants(&self.main.id).await?;
        let mut denials = listing.denials;
        denials.retain(|denial| ends_all && turn.skills.contains(&denial.skill));
        let suspended = listing.suspended.into_iter().filter_map(|it| it.grant);
        let is_over = |grant: &Grant| {
            let skill = grant.skill.as_ref();
            is_local
                && skill.is_some_and(|skill| turn.skills.contains(&skill.name))
                && Rule::parse(&grant.rule).is_ok_and(|rule| rule.is_unscoped() || rule.is_broad())
        };
        let broad: Vec<_> = suspended.chain(listing.grants).filter(is_over).collect();
        self.update(|ledger, _| {
            let ended = denials.iter().map(|denial| denial.rule.clone());
            ledger.ended_denials.extend(ended);
            let stays = |rule: &String| broad.iter().all(|grant| grant.rule != *rule);
            ledger
                .self_granted
                .retain(|rule| !(is_local && ends_all) && stays(rule));
        })
        .await?;
        denials.dedup_by(|one, other| one.skill == other.skill);
        let grants = broad.into_iter().map(|grant| Target::GrantId(grant.id));
        let denials = denials
            .into_iter()
            .map(|it| Target::DenialsOfSkill(it.skill));
        for target in grants.chain(denials) {
            match self.revoke(target).await {
                Err(fault) if fault.code != ErrorCode::GrantNotFound => return Err(fault),
                _ => {}
            }
        }
        Ok(())
    }

    async fn revoke(&self, target: Target) -> Result<()> {
        let request = RevokeGrantsRequest {
            caller: self.who.caller(),
            session_id: self.main.id.clone(),
            target: Some(target),
        };
        rpc!(self.core.policy()?.grants, revoke_grants, request);
        Ok(())
    }
}
